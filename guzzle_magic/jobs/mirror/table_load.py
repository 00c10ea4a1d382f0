"""Makes one copy equal to its source table, in one commit or none.

The copy is new            its rows stream in
It has no key              it is overwritten, if any row differs
It has a key               all rows are merged, and the absent ones deleted
...and a watermark         only the changes are read and merged
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guzzle_magic.errors import DataError, listing
from guzzle_magic.jobs.mirror.changes import IS_DELETED, ChangeReader, repeats_key
from guzzle_magic.jobs.mirror.table_job import VALID_FROM, VALID_TO, TableJob, source_state
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.row_diff import compare
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.type_widening import inferred_decimals
from guzzle_magic.plugins.datastores import DatabaseSnapshot, SourceTable, without_invalid_rows
from guzzle_magic.plugins.engines import Relation, count_rows, has_rows
from guzzle_magic.plugins.formats import ColumnFinder
from guzzle_magic.sql.types import find

_COLUMNS = "source_types"
"""The key in a load's state for the source's columns at the time."""


class TableLoad:
    def __init__(
        self, job: TableJob, context: RunContext, snapshot: DatabaseSnapshot, table: SourceTable, watermark: str | None
    ) -> None:
        self._job, self._context, self._engine = job, context, context.engine
        self._snapshot, self._table, self._watermark = snapshot, table, watermark
        self._source_state = source_state(job.source.endpoint, table)
        self._has_history = job.target.operation is Operation.SCD2

    def run(self) -> None:
        with Destination.open(self._context, self._job.target) as destination:
            self._destination, self._last = destination, destination.ledger.last_load()
            self._refuse_other_table()
            if not (self._watermark and self._load_changes(self._watermark)):
                self._load_all()

    def _load_all(self) -> None:
        rows = self._read()
        keys = self._keys(rows)
        # Columns are described as a watermark's next run will see them, before any value has decided a type.
        described = self._read("1 = 0") if self._watermark else rows
        self._refuse_unfit_history(rows, keys)
        if self._has_history:
            self._load(rows, described, primary_key_columns=keys)
        elif keys and (self._can_merge(keys) or self._breaks_own_key(rows)):  # A merge names the duplicates.
            self._load(rows, described, primary_key_columns=keys, operation=Operation.MERGE, delete_absent=True)
        elif self._has_same_columns(described) and self._has_same_rows(rows):
            self._context.report.rows_read = count_rows(self._engine, rows)
        else:
            self._load(rows, described)

    def _load_changes(self, watermark: str) -> bool:
        """False if all rows have to be read. A new column, say, changes them all and moves no watermark."""
        described, report = self._read("1 = 0"), self._context.report
        column, keys = ColumnFinder(described.schema)(watermark), self._keys(described)
        is_ordered = column and (column.type.is_temporal or column.type.is_integer or column.type.is_decimal)
        if not (column and is_ordered and keys and set(keys) <= set(described.names)):
            lacking = "key" if is_ordered else f"timestamp, date or number column '{watermark}'"
            report.notes.append(f"It has no {lacking}, so all its rows were read.")
            return False
        if self._destination.loads_again or not self._has_same_columns(described):
            return False
        self._refuse_unfit_history(described, keys)
        stored = self._current_rows()
        if not (all(find(stored.schema, name) for name in described.names) and self._can_merge(keys)):
            return False
        reader = ChangeReader(self._engine, self._context.datastore(self._job.source.endpoint), self._read)
        changes = reader.read(stored, keys, column.name, is_unique=not self._job.target.primary_key_columns)
        if changes is None:
            return False
        operation = Operation.SCD2 if self._has_history else Operation.MERGE
        self._load(changes, described, primary_key_columns=keys, operation=operation, delete_when=IS_DELETED)
        return True

    def _read(self, condition: str | None = None, columns: Sequence[str] = ()) -> Relation:
        properties = self._job.source.properties

        def choose(names: list[str]) -> list[str]:
            return list(columns) or properties.chosen_columns(self._context, names)

        condition = " AND ".join(f"({part})" for part in (properties.filter, condition) if part) or None
        return without_invalid_rows(self._engine, self._snapshot.read(self._engine, self._table, condition, choose))

    def _keys(self, rows: Relation) -> tuple[str, ...]:
        """A primary key serves only if none of its columns is excluded or invisible."""
        find_column = ColumnFinder(rows.schema)
        if own := self._job.target.primary_key_columns:
            return tuple(column.name if (column := find_column(name)) else name for name in own)
        return self._table.primary_key if set(self._table.primary_key) <= set(rows.names) else ()

    def _load(self, rows: Relation, described: Relation, **settings: Any) -> None:
        self._destination.section = self._job.target.model_copy(update=settings)
        source = Source(
            rows,
            described.names,
            self._job.source.properties.exclude_columns,
            "list it in exclude_columns",
            state={**self._source_state, _COLUMNS: _column_types(described)},
            inferred_columns=inferred_decimals(self._context, self._job.source.endpoint, rows),
        )
        load(self._destination, source)

    def _current_rows(self) -> Relation:
        rows = self._destination.target.rows()
        return self._engine.view(f"SELECT * FROM {rows} WHERE {VALID_TO} IS NULL") if self._has_history else rows

    def _can_merge(self, keys: Sequence[str]) -> bool:
        """Not if the copy repeats a key, as when the source was rid of its duplicates and then given one."""
        stored = self._destination.target.schema
        if self._destination.is_new or not all(find(stored, name) for name in keys):
            return False
        return not repeats_key(self._engine, self._current_rows(), keys)

    def _breaks_own_key(self, rows: Relation) -> bool:
        """Only the catalog's key is known to be there, and to be unique."""
        keys = self._keys(rows) if self._job.target.primary_key_columns else ()
        return bool(keys) and (not set(keys) <= set(rows.names) or repeats_key(self._engine, rows, keys))

    def _has_same_columns(self, rows: Relation) -> bool:
        return self._last is not None and self._last.state.get(_COLUMNS) == _column_types(rows)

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
        if loads and self._source_state.items() <= loads[-1].state.items():  # The mirror was renamed.
            return
        if loads or has_rows(self._engine, target.rows()):
            writer = f"the job '{loads[-1].job}'" if loads else "something else"
            raise DataError(
                f"The table was written by {writer}, and is not a copy of this one. Nothing was loaded.",
                where=target.name,
                cure="Give the source table a `target_table`, list it in exclude_tables, or drop this one.",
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


def _column_types(rows: Relation) -> list[str]:
    return [f"{column.name} {column.type}" for column in rows.schema]
