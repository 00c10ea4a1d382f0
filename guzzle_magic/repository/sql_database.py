"""The reads and writes that the SQLite and PostgreSQL repositories share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.errors import SqlError
from guzzle_magic.repository.backend import Put, Row
from guzzle_magic.repository.tables import VERSIONS, tables


class SqlDatabase(ABC):
    dialect: Dialect = "standard"
    poll_seconds = 0.3
    _placeholder: str
    _table_named: str
    """A query that finds a table by its name, if it is there."""

    def read(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        with self._transaction() as cursor:
            rows = cursor.execute(query.replace("?", self._placeholder), self._bound(values)).fetchall()
            names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def write(self, changes: Sequence[Put]) -> None:
        with self._transaction(is_durable=any(change.is_durable for change in changes)) as cursor:
            for change in changes:
                rows = [self._bound(tables()[change.table].stored(row)) for row in change.rows]
                cursor.executemany(_insert(change.table, change.are_new, self._placeholder), rows)

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        with self._transaction(is_read_only=True) as cursor:
            try:
                return list(cursor.execute(query).fetchall())
            except cursor.connection.Error as error:
                raise SqlError(f"{str(error).splitlines()[0].rstrip('.')}.") from error

    def literal(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def stored_version(self) -> int:
        if not self.read(self._table_named, [VERSIONS]):
            return 0
        return self.read(f"SELECT max(version) AS version FROM {VERSIONS}")[0]["version"] or 0

    @abstractmethod
    def _transaction(self, *, is_durable: bool = False, is_read_only: bool = False) -> AbstractContextManager[Any]:
        """Gives a DB-API cursor, and turns the driver's errors into ours."""

    def _bound(self, values: Sequence[object]) -> Sequence[object]:
        return values


@cache
def _insert(name: str, is_new: bool, placeholder: str) -> str:
    table = tables()[name]
    columns = ", ".join(f'"{column}"' for column in table.types)
    insert = f"INSERT INTO {name} ({columns}) VALUES ({', '.join([placeholder] * len(table.types))})"
    updates = ", ".join(f'"{column}" = excluded."{column}"' for column in table.types if column not in table.key)
    return insert if is_new else f"{insert} ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {updates}"
