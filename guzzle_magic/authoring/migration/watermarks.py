"""Reads an export of Guzzle's `watermark` table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from guzzle_magic.authoring.migration.drafts import section_of
from guzzle_magic.config.home import Home
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.errors import DataError, GuzzleError, UsageError, listing
from guzzle_magic.jobs.job_files import job_document
from guzzle_magic.plugins.formats import Expectations, SourceFile, column_key
from guzzle_magic.plugins.registry import FORMATS

_HEADERS = {
    "job": ("job", "job_name", "job_config_name", "activity", "activity_name"),
    "column": ("column", "column_name", "watermark_column", "watermark_column_name"),
    "value": ("value", "column_value", "watermark_value", "watermark_column_value"),
}
_OF_THE_RUN = {"business_date", "job_instance_id", "batch_id", "stage_id", "environment"}


@dataclass
class GuzzleWatermark:
    job: str
    parameters: dict[str, str]
    """The parameters that distinguish it from the job's other watermarks."""
    values: dict[str, str] = field(default_factory=dict)


def read_watermarks(path: Path, home: Home, environment: str) -> list[GuzzleWatermark]:
    """Reads the watermarks. Rows of other environments are skipped."""
    found: dict[str, GuzzleWatermark] = {}
    for line, row in _rows(path):
        if row["value"].upper() in ("", "NULL") or row.get("environment", "").lower() not in ("", environment.lower()):
            continue
        names = (name for name in _parameters_of(home, row["job"]) if column_key(name) in row.keys() - _HEADERS.keys())
        parameters = {name: row[column_key(name)] for name in names}
        mark = found.setdefault(repr((row["job"], parameters)), GuzzleWatermark(row["job"], parameters))
        if mark.values.setdefault(column_key(row["column"]), row["value"]) != row["value"]:
            raise DataError(
                f"This is a second value for {row['column']} of {row['job']}. Nothing was imported.",
                where=f"{path.name}:{line}",
                cure="Keep one, or tell them apart by `environment` or by a column for each watermarking_key_column.",
            )
    return list(found.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if not path.is_file():
        raise UsageError("There is no such file.", where=str(path), cure="Export the watermark table as CSV.")
    expected = Expectations(columns=dict.fromkeys(name for names in _HEADERS.values() for name in names))
    opened = FORMATS.load("delimited")().open(SourceFile.local(path, path.name), expected)
    keys = [column_key(column.name) for column in opened.schema]
    for role, spellings in _HEADERS.items():
        if len(places := [place for place, key in enumerate(keys) if key in spellings]) != 1:
            what = f"One column must hold the {role}, and the file has {listing(keys, most=12) or 'none'}."
            raise DataError(what, where=path.name, cure=f"Give it a header line in which that column is `{role}`.")
        keys[places[0]] = role
    for batch in opened.read():
        for broken in batch.malformed:
            raise DataError(f"{broken.reason}. Nothing was imported.", where=f"{path.name}:{broken.position}")
        for line, *cells in zip(batch.positions, *(column.to_pylist() for column in batch.columns), strict=True):
            yield int(line), {key: (cell or "").strip() for key, cell in zip(keys, cells, strict=True)}


def _parameters_of(home: Home, job: str) -> list[str]:
    with suppress(GuzzleError):  # Setting the watermark reports it.
        document = job_document(home, job)
        keys = section_of(document, "source", "incremental_load", "watermarking_key_columns")
        names = {key.get("name", "") if isinstance(key, dict) else key for key in keys}
        return sorted((names | set(REFERENCE.findall(str(document)))) - _OF_THE_RUN - {""})
    return []
