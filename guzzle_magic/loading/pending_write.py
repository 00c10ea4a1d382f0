"""Turns a source's rows into a write or a merge that is ready to commit."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from guzzle_magic.errors import DataError
from guzzle_magic.loading.deleted_keys import without_superseded
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.duplicate_keys import one_row_per_key
from guzzle_magic.loading.merge_plan import plan_changes
from guzzle_magic.loading.preview import after_merge, after_write
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.loading.schema_evolution import (
    TableShape,
    conform,
    decide_shape,
    missing_columns,
    report_changes,
    with_job_columns,
)
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.source import Removal, Source
from guzzle_magic.loading.type_widening import TypeWidening
from guzzle_magic.plugins.engines import Relation, count_rows, fetch, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Prepared, Stamp, Write
from guzzle_magic.sql.conversions import aligned
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.scripts import may_reshape
from guzzle_magic.sql.types import are_same


def empty_source_error(destination: Destination, reason: str, cure: str = "") -> DataError:
    return DataError(
        f"{reason}, so this load would delete the rows that it replaces. Nothing was written.",
        where=destination.target.name,
        cure=cure or "If that is intended, set target.allow_empty_source: true.",
    )


class PendingWrite(ExitStack):
    """One load's uncommitted change.

    A plain append or overwrite streams straight into the target's uncommitted files. Rows that must be read twice, as
    in a merge, are staged first.
    """

    def __init__(self, destination: Destination, source: Source) -> None:
        super().__init__()
        self.destination, self.source = destination, source
        self.context, self.section = destination.context, destination.section
        self.engine = destination.context.engine
        self.staged: Relation | None = None
        self._shape: TableShape | None = None
        self._prepared: Prepared | None = None
        self._rewritten = 0
        self._missing: list[str] = []

    def read(self, rows: Relation) -> None:
        """Reads the rows, and discards the result of any earlier call."""
        self.close()
        self._missing = missing_columns(self.destination, self.source)
        rows = with_job_columns(self.context, self.section, rows)
        if (pre_sql := self.destination.pending_pre_sql) and may_reshape(pre_sql, self.section.properties.table):
            self.staged = self.engine.stage(rows)  # The table's columns are known only after pre SQL.
            return
        self._shape, rows = self._conformed(rows)
        if self._needs_staging(self._shape):
            self.staged = self.engine.stage(rows)
        else:
            self._prepared = self._prepare(self._shape, rows)

    def check(self) -> None:
        """Refuses a source that would empty the table, leave its partition or repeat a key."""
        report, section = self.context.report, self.section
        if self.staged and not report.rows_read:
            report.rows_read = count_rows(self.engine, self.staged)
        if section.replaces_rows and not section.allow_empty_source and self._is_empty():
            raise empty_source_error(self.destination, "The source is empty")
        if self.staged and self._shape:
            self.staged = self._with_checked_keys(self._shape, self.staged)

    def changes_nothing(self) -> bool:
        """Whether an idle source also leaves the table's rows and columns as they are."""
        if not self.source.is_idle or self.section.replaces_rows or self._missing or self.context.is_preview:
            return False
        return are_same(self._final_shape().schema, self.destination.stored_schema)

    def state(self) -> dict[str, object]:
        """What the next load must know about the table's columns."""
        return TypeWidening(self.destination).state_after(self._final_shape().schema, self.source.inferred_columns)

    @property
    def changed_rows(self) -> Relation | None:
        """The staged rows, if the load changes no row but these."""
        section = self.section
        is_by_key = section.operation.needs_keys and not section.delete_absent
        return self.staged if is_by_key or (section.only_adds and not self.source.replacing) else None

    def commit(self, stamp: Stamp) -> Counts:
        counts = self._prepare_staged().commit(stamp)
        report_changes(self.destination, self._final_shape().schema, self.source.own_columns, self._missing)
        return replace(counts, inserted=counts.inserted - self._rewritten, deleted=counts.deleted - self._rewritten)

    def _prepare_staged(self) -> Prepared:
        """Staged rows are compared with the table only now, after pre SQL."""
        if self._prepared:
            return self._prepared
        shape = self._final_shape()
        assert self.staged
        return self._prepare(shape, without_superseded(self.destination, shape, self.staged))

    def _final_shape(self) -> TableShape:
        """To be asked after pre SQL, which may have changed the table's columns."""
        if self._shape is None:
            assert self.staged
            self._shape, rows = self._conformed(self.staged)
            self.staged = self._with_checked_keys(self._shape, self.engine.stage(rows))
        return self._shape

    def _is_empty(self) -> bool:
        return self._prepared.is_empty() if self._prepared else not (self.staged and has_rows(self.engine, self.staged))

    def _conformed(self, rows: Relation) -> tuple[TableShape, Relation]:
        widening = TypeWidening(self.destination)
        shape = decide_shape(self.destination, self.source, rows, widening)
        unrounded = [name for name in self.source.inferred_columns if widening.was_inferred(name)]
        return shape, conform(self.destination, shape, rows, unrounded)

    def _needs_staging(self, shape: TableShape) -> bool:
        section = self.section
        return bool(
            section.operation.needs_keys
            or section.keep_latest_by
            or section.child_tables
            or self.destination.pending_pre_sql
            or self._replaces_incoming_partitions(shape)
            or self._must_stay_in_partition
            or self.context.check_outcome
            or isinstance(self.source.replacing, Removal)
        )

    def _with_checked_keys(self, shape: TableShape, rows: Relation) -> Relation:
        if self._must_stay_in_partition and (outside := count_rows(self.engine, rows, f"NOT {shape.truncated()}")):
            raise DataError(
                f"{outside:,} of the source's rows lie outside the partition that truncate_partition_columns names.",
                cure="Filter the source to that partition, or leave the column out so that it gets the named value.",
            )
        has_keys = self.section.operation.needs_keys or self.section.keep_latest_by
        return one_row_per_key(self.engine, shape, rows) if has_keys else rows

    def _prepare(self, shape: TableShape, rows: Relation) -> Prepared:
        target = self.destination.target
        target.define(shape.schema, shape.partition_by)
        values = RowValues(self.context, shape)
        change = self._merge(values, rows) if self.section.operation.needs_keys else self._write(values, rows)
        if isinstance(change, Merge) and not change.clauses:
            return Prepared(lambda stamp: Counts())
        filled = {*shape.supplied, *(column.name for column in shape.framework.values())}
        return self.enter_context(target.prepare(replace(change, unfilled={c.name for c in shape.schema} - filled)))

    def _write(self, values: RowValues, rows: Relation) -> Write:
        shape, section = values.shape, self.section
        replaced = [self.source.replacing] if isinstance(self.source.replacing, str) else []
        if section.truncate_partition_columns:
            replaced.append(shape.truncated())
        if self._replaces_incoming_partitions(shape):
            replaced.append(self._incoming_partitions(shape, rows))
        replacing = any_of(replaced) if replaced else None
        if section.operation is Operation.OVERWRITE and not self._replaces_incoming_partitions(shape):
            is_whole = self.source.overwrites_by_partition or not section.truncate_partition_columns
            replacing = "true" if is_whole else replacing
        if section.properties.path is not None and "operation" not in section.model_fields_set:
            replacing = "true"  # Files are replaced, unless the job says that it appends.
        replacing = None if self.source.only_adds else replacing
        new = values.inserted()
        items = (f"CAST({new.get(c.name, 'NULL')} AS {c.type}) AS {quote(c.name)}" for c in shape.schema)
        target, rows = self.destination.target, self.engine.view(f"SELECT {', '.join(items)} FROM {rows} s")
        if isinstance(self.source.replacing, Removal):
            rows, replacing = self._with_remaining_rows(self.source.replacing, rows), "true"
        if check := self.context.check_outcome:
            stored = target.rows()
            check(stored, after_write(self.engine, stored, rows, replacing))
        return Write(rows, replacing)

    def _with_remaining_rows(self, removal: Removal, new: Relation) -> Relation:
        """The whole table after the removal. It is rewritten, since of two equal rows only one may have to go."""
        engine, target = self.engine, self.destination.target
        stored, removed = target.rows(), f"SELECT {aligned(target.schema, removal.rows.schema)} FROM {removal.rows}"
        if has_rows(engine, engine.view(f"{removed} EXCEPT ALL SELECT * FROM {stored}")):
            what = "Some of the rows to replace have since been changed or deleted. Nothing was loaded."
            raise DataError(what, where=target.name, cure="Delete the others yourself, and load the file as new rows.")
        self._rewritten = count_rows(engine, stored) - count_rows(engine, removal.rows)
        return engine.view(f"(SELECT * FROM {stored} EXCEPT ALL {removed}) UNION ALL SELECT * FROM {new}")

    def _merge(self, values: RowValues, rows: Relation) -> Merge:
        report, target = self.context.report, self.destination.target
        marks_absent = self.section.is_full_merge
        if marks_absent and report.rows_rejected and values.can_mark_deleted:
            marks_absent = False
            report.warnings.append("No absent key was marked as deleted, since it may be among the rejects.")
        if marks_absent and target.state and not values.can_mark_deleted:
            report.notes.append(
                "Any rows whose keys the source lacks were kept. To remove them, set target.delete_absent: true."
                " If the source holds only changes, set target.incremental: true."
            )
        merge = plan_changes(values, rows, target, marks_absent=marks_absent)
        merge = replace(merge, avoids_empty_commit=self.source.avoids_empty_commit)
        if check := self.context.check_outcome:
            stored = target.rows()
            check(stored, after_merge(self.engine, stored, merge))
        return merge

    def _replaces_incoming_partitions(self, shape: TableShape) -> bool:
        return (
            self.section.operation is Operation.OVERWRITE
            and self.source.overwrites_by_partition
            and bool(shape.partition_by)
            and self.destination.target.state is not None
            and not self.section.properties.overwrite_schema
        )

    def _incoming_partitions(self, shape: TableShape, rows: Relation) -> str:
        def stored(name: str) -> str:
            return f"CAST({quote(name)} AS string)" if name in shape.supplied else "NULL"

        def typed(name: str, text: str | None) -> str:
            return f"CAST({literal(text)} AS {shape.type_of(name)})"

        *leading, last = shape.partition_by
        found: dict[tuple[str | None, ...], list[str | None]] = defaultdict(list)
        for *prefix, value in fetch(
            self.engine, f"SELECT DISTINCT {', '.join(map(stored, shape.partition_by))} FROM {rows}"
        ):
            found[tuple(prefix)].append(value)
        conditions = []
        for start, ends in found.items():
            listed = ", ".join(typed(last, end) for end in ends if end is not None)
            options = [f"{quote(last)} IN ({listed})"] * bool(listed) + [f"{quote(last)} IS NULL"] * (None in ends)
            same_start = (f"{quote(name)} <=> {typed(name, text)}" for name, text in zip(leading, start, strict=True))
            conditions.append(all_of([*same_start, any_of(options)]))
        return any_of(conditions)

    @property
    def _must_stay_in_partition(self) -> bool:
        """Whether to check here that all rows lie in the partition that `truncate_partition_columns` names."""
        section = self.section
        values = {column_key(pair.name): literal(pair.value) for pair in section.truncate_partition_columns}
        if not self.source.overwrites_by_partition or section.operation.needs_keys:
            return bool(values)
        # Ingestion's overwrite replaces any incoming partition, and its append rejects a source's stray rows. That
        # leaves an append whose `additional_columns` give the partition's column another value.
        constants = ((values.get(column_key(column.name)), column.sql) for column in section.additional_columns)
        return section.operation is Operation.APPEND and any(value not in (None, sql) for value, sql in constants)
