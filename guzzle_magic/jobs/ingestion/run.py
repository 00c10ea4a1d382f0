"""Runs an ingestion job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from guzzle_magic.errors import DataError, SqlError
from guzzle_magic.jobs.ingestion.arrival import refuse_unfinished, report_missing_files, wait_for_files
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, matching_files
from guzzle_magic.jobs.ingestion.file_spellings import guess_from_heads
from guzzle_magic.jobs.ingestion.intake import Intake, open_files, optional_columns
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.overlapping_files import (
    refuse_copies,
    refuse_own_output,
    refuse_parts_of_delta_tables,
)
from guzzle_magic.jobs.ingestion.planning import plan_rules, types_not_kept
from guzzle_magic.jobs.ingestion.returning_files import ReturningFiles
from guzzle_magic.jobs.ingestion.unrecorded_rows import refuse_files_that_may_be_loaded
from guzzle_magic.jobs.ingestion.validator import RowValidator
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.deliveries import MARKER, select_files
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.keys import DuplicateKeys
from guzzle_magic.loading.load import Source, load, load_nothing
from guzzle_magic.loading.row_rules import ColumnPlan, RowRules
from guzzle_magic.plugins.datastores import OUTPUT_FILE
from guzzle_magic.plugins.formats import SourceFile


def ingest(job: IngestionJob, context: RunContext) -> None:
    source, target = job.source, job.full_target
    if source.on_missing == "wait":
        wait_for_files(job, context)  # Before the lock, so that other writers of the table go on.
    handling, reads_files = FileHandling(source, context), bool(source.properties.source_file_pattern)
    with Destination.open(context, target) as destination:
        # Files that are tracked one by one need no second guard, and a late one should still load.
        is_due = (reads_files and destination.tracks_files) or not destination.has_appended_in_stage()
        files: list[SourceFile] = []
        if is_due:
            context.run_script(source.endpoint, source.properties.pre_sql)
            if reads_files and not (files := matching_files(source, context)):
                return report_missing_files(job, context)
            if destination.target.state is None:
                destination.run_pre_sql()  # It may create the table, and has no rows to destroy.
            if reads_files:
                refuse_own_output(job, context, files)
                _load_files(job, destination, files, handling)
            else:
                _load_rows(job, destination, handling)
        context.run_script(target.endpoint, target.properties.post_sql)
        context.run_script(source.endpoint, source.properties.post_sql)
        if moved := handling.move(files):
            context.report.notes.append(moved)
    return None


def _load_rows(job: IngestionJob, destination: Destination, handling: FileHandling) -> None:
    from guzzle_magic.jobs.ingestion.row_sources import open_rows

    if intake := open_rows(job, destination):
        _load_intake(job, destination, intake, handling)
    else:
        load_nothing(destination, "The service has no records")


def _load_files(job: IngestionJob, destination: Destination, files: list[SourceFile], handling: FileHandling) -> None:
    """Under partial_load, starts again without the files that fail."""
    report = destination.context.report
    notes = list(report.notes)
    while True:
        chosen = files = [file for file in files if file not in handling.failed]
        try:
            selection = select_files(destination, files, job.source.on_changed_file)
            if chosen := list(selection.files):
                refuse_unfinished(job, () if destination.context.is_preview else chosen)
                refuse_copies(job, chosen, files)
                refuse_parts_of_delta_tables(job, destination.context, chosen)
                refuse_files_that_may_be_loaded(destination, selection)
                totals = handling.control_totals(chosen)
                _load_intake(job, destination, open_files(job, destination, selection, handling), handling, totals)
            else:
                destination.run_pre_sql()  # As post SQL runs too.
            return handling.report_failures()
        except DataError as error:
            can_go_on = handling.blame(error, chosen) and job.source.properties.partial_load
            if not can_go_on or all(file in handling.failed for file in chosen):
                cure = f"{error.cure} {handling.move(handling.refused)}".strip()
                raise DataError(error.what, where=error.where, cure=cure) from None
        report.notes[:] = notes
        destination.start_over()
        if destination.section.is_full_merge:
            destination.section = destination.section.model_copy(update={"incremental": True})
            report.warnings.append("No absent key was marked as deleted, since it may be in a file that failed.")


def _load_intake(
    job: IngestionJob,
    destination: Destination,
    intake: Intake,
    handling: FileHandling,
    control_totals: Mapping[SourceFile, int] | None = None,
) -> None:
    context, selection, control_totals = destination.context, intake.selection, control_totals or {}
    may_be_empty = job.source.properties.format_properties.may_be_empty and not selection.replacing
    if selection.files and may_be_empty and not intake.rows.data:
        handling.compare_totals(control_totals, dict.fromkeys(selection.files, 0))
        load_nothing(destination, "The files have no records")
        return
    if not intake.loaded_columns:
        raise DataError(
            "The source has no columns to load: it is empty, or all are excluded.",
            where=intake.origins[0].name,
            cure="A file without rows needs at least its header.",
        )
    plan = plan_rules(job, context.engine, intake.rows, intake.loaded_columns, destination.target, intake.added_columns)
    own = [ColumnPlan(name) for name in (MARKER, OUTPUT_FILE) if name in intake.added_columns]
    plan = replace(plan, columns=[*plan.columns, *own], catalog=context.catalog(job.target.endpoint))
    rules = RowRules(context.engine, intake.rows, plan)
    context.report.notes += types_not_kept(job, destination.target)
    try:
        spellings = (
            {} if rules.is_surely_standard else guess_from_heads(context.engine, intake.files, intake.rows, plan)
        )
        if selection.files:
            ReturningFiles(job, destination, selection, rules.apply(spellings), intake.loaded_columns).refuse()
        validator = RowValidator(job, destination, intake, rules, spellings, handling, control_totals)
        source = Source(
            validator.valid_rows,
            intake.loaded_columns,
            optional_columns(job),
            "list it in schema.columns with `optional: true`",
            validator,
            intake.state,
            overwrites_by_partition=True,
            replacing=selection.replacing,
            own_columns=[MARKER],
        )
        load(destination, source)
    except SqlError as error:
        raise rules.blaming_transform(error) from error
    except DuplicateKeys as error:
        if len(selection.files) < 2:
            raise
        cure = (
            f"A merge reads all {len(selection.files):,} files that match, also those of earlier runs."
            " If they share the key, put the date in source_file_pattern, or set processed_file_path."
        )
        raise DataError(error.what, cure=f"{error.cure} {cure}") from error
