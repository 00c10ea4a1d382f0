"""Finds a job's files, and decides what a day without any does."""

from __future__ import annotations

import time
from collections.abc import Sequence

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.file_handling import matching_files
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.formats import SourceFile

POLL_SECONDS = 1


def wait_for_files(job: IngestionJob, context: RunContext) -> None:
    """Until some are there and have stopped growing, or the time is up."""
    deadline = time.monotonic() + (0 if context.is_preview else job.source.wait_minutes * 60)
    seen = matching_files(job.source, context)
    is_complete = bool(seen)
    while not is_complete and time.monotonic() < deadline:
        context.progress(f"waiting for {job.source.properties.source_file_pattern}")
        context.stop.wait(POLL_SECONDS)
        earlier, seen = seen, matching_files(job.source, context)
        is_complete = bool(seen) and seen == earlier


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


def refuse_own_output(job: IngestionJob, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Each run would load the one before it again. Where all the files lie there, the job rewrites them in place."""
    for written in (one for one in job.writes() if one.name not in job.target.properties.table_dependency):
        place = context.datastore(written.endpoint).address(written.name).rstrip("/")
        own = [file for file in files if f"{file.location}/".startswith(f"{place}/")]
        if 0 < len(own) < len(files):
            raise DataError(
                f"The pattern takes in this file of {written.name}, which the job itself writes.",
                where=own[0].name,
                cure="Narrow source_file_pattern, or write to another place.",
            )
