"""Looks at tables through an engine, to tell whether two versions hold the same rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import cast

from guzzle_magic.errors import DataError, GuzzleError, SqlError, Stopped, UnsupportedSql
from guzzle_magic.loading.context import RunContext
from guzzle_magic.orchestration.build.definitions import Resource
from guzzle_magic.orchestration.build.records import Observation, is_local, location_of, observe_log, observe_quickly
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.engines import Relation, fetch, has_rows
from guzzle_magic.plugins.targets import FindsAddedRows, TableLocation, Target, is_view
from guzzle_magic.sql.quoting import literal, name_parts, quote, table_text
from guzzle_magic.sql.types import Column


class TableReader:
    """One table, where a reader would find it. `names` are the columns that count, or None for all."""

    def __init__(self, context: RunContext, resource: Resource, names: Collection[str] | None = None) -> None:
        self._engine, self._resource, self._names = context.engine, resource, names
        self._datastore = context.datastore(resource.endpoint)

    def observe(self) -> Observation | None:
        if found := observe_quickly(self._datastore, self._resource):
            return found
        state = target.state if (target := self._open()[1]) else None
        return Observation(state.id, state.version) if state else None

    def pin(self, seen: Observation) -> None:
        """From now on, the engine's queries read this version."""
        location = location_of(self._datastore, self._resource.name)
        if location and location.deferred:
            location = self._open()[0]
        if location:
            self._engine.pinned_versions[location.key] = seen.version

    def is_view(self) -> bool:
        target = self._open()[1]
        return target is not None and is_view(column.name for column in target.schema)

    def column_names(self) -> list[str]:
        return [column.name for column in target.schema] if (target := self._open()[1]) else []

    def at(self, version: int) -> Observation | None:
        location, target = self._open()
        if location and is_local(location):
            return observe_log(location, version)
        return Observation(target.state.id, version) if target and target.state else None

    def at_time(self, moment: datetime) -> Observation | None:
        """The version that a run would have read then."""
        with suppress(SqlError, DataError):
            statement = f"DESCRIBE HISTORY {self._sql_name}"
            history = self._datastore.require(DeltaCatalog).execute(self._engine, statement)
            condition = f"`timestamp` <= {literal(moment.replace(tzinfo=UTC))}"
            ((version,),) = fetch(self._engine, f"SELECT max(version) FROM {history} WHERE {condition}")
            return None if version is None else self.at(version)
        return None

    def with_checksum(self, now: Observation) -> Observation:
        if now.checksum or self._resource.kind == "files":
            return now
        rows = self._rows(now)
        columns = self._columns(rows)
        return replace(now, columns=_described(columns), checksum=self._checksum(rows, columns))

    def added_rows(self, old: Observation, now: Observation) -> Relation | None:
        """None unless the log shows that the table has only gained rows."""
        target = self._open()[1]
        is_known = isinstance(target, FindsAddedRows) and old.is_at(self.at(old.version))
        return cast(FindsAddedRows, target).added_rows(old.version, now.version) if is_known else None

    def has_same_rows_by_log(self, old: Observation, now: Observation) -> bool | None:
        """None if the rows have to be compared. After appends and compaction, they need not."""
        if old.is_at(now):
            return True
        return None if (added := self.added_rows(old, now)) is None else not has_rows(self._engine, added)

    def has_same_rows(self, old: Observation, now: Observation) -> bool | None:
        """None if the old version is gone and left no checksum to compare with."""
        is_same = self.has_same_rows_by_log(old, now)
        return self.has_same_rows_by_checksum(old, now) if is_same is None else is_same

    def has_same_rows_by_checksum(
        self, old: Observation, now: Observation, *, on_shared_columns: bool = False
    ) -> bool | None:
        """`on_shared_columns` overlooks a column that has come or gone, or has another type."""
        now = self.with_checksum(now)
        if old.checksum.startswith(self._engine.name) and list(old.columns) == list(now.columns):
            return old.checksum == now.checksum
        if old.checksum and list(old.columns) != list(now.columns) and not on_shared_columns:
            return False
        current = self._rows(now)
        if old.checksum.startswith(self._engine.name) and set(old.columns) <= set(now.columns):
            by_description = dict(zip(_described(current.schema), current.schema, strict=True))
            return old.checksum == self._checksum(current, [by_description[one] for one in old.columns])
        if not old.is_at(self.at(old.version)):
            return None
        try:
            earlier = self._rows(old)
            if _described(self._columns(earlier)) == list(now.columns):
                return self._checksum(earlier, self._columns(earlier)) == now.checksum
            names = {name.lower() for name in earlier.names}
            shared = [column for column in self._columns(current) if column.name.lower() in names]
            return on_shared_columns and self._checksum(earlier, shared) == self._checksum(current, shared)
        except (UnsupportedSql, Stopped):
            raise
        except GuzzleError:  # As after a VACUUM.
            return None

    @property
    def _sql_name(self) -> str:
        return table_text(name_parts(self._resource.name))

    def _open(self) -> tuple[TableLocation | None, Target | None]:
        location = location_of(self._datastore, self._resource.name) if self._resource.kind == "table" else None
        with suppress(SqlError, DataError):  # Such as a view in Spark's catalog, or a table that is not Delta.
            while location:
                if (target := self._engine.delta_table(location)).state or not location.deferred:
                    return location, target
                catalog, parts = location.deferred()
                location = catalog.locate(parts)
        return None, None

    def _rows(self, seen: Observation) -> Relation:
        query = f"SELECT * FROM {self._sql_name} VERSION AS OF {seen.version}"
        return self._datastore.require(DeltaCatalog).query(self._engine, query)

    def _columns(self, rows: Relation) -> list[Column]:
        return [column for column in rows.schema if self._names is None or column.name.lower() in self._names]

    def _checksum(self, rows: Relation, columns: Sequence[Column]) -> str:
        # The constant lets a job that reads no column, as with count(*), notice another number of rows.
        values = ["1 AS _guzzle_row", *(f"CAST({quote(c.name)} AS {c.type}) AS {quote(c.name)}" for c in columns)]
        chosen = self._engine.view(f"SELECT {', '.join(values)} FROM {rows}")
        return f"{self._engine.name} {self._engine.checksum(chosen)}"


def _described(columns: Sequence[Column]) -> list[str]:
    return [f"{column.name} {column.type}" for column in columns]
