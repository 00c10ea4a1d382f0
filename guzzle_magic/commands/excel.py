"""Mapping workbooks, to jobs and back."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from guzzle_magic.commands.base import Arguments, Confirmable, command
from guzzle_magic.config.asks import Ask, path
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.orchestration.batch_contexts import CommaList
from guzzle_magic.runtime.session import Session
from guzzle_magic.system.garbage_collection import without_collecting_garbage


class WorkbookArguments(Arguments):
    positional = ("excel",)

    excel: str = Field(description="The workbook, an .xlsx file.")
    conf: str | None = Field(None, description="A file of other labels. By default, config.yml beside the workbook.")

    asks: ClassVar = {"excel": path("Workbook", ".xlsx,.xlsm")}


class ImportExcelArguments(Confirmable, WorkbookArguments):
    output: str | None = Field(None, description="The folder for the jobs. By default, output beside the workbook.")
    log: str | None = Field(None, description="The folder for the log. By default, log beside the workbook.")
    environment: str | None = Field(None, description="Whose tables the columns are checked against.")

    asks: ClassVar = {"excel": WorkbookArguments.asks["excel"], "output": path("Write the jobs to", "/")}


@command(ImportExcelArguments)
def import_excel(session: Session, arguments: ImportExcelArguments) -> Result:
    """Turn each sheet of a mapping workbook into a processing job."""
    from guzzle_magic.authoring.excel.workbook_import import import_workbook
    from guzzle_magic.orchestration.offline_home import Inspector

    excel = Path(arguments.excel).expanduser()
    output, log = _path(arguments.output) or excel.parent / "output", _path(arguments.log) or excel.parent / "log"
    environment = arguments.environment or session.defaults.get("environment")
    with without_collecting_garbage(), ExitStack() as resources:
        inspector = None
        # Converting needs no home and no environment, unless one is asked for.
        with suppress(*(() if environment or session.home_path else (UsageError,))):
            inspector = Inspector(session.home, {"environment": environment} if environment else {}, resources)
        return import_workbook(excel, _path(arguments.conf), output, log, inspector, arguments.consent)


class ExportExcelArguments(Confirmable, WorkbookArguments):
    job_name: CommaList = Field(
        (), description="Only these jobs, with commas between. By default, all processing jobs."
    )
    template: bool = Field(False, description="Write a blank workbook to fill in.")

    asks: ClassVar = {"excel": Ask("Workbook"), "job_name": Ask("Jobs"), "template": Ask("Blank template")}


@command(ExportExcelArguments)
def export_excel(session: Session, arguments: ExportExcelArguments) -> Result:
    """Write processing jobs, or a blank template, as a mapping workbook."""
    from guzzle_magic.authoring.excel.job_to_sheet import export_jobs, export_template
    from guzzle_magic.authoring.excel.labels import Configuration

    excel = Path(arguments.excel).expanduser()
    if excel.suffix.lower() != ".xlsx":
        raise UsageError(f"'{excel.name}' does not end in .xlsx.", cure="Name the workbook to write.")
    arguments.consent.require_to_replace([excel])
    configuration = Configuration.find(_path(arguments.conf), excel)
    if arguments.template:
        return export_template(excel, configuration)
    return export_jobs(excel, configuration, session.home, arguments.job_name)


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser() if text else None
