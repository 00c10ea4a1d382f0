"""Runs an ingestion job: finds its source, loads what is new, and archives the files."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from dataclasses import replace

from guzzle_magic.errors import DataError, counted, listing
from guzzle_magic.ingest.file_tracking import Decision, Policy, Verdict
from guzzle_magic.jobs.ingestion.deleted_files import PreSqlEffect
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, matching_files
from guzzle_magic.jobs.ingestion.file_selection import (
    FileSelection,
    JobFiles,
    late_file,
    refuse_changed,
    refuse_unfinished,
    refuse_unrecorded_files,
    report_left_out,
    report_missing_files,
    wait_for_files,
)
from guzzle_magic.jobs.ingestion.idle_merges import MERGED_INPUT, input_digest, repeats_last_merge
from guzzle_magic.jobs.ingestion.replaced_rows import REPLACES_RUN, replacing_run, with_replacements
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.source_load import load_source, valid_rows
from guzzle_magic.jobs.ingestion.source_reader import open_files
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import load_nothing, update_child_tables
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.datastores import HasAddresses, HoldsFiles
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Delivery

_PART_OF_A_TABLE = re.compile(r"(.*?)(?:[^/]+=[^/]*/)*(?<![^/])part-[^/]*\.parquet")


def ingest(job: IngestionSettings, context: RunContext) -> None:
    source, target = job.source, job.full_target
    if source.on_missing == "wait":
        wait_for_files(job, context)  # Before the lock, so that other writers of the table go on.
    handling, reads_files = FileHandling(source, context), bool(source.properties.source_file_pattern)
    with Destination.open(context, target) as destination:
        update_child_tables(destination)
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


def _load_rows(job: IngestionSettings, destination: Destination, handling: FileHandling) -> None:
    from guzzle_magic.jobs.ingestion.row_sources import open_rows

    destination.create_by_pre_sql()
    if opened_source := open_rows(job, destination):
        load_source(job, destination, opened_source, handling)
    else:
        load_nothing(destination, "The service has no records")


class FileLoad:
    """Loads those of a job's matching files that are new."""

    def __init__(
        self, job: IngestionSettings, destination: Destination, tracked: JobFiles, handling: FileHandling
    ) -> None:
        self._job, self._destination, self._tracked, self._handling = job, destination, tracked, handling
        self._context, self._only_adds = destination.context, destination.section.only_adds
        self._replaced_run = self._only_adds and destination.context.parameters.get(REPLACES_RUN)
        self._files = self._without_empty(tracked.files)
        self._decisions: Sequence[Decision] = ()
        self._deleted: list[Delivery] = []
        self._pre_sql = PreSqlEffect(job, destination) if self._only_adds and job.target.properties.pre_sql else None
        if self._only_adds and destination.was_emptied_for_it():
            self._mark_deleted(tracked.loaded())

    def run(self) -> list[SourceFile]:
        """Returns the files that may now be archived. Under partial_load, it retries without the files that fail."""
        destination, handling, report = self._destination, self._handling, self._context.report
        notes = list(report.notes)
        while True:
            chosen = self._files = [file for file in self._files if file not in handling.failed]
            try:
                chosen = list((selection := self._select()).files)
                if self._load(selection):
                    break
                continue
            except DataError as error:
                can_go_on = handling.blame(error, self._files) and self._job.source.properties.partial_load
                if not can_go_on or all(file in handling.failed for file in chosen or self._files):
                    cure = f"{error.cure} {handling.move(handling.refused)}".strip()
                    raise DataError(error.what, where=error.where, cure=cure) from error
            report.notes[:] = notes
            destination.start_over()
            if destination.section.is_full_merge:
                destination.section = destination.section.model_copy(update={"incremental": True})
                report.warnings.append("No absent key was marked as deleted, since it may be in a file that failed.")
        handling.report_failures()
        loaded = set(selection.files)
        left_out = [one for one in self._decisions if one.file not in loaded or one.verdict is Verdict.LOADED]
        report_left_out(left_out, destination)
        self._tracked.remember(self._decisions)
        return [*handling.failed, *(one.file for one in self._decisions if one.verdict is not Verdict.HELD)]

    def _load(self, selection: FileSelection) -> bool:
        """Returns False if pre SQL has deleted rows, so that the files must be selected again."""
        job, destination = self._job, self._destination
        is_outdated = False

        def after_pre_sql() -> FileSelection | None:
            nonlocal is_outdated
            if self._pre_sql is None:
                return selection
            self._mark_deleted(self._pre_sql.deleted(self._tracked, self._decisions, self._rows_of))
            is_outdated = (now := self._select()) != selection
            return None if is_outdated else now

        if selection.files:
            refuse_unfinished(job, () if self._context.is_preview else selection.files)
            refuse_parts_of_delta_tables(job, self._context, selection.files)
            totals = self._handling.control_totals(selection.files)
            merged_input = input_digest(job, destination, selection.deliveries, totals)
            if repeats_last_merge(destination, merged_input):
                self._skip_files()
                return True
            selection = replace(selection, state={MERGED_INPUT: merged_input} if merged_input else {})
            opened_source = open_files(job, destination, selection, self._handling)
            load_source(job, destination, opened_source, self._handling, totals, after_pre_sql)
        elif destination.run_pre_sql():  # It runs even without new files, as post SQL does.
            after_pre_sql()
        return not is_outdated

    def _skip_files(self) -> None:
        self._destination.check_stored_rows()
        due = (Verdict.NEW, Verdict.CHANGED)
        self._decisions = [
            one._replace(verdict=Verdict.LOADED) if one.verdict in due else one for one in self._decisions
        ]

    def _select(self) -> FileSelection:
        """Chooses the files to load. Nothing is refused until pre SQL has run, since that may delete earlier rows."""
        job, destination, tracked = self._job, self._destination, self._tracked
        may_delete_rows = self._pre_sql and (destination.pending_pre_sql or self._context.is_preview)
        self._decisions = decisions = self._decide()
        due = [one for one in decisions if one.verdict in (Verdict.NEW, Verdict.CHANGED)]
        if self._only_adds and not may_delete_rows and any(one.verdict is not Verdict.LOADED for one in decisions):
            refuse_unrecorded_files(destination, tracked)
            refuse_changed(decisions, job, self._context.run.name)
        selection = FileSelection([one.file for one in due], [one.delivery for one in due])
        if self._replaced_run:
            selection = replacing_run(destination, selection, self._replaced_run)
        elif self._only_adds and job.source.on_changed_file == "replace":
            selection = with_replacements(destination, tracked, decisions)
        return replace(
            selection,
            removed=[*self._deleted, *selection.removed],
            rows_left=self._pre_sql.rows_left if self._pre_sql else None,
        )

    def _decide(self) -> list[Decision]:
        job, tracked = self._job, self._tracked
        if self._replaced_run:
            return tracked.decide(self._files, Policy(None, job.source.on_duplicate_file, loads_again=True))
        is_dated_partition = job.target.operation is Operation.APPEND and job.target.truncate_partition_columns
        if is_dated_partition and job.awaits_file_of(self._context) and not self._destination.loads_again:
            # The partition is this date's, so another date's file must not fill it.
            decisions = tracked.decide(self._files, Policy("append", job.source.on_duplicate_file))
            if not any(one.verdict is Verdict.NEW or tracked.is_for_date(one) for one in decisions):
                return decisions
        return tracked.decide(self._files)

    def _mark_deleted(self, deleted: Sequence[Delivery]) -> None:
        self._deleted += deleted
        self._tracked.deleted |= {delivery.key for delivery in deleted}

    def _rows_of(self, files: Sequence[SourceFile]) -> Relation:
        whole = {one.file: replace(one.delivery, start=0, marker=None) for one in self._decisions}
        selection = FileSelection(files, [whole[file] for file in files])
        return valid_rows(
            self._job, self._destination, open_files(self._job, self._destination, selection, self._handling)
        )

    def _without_empty(self, files: Sequence[SourceFile]) -> list[SourceFile]:
        """Leaves out files of no bytes, whose writer may not have begun. That is normal for a new log."""
        source, report = self._job.source, self._context.report
        is_log, filled = source.on_changed_file == "grow", [file for file in files if file.size]
        if source.properties.format_properties.may_be_empty or not (filled or is_log):
            return list(files)
        if empty := [file.name for file in files if not file.size]:
            told = report.notes if is_log else report.warnings
            told.append(f"Left out {counted(len(empty), 'file')} of no bytes: {listing(empty, most=3)}.")
        return filled


def refuse_own_output(job: IngestionSettings, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Refuses a pattern that matches the job's own output, which each run would load again.

    If all the files lie there, the job is meant to rewrite them in place.
    """
    for written in (one for one in job.writes() if one.name not in job.target.properties.table_dependency):
        place = context.datastore(written.endpoint).require(HasAddresses).address(written.name).rstrip("/")
        own = [file for file in files if f"{file.location}/".startswith(f"{place}/")]
        if 0 < len(own) < len(files):
            raise DataError(
                f"The pattern takes in this file of {written.name}, which the job itself writes.",
                where=own[0].name,
                cure="Narrow source_file_pattern, or write to another place.",
            )


def refuse_parts_of_delta_tables(job: IngestionSettings, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Refuses a Delta table's data files, since its folder also keeps those of earlier versions."""
    folders = {part[1]: file for file in files if (part := _PART_OF_A_TABLE.fullmatch(file.name))}
    for folder, file in folders.items():
        if context.datastore(job.source.endpoint).require(HoldsFiles).files(f"{glob.escape(folder)}_delta_log/*.json"):
            raise DataError(
                f"{file.name} belongs to a Delta table, whose folder also holds rows that were changed or deleted.",
                cure="Read it as a `table`, through an endpoint of technology delta.",
            )
