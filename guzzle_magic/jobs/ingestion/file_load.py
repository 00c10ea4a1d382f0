"""Loads those of a job's matching files that are due."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from guzzle_magic.errors import DataError, counted, listing
from guzzle_magic.ingest.file_tracking import Decision, Policy, Verdict
from guzzle_magic.jobs.ingestion.arrival import refuse_unfinished
from guzzle_magic.jobs.ingestion.deleted_files import PreSqlEffect
from guzzle_magic.jobs.ingestion.file_handling import FileHandling
from guzzle_magic.jobs.ingestion.file_selection import JobFiles, Selection, refuse_changed, report_left_out
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.overlapping_files import refuse_parts_of_delta_tables
from guzzle_magic.jobs.ingestion.replaced_rows import REPLACES_RUN, replacing_run, with_replacements
from guzzle_magic.jobs.ingestion.source_load import load_source, valid_rows
from guzzle_magic.jobs.ingestion.source_reader import open_files
from guzzle_magic.jobs.ingestion.unrecorded_rows import refuse_unrecorded_files
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Delivery


class FileLoad:
    def __init__(self, job: IngestionJob, destination: Destination, tracked: JobFiles, handling: FileHandling) -> None:
        self._job, self._destination, self._tracked, self._handling = job, destination, tracked, handling
        self._context, self._only_adds = destination.context, destination.section.only_adds
        self._replaced_run = self._only_adds and destination.context.parameters.get(REPLACES_RUN)
        self._files = self._without_empty(tracked.files)
        self._decisions: Sequence[Decision] = ()
        self._deleted: list[Delivery] = []
        self._effect = PreSqlEffect(job, destination) if self._only_adds and job.target.properties.pre_sql else None
        if self._only_adds and destination.was_emptied_for_it():
            self._forget(tracked.loaded())

    def run(self) -> list[SourceFile]:
        """Gives the files that are done with. Under partial_load, it starts again without those that fail."""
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
        report_left_out([one for one in self._decisions if one.file not in loaded], destination)
        self._tracked.remember(self._decisions)
        return [*handling.failed, *(one.file for one in self._decisions if one.verdict is not Verdict.HELD)]

    def _load(self, selection: Selection) -> bool:
        """False if pre SQL has run, and what it did calls for other files."""
        job, destination = self._job, self._destination
        is_outdated = False

        def after_pre_sql() -> Selection | None:
            nonlocal is_outdated
            if self._effect is None:
                return selection
            self._forget(self._effect.deleted(self._tracked, self._decisions, self._rows_of))
            is_outdated = (now := self._select()) != selection
            return None if is_outdated else now

        if selection.files:
            refuse_unfinished(job, () if self._context.is_preview else selection.files)
            refuse_parts_of_delta_tables(job, self._context, selection.files)
            totals = self._handling.control_totals(selection.files)
            opened_source = open_files(job, destination, selection, self._handling)
            load_source(job, destination, opened_source, self._handling, totals, after_pre_sql)
        elif destination.run_pre_sql():  # As post SQL runs too.
            after_pre_sql()
        return not is_outdated

    def _select(self) -> Selection:
        """Until pre SQL has run, it may yet make room for any file, so nothing is refused."""
        job, destination, tracked = self._job, self._destination, self._tracked
        may_make_room = self._effect and (destination.pending_pre_sql or self._context.is_preview)
        self._decisions = decisions = self._decide()
        due = [one for one in decisions if one.verdict in (Verdict.NEW, Verdict.CHANGED)]
        if self._only_adds and not may_make_room and any(one.verdict is not Verdict.LOADED for one in decisions):
            refuse_unrecorded_files(destination, tracked)
            refuse_changed(decisions, job, self._context.run.name)
        selection = Selection([one.file for one in due], [one.delivery for one in due])
        if self._replaced_run:
            selection = replacing_run(destination, selection, self._replaced_run)
        elif self._only_adds and job.source.on_changed_file == "replace":
            selection = with_replacements(destination, tracked, decisions)
        return replace(
            selection,
            removed=[*self._deleted, *selection.removed],
            rows_left=self._effect.rows_left if self._effect else None,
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

    def _forget(self, deleted: Sequence[Delivery]) -> None:
        self._deleted += deleted
        self._tracked.deleted |= {delivery.key for delivery in deleted}

    def _rows_of(self, files: Sequence[SourceFile]) -> Relation:
        whole = {one.file: replace(one.delivery, start=0, marker=None) for one in self._decisions}
        selection = Selection(files, [whole[file] for file in files])
        return valid_rows(
            self._job, self._destination, open_files(self._job, self._destination, selection, self._handling)
        )

    def _without_empty(self, files: Sequence[SourceFile]) -> list[SourceFile]:
        """A file of no bytes stays where it is, since its writer may not have begun. A new log starts so."""
        source, report = self._job.source, self._context.report
        is_log, filled = source.on_changed_file == "grow", [file for file in files if file.size]
        if source.properties.format_properties.may_be_empty or not (filled or is_log):
            return list(files)
        if empty := [file.name for file in files if not file.size]:
            told = report.notes if is_log else report.warnings
            told.append(f"Left out {counted(len(empty), 'file')} of no bytes: {listing(empty, most=3)}.")
        return filled
