"""Puts a source's rows into a target, by any operation, in one commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guzzle_magic.errors import DataError, listing
from guzzle_magic.loading.changes import plan_changes
from guzzle_magic.loading.deleted_keys import without_superseded
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.keys import one_row_per_key
from guzzle_magic.loading.outcome import after_merge, after_write
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.shaping import Shape, conform, decide_shape, with_job_columns
from guzzle_magic.loading.strays import refuse_strays, without_stored_strays
from guzzle_magic.plugins.engines import Relation, count_rows, fetch, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Commit
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.merge import Counts
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.scripts import may_reshape

Intend = Callable[[Sequence[Delivery]], None]


@dataclass(frozen=True)
class Source:
    rows: Relation
    """Read once."""
    columns: Sequence[str]
    """What the source itself supplies, to notice when one stops coming."""
    optional_columns: Collection[str] = ()
    optional_hint: str = "list it in source.optional_columns"
    review: Callable[[Intend], None] | None = None
    """Called once the rows are read. It calls `Intend` before it writes anything."""
    state: Mapping[str, object] = field(default_factory=dict)
    """Stored with the load, and handed back by `Ledger.last_load`."""
    overwrites_by_partition: bool = False
    replacing: str | None = None
    """Stored rows that these ones take the place of."""
    own_columns: Sequence[str] = ()
    """Bookkeeping columns, which the table gains unasked."""
    repeats_by: Collection[str] | None = None
    """Where the job has loaded this source before: the columns, by `column_key`, that tell its rows."""


def load(destination: Destination, source: Source) -> None:
    _Load(destination, source).run()


def load_nothing(destination: Destination, reason: str) -> None:
    """For a source that has no records, and so no columns either."""
    context, section, target = destination.context, destination.section, destination.target
    if section.replaces_rows and section.properties.path is not None:
        raise _emptying(destination, reason, cure="If that is intended, delete the files yourself.")
    if section.replaces_rows and not section.allow_empty_source:
        raise _emptying(destination, reason)
    if section.replaces_rows and target.state:
        last, rows = destination.ledger.last_load(), context.engine.view(f"SELECT * FROM {target.rows()} LIMIT 0")
        columns, state = (last.source_columns, last.state) if last else ((), {})
        destination.section = section.model_copy(update={"keep_latest_by": ()})
        load(destination, Source(rows, columns, state=state, overwrites_by_partition=True))
    context.report.notes.append(f"{reason}, so nothing was loaded.")


def _emptying(destination: Destination, reason: str, cure: str = "") -> DataError:
    return DataError(
        f"{reason}, so this load would delete the rows that it replaces. Nothing was written.",
        where=destination.target.name,
        cure=cure or "If that is intended, set target.allow_empty_source: true.",
    )


class _Load:
    def __init__(self, destination: Destination, source: Source) -> None:
        self.destination, self.source = destination, source
        self.context, self.section = destination.context, destination.section
        self.engine = destination.context.engine
        self.is_approved = False

    def run(self) -> None:
        context, destination, section = self.context, self.destination, self.section
        self._refuse_vanished_columns()
        rows = with_job_columns(context, section, self.source.rows)
        # Pre SQL may destroy rows, so every check that can come before it does.
        if may_reshape(destination.pending_pre_sql, section.properties.table):
            rows = self._staged(rows)
            destination.run_pre_sql()
        shape = decide_shape(section, destination.target, rows, self.source.own_columns)
        rows = conform(context, shape, rows)
        if self._needs_second_look(shape):
            rows = self._staged(rows)
        if self._must_stay_in_partition:
            refuse_strays(self.engine, shape, rows)
        if section.operation.needs_keys or section.keep_latest_by:
            rows = one_row_per_key(self.engine, shape, rows)
        destination.run_pre_sql()
        rows = without_superseded(destination, shape, rows)

        target = destination.target
        target.define(shape.schema, shape.partition_by)
        if self.source.repeats_by is not None:
            rows = without_stored_strays(context, shape, rows, target, self.source.repeats_by)
        filled = {*shape.supplied, *(column.name for column in shape.framework.values())}
        commit = Commit(destination.ledger.stamp, self._approve, {c.name for c in shape.schema} - filled)
        values = RowValues(context, shape)
        change = self._merge if section.operation.needs_keys else self._write
        context.report.counts = change(values, rows, commit)
        context.report.rows_read = context.report.rows_read or context.report.counts.inserted
        context.report.is_committed = context.report.has_side_effects = not context.is_preview
        destination.ledger.confirm(target)
        target.tidy()

    def _needs_second_look(self, shape: Shape) -> bool:
        section = self.section
        return bool(
            section.operation.needs_keys
            or section.keep_latest_by
            or self.destination.pending_pre_sql
            or self._replaces_incoming_partitions(shape)
            or self._must_stay_in_partition
            or self.source.repeats_by is not None
            or self.context.check_outcome
        )

    def _staged(self, rows: Relation) -> Relation:
        rows = self.engine.stage(rows)
        if self.source.review is None:
            self.context.report.rows_read = count = count_rows(self.engine, rows)
            self._approve(lambda: not count)
        else:
            self._approve(lambda: not has_rows(self.engine, rows))
        return rows

    def _approve(self, is_empty: Callable[[], bool]) -> None:
        if self.is_approved:
            return
        self.is_approved = True
        if self.source.review:
            self.source.review(self._intend)
        else:
            self._intend(())
        if self.section.replaces_rows and not self.section.allow_empty_source and is_empty():
            raise _emptying(self.destination, "The source is empty")
        self.context.progress("writing")

    def _intend(self, deliveries: Sequence[Delivery]) -> None:
        if not self.context.is_preview:
            self.destination.ledger.intend(self.destination.target, self.source.columns, deliveries, self.source.state)

    def _write(self, values: RowValues, rows: Relation, commit: Commit) -> Counts:
        shape, section = values.shape, self.section
        replaced = [self.source.replacing] if self.source.replacing else []
        if section.truncate_partition_columns:
            replaced.append(shape.truncated())
        if self._replaces_incoming_partitions(shape):
            replaced.append(self._incoming_partitions(shape, rows))
        replacing = any_of(replaced) if replaced else None
        if section.operation is Operation.OVERWRITE and not self._replaces_incoming_partitions(shape):
            is_whole = self.source.overwrites_by_partition or not section.truncate_partition_columns
            replacing = "true" if is_whole else replacing
        new = values.inserted()
        items = (f"CAST({new.get(c.name, 'NULL')} AS {c.type}) AS {quote(c.name)}" for c in shape.schema)
        target, rows = self.destination.target, self.engine.view(f"SELECT {', '.join(items)} FROM {rows} s")
        if check := self.context.check_outcome:
            stored = target.rows()
            check(stored, after_write(self.engine, stored, rows, replacing))
        return target.write(rows, commit, replacing)

    def _merge(self, values: RowValues, rows: Relation, commit: Commit) -> Counts:
        report, target = self.context.report, self.destination.target
        marks_absent = self.section.is_full_merge
        if marks_absent and report.rows_rejected and values.can_mark_deleted:
            marks_absent = False
            report.warnings.append("No absent key was marked as deleted, since it may be among the rejects.")
        merge = plan_changes(values, rows, target, marks_absent=marks_absent)
        if check := self.context.check_outcome:
            stored = target.rows()
            check(stored, after_merge(self.engine, stored, merge))
        return target.merge(merge, commit) if merge.clauses else Counts()

    def _replaces_incoming_partitions(self, shape: Shape) -> bool:
        return (
            self.section.operation is Operation.OVERWRITE
            and self.source.overwrites_by_partition
            and bool(shape.partition_by)
            and self.destination.target.state is not None
            and not self.section.properties.overwrite_schema
        )

    def _incoming_partitions(self, shape: Shape, rows: Relation) -> str:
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
        is_ingested_as_is = self.source.overwrites_by_partition and not self.section.operation.needs_keys
        return bool(self.section.truncate_partition_columns) and not is_ingested_as_is

    def _refuse_vanished_columns(self) -> None:
        last = self.destination.ledger.last_load()
        if last is None or self.section.properties.overwrite_schema or self.section.operation is Operation.DELETE:
            return
        expected = {column_key(column.name) for column in self.destination.target.schema}
        expected -= {column_key(name) for name in (*self.source.columns, *self.source.optional_columns)}
        if vanished := [repr(name) for name in last.source_columns if column_key(name) in expected]:
            raise DataError(
                f"The source used to supply {listing(vanished)} and no longer does. Nothing was written.",
                where=self.destination.target.name,
                cure=f"Restore the column, or {self.source.optional_hint}.",
            )
