"""Puts an opened source through the job's rules, loads its valid rows, and stores the invalid ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from guzzle_magic.errors import DataError, SqlError
from guzzle_magic.ingest.file_content import changed_while_read
from guzzle_magic.ingest.format_detection import ValueFormats, detect_formats_from_heads, redetect_formats
from guzzle_magic.ingest.rule_planning import plan_rules, types_not_kept, widened_for_text
from guzzle_magic.jobs.ingestion.file_handling import FileHandling, RefusedFiles, matching_files
from guzzle_magic.jobs.ingestion.file_selection import FileSelection
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.source_reader import OpenedSource, optional_columns
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.duplicate_keys import DuplicateKeys
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.load import Source, load, load_nothing
from guzzle_magic.loading.rejects import Rejects, bytes_state, formats_state, reject_table, write_reject_files
from guzzle_magic.loading.row_rules import RowRules
from guzzle_magic.loading.schema_evolution import retyping
from guzzle_magic.loading.source import Validator
from guzzle_magic.loading.type_widening import TypeWidening, inferred_decimals
from guzzle_magic.plugins.engines import FILE, KEEP, PROBLEM, Findings, Relation, fetch
from guzzle_magic.plugins.formats import ColumnFinder, SourceFile


def load_source(
    job: IngestionSettings,
    destination: Destination,
    opened_source: OpenedSource,
    handling: FileHandling,
    control_totals: Mapping[SourceFile, int] | None = None,
    after_pre_sql: Callable[[], FileSelection | None] | None = None,
) -> None:
    """Types and checks the source's rows by the job's rules, and loads the valid ones.

    Pre SQL may delete loaded rows, and so change which files are new. `after_pre_sql` chooses the files again: it
    returns None if they are no longer the ones that were read.
    """
    context, selection, control_totals = destination.context, opened_source.selection, control_totals or {}
    may_be_empty = job.source.properties.format_properties.may_be_empty and not selection.replacing
    if selection.files and may_be_empty and not opened_source.rows.data:
        handling.compare_totals(control_totals, dict.fromkeys(selection.files, 0))
        load_nothing(destination, "The files have no records")
        return
    if not opened_source.loaded_columns:
        raise DataError(
            "The source has no columns to load: it is empty, or all are excluded.",
            where=opened_source.origins[0].name,
            cure="A file without rows needs at least its header.",
        )
    rules, formats = _rules(job, destination, opened_source)
    notes = types_not_kept(job.row_settings, destination.target)
    context.report.notes += [note for note in notes if note not in context.report.notes]
    try:
        validator = RowValidator(
            job, destination, opened_source, rules, formats, handling, control_totals, after_pre_sql
        )
        source = Source(
            validator.valid_rows,
            opened_source.loaded_columns,
            optional_columns(job),
            "list it in schema.columns with `optional: true`",
            validator,
            opened_source.state,
            overwrites_by_partition=True,
            replacing=selection.replacing,
            own_columns=[MARKER],
            inferred_columns={column.name for column in rules.plan.columns if column.is_inferred},
            is_typed_for_table=True,
            is_idle=opened_source.is_idle,
        )
        load(destination, source)
    except SqlError:
        rules.raise_if_a_transform_fails()
        raise
    except DuplicateKeys as error:
        if len(selection.files) < 2:
            raise
        cure = (
            f"A merge reads all {len(selection.files):,} files that match, also those of earlier runs."
            " If they share the key, put the date in source_file_pattern, or set processed_file_path."
        )
        raise DataError(error.what, cure=f"{error.cure} {cure}") from error


def valid_rows(job: IngestionSettings, destination: Destination, opened_source: OpenedSource) -> Relation:
    """The rows that a load would add, with the FINDING_COLUMNS."""
    engine = destination.context.engine
    rules, formats = _rules(job, destination, opened_source)
    invalid = engine.view(f"SELECT * FROM {rules.apply(formats)} WHERE {PROBLEM.name} IS NOT NULL")
    formats = redetect_formats(engine, rules, invalid, opened_source.origins, formats)
    return engine.stage(engine.view(f"SELECT * FROM {rules.apply(formats)} WHERE {KEEP.name}"))


def _rules(
    job: IngestionSettings, destination: Destination, opened_source: OpenedSource
) -> tuple[RowRules, ValueFormats]:
    """With a first guess at how each file writes dates and numbers."""
    context = destination.context
    loaded, added = opened_source.loaded_columns, opened_source.added_columns
    rows, widening = opened_source.rows, TypeWidening(destination)
    if job.source.properties.source_file_pattern or job.source.properties.uri is not None:
        inferred = rows.names if job.source.properties.format_properties.infers_types else []
    else:
        inferred = inferred_decimals(context, job.source.endpoint, rows)
    plan = plan_rules(job.row_settings, context, rows, loaded, destination.target, added, widening, inferred)
    rules = RowRules(context.engine, rows, plan)
    try:
        is_sure = rules.is_surely_standard
        return rules, {} if is_sure else detect_formats_from_heads(context.engine, opened_source.files, rows, plan)
    except SqlError:
        rules.raise_if_a_transform_fails()
        raise


class RowValidator(Validator):
    def __init__(
        self,
        job: IngestionSettings,
        destination: Destination,
        opened_source: OpenedSource,
        rules: RowRules,
        formats: ValueFormats,
        handling: FileHandling,
        control_totals: Mapping[SourceFile, int],
        after_pre_sql: Callable[[], FileSelection | None] | None,
    ) -> None:
        super().__init__()
        self._job, self._destination, self._opened_source, self._rules = job, destination, opened_source, rules
        self._context, self._engine = destination.context, destination.context.engine
        self._handling, self._control_totals, self._selection = handling, control_totals, opened_source.selection
        self._after_pre_sql, self.removed = after_pre_sql, opened_source.selection.removed
        self._findings: Findings | None = None
        self._has_widened = self._has_redetected = False
        self._apply_rules(formats)

    @property
    def valid_rows(self) -> Relation:
        return self._split.kept

    def rows_to_reread(self) -> Relation | None:
        self._findings = findings = self._split.findings()
        if findings.invalid is None or self._has_redetected:
            return None
        return self._with_wider_types() or self._with_other_formats(findings.invalid)

    def judge(self) -> None:
        job, selection, report = self._job, self._selection, self._context.report
        findings = self._findings or self._split.findings()
        self._refuse_files_that_changed()
        rows_read = [findings.rows_by_file.get(number, 0) for number in range(len(selection.files))]
        self._handling.compare_totals(self._control_totals, dict(zip(selection.files, rows_read, strict=True)))
        self._rejects = rejects = self._rejects_in(findings, self._context)
        report.rows_read, report.rows_rejected = sum(findings.rows_by_file.values()), rejects.total
        self.files = [
            replace(delivery, rows=rows_read[number] - rejects.discarded_by_file.get(number, 0))
            for number, delivery in enumerate(selection.deliveries)
        ]
        self.state = formats_state(self._opened_source.origins, self._formats) | bytes_state(self._rules.source_columns)
        self.state = {**self.state, **selection.state_after(self.files)}
        paths, repository = {delivery.path for delivery in self.files}, self._context.repository
        self._is_repeat = job.reject is not None and (
            not paths or repository.was_attempted(self._context.state_name, paths)
        )
        with_rejects = self._files_with_rejects(findings)
        try:
            rejects.judge(job.reject, self._reject_place)
        except DataError as error:
            # The message points at the rejects, and the record lets the next attempt replace them.
            self._destination.ledger.record_intent(
                self._destination.target, self._opened_source.loaded_columns, self.files, self.state
            )
            self.store_rejects(None)
            verdicts = {file: self._verdict(number, findings) for number, file in with_rejects.items()}
            raise RefusedFiles(
                self._with_statement(error), {file: verdict for file, verdict in verdicts.items() if verdict}
            ) from error
        self._handling.with_rejects.update(with_rejects.values())

    def is_outdated(self) -> bool:
        if (selection := self._after_pre_sql() if self._after_pre_sql else self._selection) is None:
            return True
        self.removed, self.state = selection.removed, {**self.state, **selection.state_after(self.files)}
        return False

    def store_rejects(self, loaded: Relation | None) -> None:
        if section := self._job.reject:
            if loaded and self._rules.keys:
                self._rejects.note_lone_keys(self._rules.keys, loaded)
            endpoint, table = reject_table(section, self._job.target)
            if section.properties.path is None:
                self._rejects.store(section, endpoint, table, replaces_earlier=self._is_repeat)
            else:
                write_reject_files(self._context, self._rejects, endpoint, section.properties)

    def _with_wider_types(self) -> Relation | None:
        if self._has_widened:
            return None
        self._has_widened, rows, options = True, self._opened_source.rows, self._job.source.properties.format_properties
        plan = widened_for_text(options, self._engine, rows, self._rules.plan, TypeWidening(self._destination))
        if plan is self._rules.plan:
            return None
        self._rules = RowRules(self._engine, rows, plan)
        self._apply_rules(detect_formats_from_heads(self._engine, self._opened_source.files, rows, plan))
        return self.valid_rows

    def _with_other_formats(self, invalid: Relation) -> Relation | None:
        self._has_redetected = True
        better = redetect_formats(self._engine, self._rules, invalid, self._opened_source.origins, self._formats)
        if better is self._formats:
            return None
        self._apply_rules(better)
        return self.valid_rows

    def _with_statement(self, error: DataError) -> DataError:
        """Adds the statement that would let a column take values that only the table's type refuses."""
        destination, stored = self._destination, ColumnFinder(self._destination.stored_schema)
        columns = (c for c in self._rules.plan.columns if stored(c.name) and not c.is_declared)
        if destination.is_delta and (given := self._rules.find_misfit(columns, self._formats)):
            column = stored(given.name) or given
            statement = retyping(destination, column.name, column.type, given.type)
            cure = f"{error.cure} If the type of '{column.name}' has changed, cast it in transform_sql{statement}"
            return DataError(error.what, where=error.where, cure=cure)
        return error

    def _apply_rules(self, formats: ValueFormats) -> None:
        self._formats, self._split = formats, self._engine.split_rejects(self._rules.apply(formats))
        self._findings = None

    @property
    def _reject_place(self) -> str:
        section = self._job.reject
        path = section.properties.path if section else None
        return reject_table(section, self._job.target)[1] if path is None else path

    def _rejects_in(self, findings: Findings, context: RunContext) -> Rejects:
        columns = [column.name for column in self._rules.source_columns]
        unit = self._job.source.properties.format_properties.position_unit
        return Rejects(context, self._opened_source.origins, columns, findings, unit)

    def _files_with_rejects(self, findings: Findings) -> dict[int, SourceFile]:
        """Empty unless files are archived or skipped one by one."""
        properties = self._job.source.properties
        if findings.invalid is None or not (properties.partial_load or properties.processed_file_path is not None):
            return {}
        numbers = {number for (number,) in fetch(self._engine, f"SELECT DISTINCT {FILE.name} FROM {findings.invalid}")}
        return {number: file for number, file in enumerate(self._selection.files) if number in numbers}

    def _verdict(self, number: int, findings: Findings) -> DataError | None:
        """What would be said of one file, had it come alone."""
        invalid = self._engine.view(f"SELECT * FROM {findings.invalid} WHERE {FILE.name} = {number}")
        alone = Findings({number: findings.rows_by_file[number]}, invalid)
        try:
            self._rejects_in(alone, replace(self._context, report=Report())).judge(self._job.reject, self._reject_place)
        except DataError as error:
            return error
        return None

    def _refuse_files_that_changed(self) -> None:
        """A growing file was read from a copy."""
        if (files := self._selection.files) and not self._job.reads_new_lines:
            unchanged = set(matching_files(self._job.source, self._context))
            for file in (file for file in files if file not in unchanged):
                raise changed_while_read(file)
