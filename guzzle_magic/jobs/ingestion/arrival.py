"""Finds a job's files, and decides what a day without any does."""

from __future__ import annotations

import time

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.file_handling import matching_files
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext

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
