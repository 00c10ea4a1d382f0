"""Runs an ingestion job."""

from __future__ import annotations

from guzzle_magic.jobs.ingestion.arrival import late_file, report_missing_files, wait_for_files
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, matching_files
from guzzle_magic.jobs.ingestion.file_load import FileLoad
from guzzle_magic.jobs.ingestion.file_selection import JobFiles
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.overlapping_files import refuse_own_output
from guzzle_magic.jobs.ingestion.source_load import load_source
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import load_nothing
from guzzle_magic.plugins.formats import SourceFile


def ingest(job: IngestionJob, context: RunContext) -> None:
    source, target = job.source, job.full_target
    if source.on_missing == "wait":
        wait_for_files(job, context)  # Before the lock, so that other writers of the table go on.
    handling, reads_files = FileHandling(source, context), bool(source.properties.source_file_pattern)
    with Destination.open(context, target) as destination:
        done: list[SourceFile] = []
        # Files are tracked one by one, so a late one still loads when its stage runs again.
        if reads_files or not destination.has_appended_in_stage():
            context.run_script(source.endpoint, source.properties.pre_sql)
            if not reads_files:
                _load_rows(job, destination, handling)
            elif not (files := matching_files(source, context)):
                return report_missing_files(job, context)
            elif late := late_file(job, destination, tracked := JobFiles(job, destination, files)):
                return report_missing_files(job, context, late)
            else:
                refuse_own_output(job, context, files)
                destination.create_by_pre_sql()
                done = FileLoad(job, destination, tracked, handling).run()
        context.run_script(target.endpoint, target.properties.post_sql)
        context.run_script(source.endpoint, source.properties.post_sql)
        if moved := handling.move(done):
            context.report.notes.append(moved)
    return None


def _load_rows(job: IngestionJob, destination: Destination, handling: FileHandling) -> None:
    from guzzle_magic.jobs.ingestion.row_sources import open_rows

    destination.create_by_pre_sql()
    if opened_source := open_rows(job, destination):
        load_source(job, destination, opened_source, handling)
    else:
        load_nothing(destination, "The service has no records")
