"""Runs an ingestion job."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.arrival import matching_files, report_missing_files, wait_for_files
from guzzle_magic.jobs.ingestion.file_spellings import Spellings, guess_from_heads, reconsider
from guzzle_magic.jobs.ingestion.intake import Intake, open_files, open_table, optional_columns
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.planning import plan_checks
from guzzle_magic.loading.checks import Checks, ColumnPlan
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.deliveries import MARKER, select_files
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Intend, Source, load
from guzzle_magic.loading.rejects import Rejects, reject_table
from guzzle_magic.plugins.engines import Findings
from guzzle_magic.plugins.formats import SourceFile


def ingest(job: IngestionJob, context: RunContext) -> None:
    source, target = job.source, job.full_target
    if source.on_missing == "wait":
        wait_for_files(job, context)  # Before the lock, so that other writers of the table go on.
    with Destination.open(context, target) as destination:
        # Files that are tracked one by one need no second guard, and a late one should still load.
        tracks_files = source.properties.source_file_pattern and not target.properties.pre_sql
        if tracks_files or not destination.has_appended_in_stage():
            context.run_script(source.endpoint, source.properties.pre_sql)
            files = matching_files(job, context) if source.properties.source_file_pattern else None
            if files == []:
                return report_missing_files(job, context)
            _load_source(job, destination, files)
        context.run_script(target.endpoint, target.properties.post_sql)
        context.run_script(source.endpoint, source.properties.post_sql)
    return None


def _load_source(job: IngestionJob, destination: Destination, files: list[SourceFile] | None) -> None:
    if destination.target.state is None:
        destination.run_pre_sql()  # It may create the table, and has no rows to destroy.
    if files is None:
        _Ingestion(job, destination, open_table(job, destination.context)).run()
    elif (selection := select_files(destination, files, job.source.on_changed_file)).files:
        _Ingestion(job, destination, open_files(job, destination.context, destination.target, selection)).run()


class _OtherSpellings(Exception):
    def __init__(self, spellings: Spellings) -> None:
        self.spellings = spellings


class _Ingestion:
    def __init__(self, job: IngestionJob, destination: Destination, intake: Intake) -> None:
        self.job, self.destination, self.intake = job, destination, intake
        self.context, self.engine = destination.context, destination.context.engine

    def run(self) -> None:
        job, intake = self.job, self.intake
        if not intake.loaded_columns:
            raise DataError(
                "The source has no columns to load: it is empty, or all are excluded.",
                where=intake.origins[0].name,
                cure="A file without rows needs at least its header.",
            )
        plan = plan_checks(
            job, self.engine, intake.rows, intake.loaded_columns, self.destination.target, intake.added_columns
        )
        if MARKER in intake.added_columns:
            plan = replace(plan, columns=[*plan.columns, ColumnPlan(MARKER)])
        checks = Checks(self.engine, intake.rows, plan)
        try:
            guessed = guess_from_heads(self.engine, intake.files, intake.rows, plan) if checks.parsed else {}
            self._load(checks, guessed, are_settled=False)
        except _OtherSpellings as found:
            self._load(checks, found.spellings, are_settled=True)

    def _load(self, checks: Checks, spellings: Spellings, *, are_settled: bool) -> None:
        intake = self.intake
        sifted = self.engine.sift(checks.apply(spellings))

        def review(intend: Intend) -> None:
            findings = sifted.findings()
            if not are_settled:
                better = reconsider(self.engine, checks, findings.invalid, intake.origins, spellings)
                if better is not spellings:
                    raise _OtherSpellings(better)
            self._review(findings, [column.name for column in checks.source_columns], intend)

        source = Source(
            sifted.kept,
            intake.loaded_columns,
            optional_columns(self.job),
            "list it in schema.columns with `optional: true`",
            review,
            overwrites_by_partition=True,
            replacing=intake.selection.replacing,
            own_columns=[MARKER],
        )
        load(self.destination, source)

    def _review(self, findings: Findings, columns: list[str], intend: Intend) -> None:
        context, job, selection = self.context, self.job, self.intake.selection
        self._refuse_files_that_changed()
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
        if job.reject:
            rejects.store(job.reject, endpoint, table, replaces_earlier=is_repeat)
        rejects.judge(job.reject, table)

    def _refuse_files_that_changed(self) -> None:
        if files := self.intake.selection.files:
            unchanged = set(matching_files(self.job, self.context))
            for file in (file for file in files if file not in unchanged):
                raise DataError(
                    "The file changed or disappeared while it was read. Nothing was loaded.",
                    where=file.name,
                    cure="Run again once it is complete.",
                )
