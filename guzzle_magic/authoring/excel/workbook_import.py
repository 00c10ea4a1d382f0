"""`import excel`: every sheet becomes a job, or none does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guzzle_magic.authoring.excel.cells import Sheet, read_workbook
from guzzle_magic.authoring.excel.columns import ColumnCheck, may_change_schema
from guzzle_magic.authoring.excel.labels import Configuration
from guzzle_magic.authoring.excel.layout import LayoutFinder
from guzzle_magic.authoring.excel.lookups import Lookup
from guzzle_magic.authoring.excel.sheet_to_job import Conversion
from guzzle_magic.config.yaml_writer import as_portable_yaml
from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.consent import Consent
from guzzle_magic.display.results import Result
from guzzle_magic.errors import ConfigError, counted
from guzzle_magic.orchestration.offline_home import Inspector
from guzzle_magic.sql.scripts import bare_name
from guzzle_magic.storage.atomic_writes import write_files


@dataclass(frozen=True, repr=False)
class Imported(Result):
    output: str
    jobs: Sequence[Mapping[str, str]]
    mistakes: Sequence[str]
    warnings: Sequence[str]

    @property
    def status(self) -> str:
        return "FAILED" if self.mistakes else "WARNING" if self.warnings else "SUCCESS"

    @property
    def headline(self) -> str:
        if self.mistakes:
            return f"{counted(len(self.mistakes), 'mistake')}, so no job was written"
        return f"{counted(len(self.jobs), 'job')} written to {self.output}"

    @property
    def failure(self) -> str | None:
        return "\n".join([f"{self.headline}:", *self.mistakes]) if self.mistakes else None

    @property
    def exit_status(self) -> int:
        return 2 if self.mistakes else 0

    def to_json(self) -> dict[str, Any]:
        return {"status": self.status, "message": self.failure or self.headline, **super().to_json()}

    def blocks(self) -> Iterable[Block]:
        yield Heading(self.headline, self.status)
        yield from map(Paragraph, (*self.mistakes, *self.warnings))
        if self.jobs:
            yield Grid.of(self.jobs)


def import_workbook(
    excel: Path, conf: Path | None, output: Path, log: Path, inspector: Inspector | None, consent: Consent
) -> Imported:
    conversions, warnings = _convert(read_workbook(excel), Configuration.find(conf, excel), inspector)
    mistakes = _check(conversions, inspector)
    if not conversions:
        cure = "`export excel FILE --template` writes an example. For other labels, pass conf=FILE."
        mistakes.append(ConfigError("No sheet has the labels of a mapping.", where=excel.name, cure=cure))
    warnings += (warning for conversion in conversions for warning in conversion.warnings)
    files, jobs = {}, []
    for conversion in () if mistakes else conversions:
        spellings = [output / f"{conversion.name}{suffix}" for suffix in (".yml", ".yaml")]
        path = next((path for path in spellings if path.exists()), spellings[0])
        files[path] = as_portable_yaml(conversion.document).encode()
        change = "new" if not path.is_file() else "same" if path.read_bytes() == files[path] else "replaced"
        target = conversion.document["target"]
        jobs.append(
            {
                "job": conversion.name,
                "operation": target["operation"],
                "table": target["properties"].get("table", ""),
                "file": change,
            }
        )
    replaced = [path for path, job in zip(files, jobs, strict=True) if job["file"] == "replaced"]
    consent.require_to_replace(replaced, f"{excel.name} gives another definition, and the present one would be lost.")
    result = Imported(str(output), jobs, *(list(dict.fromkeys(map(str, found))) for found in (mistakes, warnings)))
    lines = [result.headline, *result.mistakes, *result.warnings, *(f"{job['job']}: {job['file']}" for job in jobs)]
    write_files({**files, log / f"{excel.stem}.log": "\n".join([*lines, ""]).encode()})
    return result


def _convert(
    sheets: Sequence[Sheet], configuration: Configuration, inspector: Inspector | None
) -> tuple[list[Conversion], list[ConfigError]]:
    lookups = {field: Lookup(field, sheets, configuration) for field in configuration.lookup_sheets}
    finder, conversions, warnings = LayoutFinder(configuration), [], []
    for sheet in sheets:
        if not sheet.rows or any(sheet is lookup.sheet for lookup in lookups.values()):
            continue
        layout = finder.find(sheet)
        # A Description label alone does not make a mapping: cover sheets have one too.
        if not layout.header and not layout.labels.keys() & {"s_endpoint", "t_endpoint", "t_table"}:
            warnings.append(ConfigError("Skipped: it has no endpoint and no mapping.", where=sheet.name))
            continue
        conversions.append(conversion := Conversion(layout, configuration, lookups, inspector))
        if sheet.unread:
            problem = sheet.unread[0].mistake("Ten blank rows end a sheet, so this and what follows are not read.")
            (conversion.mistakes if any(map(finder.is_part_of_job, sheet.unread)) else warnings).append(problem)
    return conversions, warnings


def _check(conversions: Sequence[Conversion], inspector: Inspector | None) -> list[ConfigError]:
    jobs = sorted((conversion.job for conversion in conversions if conversion.job), key=may_change_schema)
    written = {bare_name(job.target.properties.table): may_change_schema(job) for job in jobs}
    mistakes, names = [], dict[str, Conversion]()
    for conversion in conversions:
        layout = conversion.layout
        mistakes += conversion.mistakes
        if (first := names.setdefault(conversion.name.lower(), conversion)) is not conversion:
            what = f"The sheet '{first.layout.sheet.name}' also makes the job '{first.name}'."
            mistakes.append(layout.place_of("job_name").mistake(what, "Rename one."))
        if conversion.job and conversion.speaks_spark_sql("source"):
            mistakes += ColumnCheck(conversion, conversion.job, inspector, written).mistakes()
        for cell in filter(None, map(layout.value, ("s_endpoint", "t_endpoint"))):
            is_a_name = "${" not in cell.raw and not cell.is_error
            if inspector and inspector.has_environment and is_a_name and inspector.datastore(cell.text) is None:
                conversion.warnings.append(cell.mistake(f"This home has no usable endpoint '{cell.text}'."))
    return mistakes
