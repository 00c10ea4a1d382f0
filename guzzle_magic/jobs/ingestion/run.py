"""Runs an ingestion job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from guzzle_magic.errors import DataError, SqlError
from guzzle_magic.jobs.ingestion.arrival import refuse_unfinished, report_missing_files, wait_for_files
from guzzle_magic.jobs.ingestion.computed_columns import steady_columns
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, RefusedFiles, matching_files
from guzzle_magic.jobs.ingestion.file_spellings import Spellings, guess_from_heads, reconsider
from guzzle_magic.jobs.ingestion.intake import Intake, open_files, optional_columns
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.overlapping_files import (
    refuse_copies,
    refuse_own_output,
    refuse_parts_of_delta_tables,
)
from guzzle_magic.jobs.ingestion.planning import plan_rules, types_not_kept
from guzzle_magic.jobs.ingestion.reject_files import write_reject_files
from guzzle_magic.jobs.ingestion.returning_files import ReturningFiles
from guzzle_magic.jobs.ingestion.unrecorded_rows import refuse_files_that_may_be_loaded
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.deliveries import MARKER, select_files
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.keys import DuplicateKeys
from guzzle_magic.loading.load import Intend, Source, load, load_nothing
from guzzle_magic.loading.rejects import Rejects, bytes_state, reject_table, spellings_state
from guzzle_magic.loading.row_rules import ColumnPlan, RowRules, RulePlan
from guzzle_magic.plugins.datastores import OUTPUT_FILE
from guzzle_magic.plugins.engines import FILE, Findings, fetch
from guzzle_magic.plugins.formats import SourceFile, column_key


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
        _Ingestion(job, destination, intake, handling).run()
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
                _Ingestion(job, destination, open_files(job, destination, selection, handling), handling, totals).run()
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


class _OtherSpellings(Exception):
    def __init__(self, spellings: Spellings) -> None:
        self.spellings = spellings


class _Ingestion:
    def __init__(
        self,
        job: IngestionJob,
        destination: Destination,
        intake: Intake,
        handling: FileHandling,
        control_totals: Mapping[SourceFile, int] | None = None,
    ) -> None:
        self.job, self.destination, self.intake = job, destination, intake
        self.handling, self.control_totals = handling, control_totals or {}
        self.context, self.engine = destination.context, destination.context.engine

    def run(self) -> None:
        job, intake = self.job, self.intake
        may_be_empty = job.source.properties.format_properties.may_be_empty and not intake.selection.replacing
        if intake.selection.files and may_be_empty and not intake.rows.data:
            self.handling.compare_totals(self.control_totals, dict.fromkeys(intake.selection.files, 0))
            load_nothing(self.destination, "The files have no records")
            return
        if not intake.loaded_columns:
            raise DataError(
                "The source has no columns to load: it is empty, or all are excluded.",
                where=intake.origins[0].name,
                cure="A file without rows needs at least its header.",
            )
        plan = plan_rules(
            job, self.engine, intake.rows, intake.loaded_columns, self.destination.target, intake.added_columns
        )
        own = [ColumnPlan(name) for name in (MARKER, OUTPUT_FILE) if name in intake.added_columns]
        plan = replace(plan, columns=[*plan.columns, *own], catalog=self.context.catalog(job.target.endpoint))
        rules = RowRules(self.engine, intake.rows, plan)
        self.context.report.notes += types_not_kept(job, self.destination.target)
        try:
            self._load_as_spelt(rules, plan)
        except SqlError as error:
            raise rules.blaming_transform(error) from None
        except DuplicateKeys as error:
            if len(intake.selection.files) < 2:
                raise
            cure = (
                f"A merge reads all {len(intake.selection.files):,} files that match, also those of earlier runs."
                " If they share the key, put the date in source_file_pattern, or set processed_file_path."
            )
            raise DataError(error.what, cure=f"{error.cure} {cure}") from None

    def _load_as_spelt(self, rules: RowRules, plan: RulePlan) -> None:
        intake = self.intake
        try:
            guessed = (
                guess_from_heads(self.engine, intake.files, intake.rows, plan) if not rules.is_surely_standard else {}
            )
            self._load(rules, guessed, are_settled=False)
        except _OtherSpellings as found:
            self._load(rules, found.spellings, are_settled=True)

    def _load(self, rules: RowRules, spellings: Spellings, *, are_settled: bool) -> None:
        intake = self.intake
        checked = rules.apply(spellings)
        if intake.selection.files:
            ReturningFiles(self.job, self.destination, intake.selection, checked, intake.loaded_columns).refuse()
        sifted = self.engine.sift(checked)

        def review(intend: Intend) -> None:
            findings = sifted.findings()
            if not are_settled:
                better = reconsider(self.engine, rules, findings.invalid, intake.origins, spellings)
                if better is not spellings:
                    raise _OtherSpellings(better)
            self._review(findings, [column.name for column in rules.source_columns], intend)

        source = Source(
            sifted.kept,
            intake.loaded_columns,
            optional_columns(self.job),
            "list it in schema.columns with `optional: true`",
            review,
            {**intake.state, **spellings_state(intake.origins, spellings), **bytes_state(rules.source_columns)},
            overwrites_by_partition=True,
            replacing=intake.selection.replacing,
            own_columns=[MARKER],
            repeats_by=self._telling_columns() if intake.selection.is_repeat else None,
        )
        load(self.destination, source)

    def _telling_columns(self) -> set[str]:
        """Only the files' own: what the job adds may differ between two runs over the same rows."""
        loaded = self.intake.loaded_columns
        return steady_columns(self.job, self.context.run, loaded) & set(map(column_key, loaded))

    def _review(self, findings: Findings, columns: list[str], intend: Intend) -> None:
        context, job, selection = self.context, self.job, self.intake.selection
        self._refuse_files_that_changed()
        self.handling.compare_totals(
            self.control_totals, {file: findings.rows_by_file.get(n, 0) for n, file in enumerate(selection.files)}
        )
        unit = job.source.properties.format_properties.position_unit
        rejects = Rejects(context, self.intake.origins, columns, findings, unit)
        context.report.rows_read, context.report.rows_rejected = sum(findings.rows_by_file.values()), rejects.total
        paths = {delivery.path for delivery in selection.deliveries}
        is_repeat = job.reject is not None and (not paths or context.repository.was_attempted(context.run.name, paths))
        intend(
            [
                replace(delivery, rows=findings.rows_by_file.get(n, 0) - rejects.discarded_by_file.get(n, 0))
                for n, delivery in enumerate(selection.deliveries)
            ]
        )
        endpoint, table = reject_table(job.reject, job.target)
        if job.reject and job.reject.properties.path is not None:
            write_reject_files(context, rejects, endpoint, job.reject.properties)
            table = job.reject.properties.path
        elif job.reject:
            rejects.store(job.reject, endpoint, table, replaces_earlier=is_repeat)
        with_rejects = self._with_rejects(findings)
        try:
            rejects.judge(job.reject, table)
        except DataError as error:
            verdicts = {file: self._verdict(n, findings, columns, table) for n, file in with_rejects.items()}
            raise RefusedFiles(error, {file: verdict for file, verdict in verdicts.items() if verdict}) from None
        self.handling.with_rejects.update(with_rejects.values())

    def _with_rejects(self, findings: Findings) -> dict[int, SourceFile]:
        """Left unanswered where no file has a fate of its own."""
        properties = self.job.source.properties
        if findings.invalid is None or not (properties.partial_load or properties.processed_file_path is not None):
            return {}
        numbers = {number for (number,) in fetch(self.engine, f"SELECT DISTINCT {FILE.name} FROM {findings.invalid}")}
        return {number: file for number, file in enumerate(self.intake.selection.files) if number in numbers}

    def _verdict(self, number: int, findings: Findings, columns: list[str], table: str) -> DataError | None:
        """What would be said of one file, had it come alone."""
        invalid = self.engine.view(f"SELECT * FROM {findings.invalid} WHERE {FILE.name} = {number}")
        alone, unit = (
            Findings({number: findings.rows_by_file[number]}, invalid),
            self.job.source.properties.format_properties.position_unit,
        )
        try:
            Rejects(replace(self.context, report=Report()), self.intake.origins, columns, alone, unit).judge(
                self.job.reject, table
            )
        except DataError as error:
            return error
        return None

    def _refuse_files_that_changed(self) -> None:
        if files := self.intake.selection.files:
            unchanged = set(matching_files(self.job.source, self.context))
            for file in (file for file in files if file not in unchanged):
                raise DataError(
                    "The file changed or disappeared while it was read. Nothing was loaded.",
                    where=file.name,
                    cure="Run again once it is complete.",
                )
