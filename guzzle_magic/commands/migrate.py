"""The commands that migrate a Guzzle home's files and watermarks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from guzzle_magic.authoring.migration.report import REFUSED, TO_SET, WatermarkImport
from guzzle_magic.commands.base import Arguments, Confirmable, JobArguments, WithParameters, command
from guzzle_magic.commands.state import with_state
from guzzle_magic.config.asks import Ask, path
from guzzle_magic.config.home import Home
from guzzle_magic.display.results import Result
from guzzle_magic.errors import GuzzleError, Stopped, UsageError
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.authoring.migration.watermarks import GuzzleWatermark
    from guzzle_magic.jobs.ingestion.state import JobState


class MigrateArguments(Arguments):
    positional = ("old_home",)

    old_home: str = Field(description="Guzzle's home. It is only read.")
    target: str | None = Field(None, description="A new folder for the copy. Without it, only the report is made.")
    lake: str | None = Field(None, description="A folder or URL for the tables that would be in Spark's catalog.")
    drop_unknown_columns: bool = Field(False, description="Let jobs drop the columns that their table lacks.")
    watermarks: str | None = Field(None, description="A CSV export of the watermark table, to import into the copy.")
    environment: str | None = Field(None, description="The environment that the watermarks are for.")

    asks: ClassVar = {
        "old_home": path("Old home", "/"),
        "target": Ask("Copy to"),
        "watermarks": path("Watermarks", ".csv"),
    }


@command(MigrateArguments)
def migrate(session: Session, arguments: MigrateArguments) -> Result:
    """Report each job of a Guzzle home as same, changed or unsupported, and write a copy that runs here."""
    from guzzle_magic.authoring.migration import home_copy

    old, target = _old_home(arguments.old_home), arguments.target and Path(arguments.target).expanduser().resolve()
    if arguments.watermarks and not target:
        raise UsageError("Watermarks are imported into the copy.", cure="Add target=DIR.")
    migration = home_copy.migrate(
        old, target or None, home_copy.MigrationOptions(arguments.lake, arguments.drop_unknown_columns)
    )
    if not arguments.watermarks:
        return migration
    parameters = {"environment": arguments.environment} if arguments.environment else {}
    importing = ImportWatermarksArguments(file=arguments.watermarks, parameters=parameters)
    try:
        return replace(
            migration, watermarks=_imported(replace(session, home_path=target), importing, is_confirmed=True)
        )
    except GuzzleError as error:
        cure = f"{error.cure} The copy was written, so import the watermarks there with `state import`."
        raise GuzzleError(error.what, where=error.where, cure=cure.strip()) from error


def _old_home(path: str) -> Home:
    try:
        return Home.find(path)
    except UsageError as error:
        raise UsageError(error.what, where=error.where, cure="Name the folder that holds Guzzle's conf.") from error


class ImportWatermarksArguments(Confirmable, WithParameters):
    positional = ("file",)

    file: str = Field(description="A CSV file with the columns job, column and value.")

    asks: ClassVar = {"file": path("File", ".csv")}


@command(ImportWatermarksArguments)
def import_watermarks(session: Session, arguments: ImportWatermarksArguments) -> Result:
    """Set jobs' watermarks from an export of Guzzle's watermark table."""
    if arguments.confirm is not None:
        arguments.consent.refuse_if_changed(_imported(session, arguments, is_confirmed=False).proposal)
    return _imported(session, arguments, is_confirmed=arguments.consent.is_given)


def _imported(session: Session, arguments: ImportWatermarksArguments, *, is_confirmed: bool) -> WatermarkImport:
    from guzzle_magic.authoring.migration.watermarks import read_watermarks

    environment, _ = session.home.environment({**session.defaults, **arguments.parameters}.get("environment"))
    records = []
    for mark in read_watermarks(Path(arguments.file).expanduser(), session.home, environment):
        job = JobArguments(name=mark.job, parameters=arguments.parameters | mark.parameters)
        try:
            outcome, why = with_state(session, job, partial(_set, mark, is_confirmed=is_confirmed))
        except Stopped:
            raise
        except GuzzleError as error:
            outcome, why = REFUSED, str(error)
        name, values = (" ".join(f"{k}={v}" for k, v in pairs.items()) for pairs in (mark.parameters, mark.values))
        records.append({"job": f"{mark.job} {name}".strip(), "watermark": values, "outcome": outcome, "why": why})
    return WatermarkImport(records)


def _set(mark: GuzzleWatermark, state: JobState, *, is_confirmed: bool) -> tuple[str, str]:
    """An existing watermark is kept, since moving it back would load rows twice."""
    options, destination = state.job.source.incremental_load, state.destination
    key = options.key(destination.context.parameters) if options else ""
    if any(stored.get("key", "") == key for stored in state.watermarks()):
        return "kept", "The job has one already. `state set` replaces it."
    if destination.target.state is None:
        raise UsageError(f"There is no table {destination.target.name}, so the first run reads the whole source.")
    if not is_confirmed:
        return TO_SET, ""
    state.set_watermark(mark.values)
    return "set", ""
