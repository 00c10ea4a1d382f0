"""Makes one copy equal to its source table, in one commit or none.

A new copy's rows stream in. After that, a table without a key is overwritten if any row differs. One with a key is
compared with its copy, and the differences are merged. With a watermark too, only the changes are read.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guzzle_magic.errors import DataError, listing
from guzzle_magic.jobs.mirror.changes import IS_DELETED, WatermarkReader, changes_by_checksum, repeats_key
from guzzle_magic.jobs.mirror.table_job import VALID_FROM, VALID_TO, TableJob, source_state
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.row_diff import compare
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.type_widening import TypeWidening, inferred_decimals
from guzzle_magic.plugins.datastores import DatabaseSnapshot, SourceTable, without_invalid_rows
from guzzle_magic.plugins.engines import Relation, count_rows, has_rows
from guzzle_magic.plugins.formats import ColumnFinder
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import find

_TYPES, _CHECKSUM = "source_types", "source_checksum"
"""Keys of a load's state: the source's columns at the time, and the checksum of its rows if all were read."""


class TableLoad:
    def __init__(self, job: TableJob, destination: Destination, snapshot: DatabaseSnapshot, table: SourceTable) -> None:
        self._job, self._destination, self._snapshot, self._table = job, destination, snapshot, table
        self._context, self._engine = destination.context, destination.context.engine
        self._last = destination.ledger.last_load()
        self._state = source_state(job.source.endpoint, table)
        self._own_keys = job.target.primary_key_columns
        self._has_history = job.target.operation is Operation.SCD2

    def run(self, watermark: str | None) -> None:
        self._refuse_other_table()
        columns = self._read("1 = 0") if watermark else None
        if not (watermark and columns and self._load_changes(columns, watermark)):
            self._load_all(columns)

    def _load_all(self, columns: Relation | None) -> None:
        """`columns` has no rows. It describes the table as a watermark's next run will see it."""
        rows, self._state[_CHECKSUM] = self._read_with_checksum(None, ())
        self._state[_TYPES], keys = _types_of(columns or rows), self._keys(rows)
        self._refuse_unfit_history(rows, keys)
        self._refuse_other_types(rows)
        if self._is_as_last_time():
            self._context.report.rows_read = count_rows(self._engine, rows)
        elif changes := self._changes_in(rows, keys):
            self._load(changes, primary_key_columns=keys, delete_when=IS_DELETED)
        elif self._has_history:
            self._load(rows, primary_key_columns=keys)
        elif keys and (self._can_merge(keys) or self._breaks_own_key(rows, keys)):  # A merge says what is wrong.
            self._load(rows, primary_key_columns=keys, delete_absent=True)
        elif self._is_as_recorded(_TYPES) and self._has_same_rows(rows):
            self._context.report.rows_read = count_rows(self._engine, rows)
        else:
            self._load(rows, operation=Operation.OVERWRITE)

    def _changes_in(self, rows: Relation, keys: Sequence[str]) -> Relation | None:
        """None where all rows have to be loaded: there is no key, or the copy has other columns."""
        stored = {column.name: column.type for column in self._destination.target.schema}
        if not (keys and set(keys) <= set(rows.names) and all(stored.get(c.name) == c.type for c in rows.schema)):
            return None
        self._context.report.rows_read = count = count_rows(self._engine, rows)
        return changes_by_checksum(self._engine, rows, count, self._current_rows(), keys)

    def _load_changes(self, columns: Relation, watermark: str) -> bool:
        """False if all rows have to be read. A new column, say, changes them all and moves no watermark."""
        column, keys = ColumnFinder(columns.schema)(watermark), self._keys(columns)
        is_ordered = column and (column.type.is_temporal or column.type.is_integer or column.type.is_decimal)
        if not (column and is_ordered and keys and set(keys) <= set(columns.names)):
            lacking = "key" if is_ordered else f"timestamp, date or number column '{watermark}'"
            self._context.report.notes.append(f"It has no {lacking}, so all its rows were read.")
            return False
        self._state[_TYPES] = _types_of(columns)
        if self._destination.loads_again or not self._is_as_recorded(_TYPES):
            return False
        self._refuse_unfit_history(columns, keys)
        stored = self._current_rows()
        if not (all(find(stored.schema, name) for name in columns.names) and self._can_merge(keys)):
            return False
        reader = WatermarkReader(self._engine, self._context.datastore(self._job.source.endpoint), self._read)
        if changes := reader.read(stored, keys, column.name, is_unique=not self._own_keys):
            self._load(changes, primary_key_columns=keys, delete_when=IS_DELETED)
        return changes is not None

    def _load(self, rows: Relation, **settings: Any) -> None:
        self._destination.section = self._job.target.model_copy(update=settings)
        source = Source(
            rows,
            [column.name for column in rows.data],
            self._job.source.properties.exclude_columns,
            "list it in exclude_columns",
            state=self._state,
            inferred_columns=inferred_decimals(self._context, self._job.source.endpoint, rows),
            avoids_empty_commit=True,
        )
        load(self._destination, source)

    # The source

    def _read(self, condition: str | None, columns: Sequence[str] = ()) -> Relation:
        return self._read_with_checksum(condition, columns)[0]

    def _read_with_checksum(self, condition: str | None, columns: Sequence[str]) -> tuple[Relation, str]:
        properties = self._job.source.properties

        def choose(names: list[str]) -> list[str]:
            return list(columns) or properties.chosen_columns(self._context, names)

        condition = " AND ".join(f"({part})" for part in (properties.filter, condition) if part) or None
        rows, checksum = self._snapshot.read(self._engine, self._table, condition, choose)
        return without_invalid_rows(self._engine, rows, "Filter out the row, or exclude the column."), checksum

    def _keys(self, rows: Relation) -> tuple[str, ...]:
        """A primary key serves only if none of its columns is excluded or invisible."""
        if self._own_keys:
            find_column = ColumnFinder(rows.schema)
            return tuple(column.name if (column := find_column(name)) else name for name in self._own_keys)
        return self._table.primary_key if set(self._table.primary_key) <= set(rows.names) else ()

    def _breaks_own_key(self, rows: Relation, keys: Sequence[str]) -> bool:
        """Only the catalog's key is known to be there, and to be unique."""
        return bool(self._own_keys) and (not set(keys) <= set(rows.names) or repeats_key(self._engine, rows, keys))

    # The copy

    def _current_rows(self) -> Relation:
        rows = self._destination.target.rows()
        return self._engine.view(f"SELECT * FROM {rows} WHERE {VALID_TO} IS NULL") if self._has_history else rows

    def _can_merge(self, keys: Sequence[str]) -> bool:
        """Not if the copy repeats a key, as when the source was rid of its duplicates and then given one."""
        if not all(find(self._destination.target.schema, name) for name in keys):
            return False
        return not repeats_key(self._engine, self._current_rows(), keys)

    def _is_as_recorded(self, key: str) -> bool:
        return self._last is not None and self._last.state.get(key) == self._state[key]

    def _is_as_last_time(self) -> bool:
        """Whether neither side has changed since the last load. Only a Delta table's version counts all writers."""
        table, is_delta = self._destination.target.state, self._context.catalog(self._job.target.endpoint) is not None
        is_untouched = is_delta and table is not None and self._last is not None and table.version == self._last.version
        return is_untouched and self._is_as_recorded(_TYPES) and self._is_as_recorded(_CHECKSUM)

    def _has_same_rows(self, rows: Relation) -> bool:
        stored = self._destination.target.rows()
        kept = [name for name in stored.names if not find(rows.schema, name)]
        return compare(self._engine, stored, rows, ignore=kept).is_same

    def _refuse_other_table(self) -> None:
        """A table of the same name may hold another job's rows, which a mirror would delete."""
        ledger, target = self._destination.ledger, self._destination.target
        if self._destination.is_new or self._last or ledger.unrecorded_version() is not None:
            return
        loads = [load for load in ledger.loads() if load.job]
        if loads and self._state.items() <= loads[-1].state.items():  # The mirror was renamed.
            return
        if loads or has_rows(self._engine, target.rows()):
            writer = f"the job '{loads[-1].job}'" if loads else "something else"
            raise DataError(
                f"The table was written by {writer}, and is not a copy of this one. Nothing was loaded.",
                where=target.name,
                cure="Give the source table a `target_table` or list it in exclude_tables, or drop the other.",
            )

    def _refuse_other_types(self, rows: Relation) -> None:
        """Other loads convert a value to its column's type, as the text 007 to 7. A copy would then differ."""
        destination, widening = self._destination, TypeWidening(self._destination)
        inferred = inferred_decimals(self._context, self._job.source.endpoint, rows)
        for column in rows.schema if destination.is_delta else ():
            if (stored := find(destination.target.schema, column.name)) and column.name not in inferred:
                type_ = widening.type_for(stored, column, rows, is_inferred=False)
                if (needed := holding_both(type_, column.type)) != type_:
                    retyping = destination.or_alter(f"ALTER COLUMN {quote(stored.name)} TYPE {needed}")
                    raise DataError(
                        f"'{column.name}' is now {column.type}, and the copy's is {stored.type}. Nothing was loaded.",
                        where=destination.target.name,
                        cure=f"Exclude the column{retyping}",
                    )

    def _refuse_unfit_history(self, rows: Relation, keys: Sequence[str]) -> None:
        target, own_dates = self._destination.target, find(rows.schema, VALID_FROM) or find(rows.schema, VALID_TO)
        if self._has_history and not keys:
            what = "A history needs a key, and the table has none."
            raise DataError(what, cure="Give it primary_key_columns, or `history: false`.")
        if self._has_history and own_dates:
            what = f"A history needs the column {own_dates.name} for itself."
            raise DataError(what, cure="List it in exclude_columns, or give the table `history: false`.")
        was_history = bool(find(target.schema, VALID_TO)) and not own_dates
        if not self._destination.is_new and was_history != self._has_history:
            raise DataError(
                f"The copy was made {'with' if was_history else 'without'} `history`. Nothing was loaded.",
                where=target.name,
                cure="Set it back, give the table another `target_table`, or drop the copy.",
            )
        if was_history and all(find(target.schema, name) for name in keys) and not self._can_merge(keys):
            raise DataError(
                f"The history has several current rows for one value of the key {listing(keys)}. Nothing was loaded.",
                where=target.name,
                cure="If the key has changed, give the earlier one as primary_key_columns for one run.",
            )


def _types_of(rows: Relation) -> list[str]:
    return [f"{column.name} {column.type}" for column in rows.schema]
