"""Decides what a job does while its files are missing or unfinished, or are still an earlier date's."""

from __future__ import annotations

import time
from collections.abc import Sequence

from guzzle_magic.errors import DataError, LoadRefused
from guzzle_magic.ingest.file_tracking import Decision, Policy, Verdict
from guzzle_magic.jobs.ingestion.file_handling import delivered, is_open, matching_files
from guzzle_magic.jobs.ingestion.file_selection import JobFiles
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.formats import SourceFile

POLL_SECONDS = 1


def refuse_unfinished(job: IngestionSettings, files: Sequence[SourceFile]) -> None:
    """Fails the whole job, even under `partial_load`: an overwrite without this file would lose its rows."""
    for file in _unfinished(job, files):
        raise LoadRefused(
            f"{file.name} is still open for writing, so its last row may be cut short.",
            cure="Run again once it is closed, or set source.on_missing: wait."
            " For a log that stays open, set source.on_changed_file: grow.",
        )


def _unfinished(job: IngestionSettings, files: Sequence[SourceFile]) -> list[SourceFile]:
    return [] if job.source.on_changed_file in ("grow", "replace") else list(filter(is_open, files))


def late_file(job: IngestionSettings, destination: Destination, tracked: JobFiles) -> str | None:
    """The reason why this date's file counts as missing: the file of that name is still an earlier date's."""
    context, is_append = destination.context, job.target.operation is Operation.APPEND
    if not job.awaits_file_of(context) or destination.loads_again or tracked.has_loaded_for_date():
        return None
    policy = tracked.policy if destination.section.only_adds else Policy("append", "load")
    try:
        decisions = tracked.decide(tracked.files, policy)
    except DataError:  # The load says what is wrong with the file.
        return None
    if any(decision.verdict is not Verdict.LOADED for decision in decisions):
        return None
    what = _still_the_earlier(decisions[0])
    if is_append or "on_missing" in job.source.model_fields_set:
        return f"{what}, and this date's has not come"
    context.report.notes.append(f"{what}.")
    return None


def _still_the_earlier(decision: Decision) -> str:
    date = decision.earlier and decision.earlier.business_date
    when = f"for {date.removesuffix(' 00:00:00')}" if date else "by an earlier run"
    return f"{delivered(decision.file).name} is still the file that was loaded {when}"


def wait_for_files(job: IngestionSettings, context: RunContext) -> None:
    """Waits until files have come and have stopped growing, or the time is up."""

    def have_come(files: Sequence[SourceFile]) -> bool:
        if not files or _unfinished(job, files):
            return False
        if not job.awaits_file_of(context):
            return True
        with Destination.open(context, job.full_target) as destination:
            return late_file(job, destination, JobFiles(job, destination, files)) is None

    deadline = time.monotonic() + (0 if context.is_preview else job.source.wait_minutes * 60)
    seen = matching_files(job.source, context)
    is_complete = have_come(seen)
    while not is_complete and time.monotonic() < deadline:
        context.progress(f"waiting for {job.source.properties.source_file_pattern}")
        context.stop.wait(POLL_SECONDS)
        earlier, seen = seen, matching_files(job.source, context)
        is_complete = seen == earlier and have_come(seen)


def report_missing_files(job: IngestionSettings, context: RunContext, late: str | None = None) -> None:
    source = job.source
    what = late or f"No file matches '{source.properties.source_file_pattern}' at the endpoint {source.endpoint}"
    if source.on_missing == "wait":
        raise DataError(f"{what}, after waiting {source.wait_minutes:g} minutes.", cure="Run again when it is there.")
    if source.on_missing == "fail":
        first = "Run again when it is there" if late else "Check the pattern and the endpoint's path"
        raise DataError(f"{what}.", cure=f"{first}, or set source.on_missing: skip | wait.")
    context.report.notes.append(f"{what}, so nothing was loaded.")
