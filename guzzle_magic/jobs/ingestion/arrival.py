"""Decides what a job does while its files are missing or unfinished."""

from __future__ import annotations

import time
from collections.abc import Sequence

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.file_handling import delivered, matching_files
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.plugins.open_files import is_being_written

POLL_SECONDS = 1


def refuse_unfinished(job: IngestionJob, files: Sequence[SourceFile]) -> None:
    """The file is not blamed, so that `partial_load` does not replace a table's rows without its own."""
    for file in _unfinished(job, files):
        raise DataError(
            f"{file.name} is still open for writing, so its last row may be cut short. Nothing was loaded.",
            cure="Run again once it is closed, or set source.on_missing: wait."
            " For a log that stays open, use `tail`, or set source.on_changed_file: replace.",
        )


def _unfinished(job: IngestionJob, files: Sequence[SourceFile]) -> list[SourceFile]:
    local = (file for file in files if "://" not in file.location and job.source.on_changed_file != "replace")
    return [file for file in local if is_being_written(delivered(file).location)]


def wait_for_files(job: IngestionJob, context: RunContext) -> None:
    """Until some are there and have stopped growing, or the time is up."""
    deadline = time.monotonic() + (0 if context.is_preview else job.source.wait_minutes * 60)
    seen = matching_files(job.source, context)
    is_complete = bool(seen) and not _unfinished(job, seen)
    while not is_complete and time.monotonic() < deadline:
        context.progress(f"waiting for {job.source.properties.source_file_pattern}")
        context.stop.wait(POLL_SECONDS)
        earlier, seen = seen, matching_files(job.source, context)
        is_complete = bool(seen) and seen == earlier and not _unfinished(job, seen)


def report_missing_files(job: IngestionJob, context: RunContext) -> None:
    source = job.source
    what = f"No file matches '{source.properties.source_file_pattern}' at the endpoint {source.endpoint}"
    if source.on_missing == "wait":
        raise DataError(f"{what}, after waiting {source.wait_minutes:g} minutes.", cure="Run again when it is there.")
    if source.on_missing == "fail":
        raise DataError(
            f"{what}.", cure="Check the pattern and the endpoint's path, or set source.on_missing: skip | wait."
        )
    context.report.notes.append(f"{what}, so nothing was loaded.")
