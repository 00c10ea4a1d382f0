"""What SQLite, PostgreSQL and Delta must each provide, and the query helpers that the store's parts share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, ClassVar, Protocol

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.errors import GuzzleError, SqlError, WriteConflict
from guzzle_magic.repository.tables import VERSIONS, tables

Row = dict[str, Any]
MOST_LISTED_VALUES = 500


class Where:
    def __init__(self, sql: str, *values: object) -> None:
        """Each `?` stands for one of the values."""
        self.sql, self.values = sql, values


def every(*conditions: Where) -> Where:
    sql = " AND ".join(f"({condition.sql})" for condition in conditions) or "true"
    return Where(sql, *(value for condition in conditions for value in condition.values))


def equal(**values: object) -> Where:
    return every(*(Where(f"{column} = ?", value) for column, value in values.items()))


def among(column: str, values: Collection[object]) -> Where:
    return Where(f"{column} IN ({', '.join('?' * len(values)) or 'NULL'})", *values)


def between(column: str, lowest: object | None, highest: object | None) -> Where:
    bounds = {">=": lowest, "<=": highest}
    return every(*(Where(f"{column} {sign} ?", bound) for sign, bound in bounds.items() if bound is not None))


def unindexed(column: str) -> str:
    """The same value, in a form that keeps SQLite, which has no statistics, from choosing the column's index."""
    return f"coalesce({column}, {column})"


def in_parts(values: Iterable[Any]) -> list[list[Any]]:
    """Lists that are short enough for any database's IN."""
    listed = list(values)
    return [listed[start : start + MOST_LISTED_VALUES] for start in range(0, len(listed), MOST_LISTED_VALUES)]


@dataclass(frozen=True)
class Put:
    """An upsert of whole rows, by the table's primary key."""

    table: str
    rows: Sequence[Row]
    are_new: bool = False
    """If so, a key that is already there raises DuplicateId, where the database can tell."""
    is_durable: bool = False
    """Whether to flush to disk, so that the rows survive a power cut. That takes milliseconds."""


class DuplicateId(WriteConflict):
    """Ids come from the clock, so two processes can draw the same one."""

    def __init__(self, where: str = "") -> None:
        super().__init__("Another process drew the same id.", where=where)


class RepositoryUnavailable(GuzzleError):
    """The repository cannot be reached or written just now."""


class RepositoryDatabase(Protocol):
    location: str
    dialect: Dialect
    poll_seconds: float
    """How often a run can afford to look for a request to stop."""
    decoders: ClassVar[Mapping[str, Callable[[Any], Any]]]
    """By column type: converts what `read` returns to Python's own type, where the driver does not."""

    def read(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        """Each `?` stands for one of the values."""

    def write(self, changes: Sequence[Put]) -> None:
        """Writes all the changes in one transaction."""

    def delete(self, table_names: Sequence[str], id_lists: Sequence[Sequence[int]]) -> None:
        """Deletes, in one transaction, each table's rows whose key starts with any of the ids."""

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        """The first two rows of a user's query, which runs read-only."""

    def literal(self, value: str) -> str: ...

    def identifier(self, name: str) -> str: ...

    def json_field(self, column: str, key: str) -> str:
        """SQL for the text under one key of a JSON object."""

    def stored_version(self) -> int:
        """Zero where there is no repository yet."""

    def upgrade(self, stored_version: int) -> None: ...


class Locks(Protocol):
    def hold(self, name: str, while_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Excludes other threads and processes. `while_waiting` is called often, and raises to give up."""

    def is_held(self, name: str) -> bool: ...

    def confirm(self) -> None:
        """Raises if this process has lost a lock that it is relying on."""

    def forget(self, name: str) -> None:
        """Deletes what is left of a lock that nobody will take again."""


class StorePart:
    """The base of each group of queries, such as those about runs or loads."""

    def __init__(self, database: RepositoryDatabase, locks: Locks) -> None:
        self._database, self._locks = database, locks

    def _rows(self, table: str, *conditions: Where, order: str = "", limit: int | None = None) -> list[Row]:
        where = every(*conditions)
        ending = (f" ORDER BY {order}" if order else "") + ("" if limit is None else f" LIMIT {limit:d}")
        rows = self._database.read(f"SELECT * FROM {table} WHERE {where.sql}{ending}", where.values)
        for column, type_ in tables()[table].types.items():
            if decode := self._database.decoders.get(type_):
                for row in rows:
                    row[column] = None if row[column] is None else decode(row[column])
        return rows

    def _write(self, *changes: Put) -> None:
        self._locks.confirm()
        if filled := [change for change in changes if change.rows]:
            self._database.write(filled)

    @contextmanager
    def _holding_if_free(self, name: str) -> Iterator[bool]:
        """Yields whether the lock was taken."""

        def give_up() -> None:
            raise _Busy

        with ExitStack() as held:
            try:
                held.enter_context(self._locks.hold(name, give_up))
                is_taken = True
            except _Busy:
                is_taken = False
            yield is_taken


class _Busy(Exception):
    pass


def unusable(location: str, reason: object) -> RepositoryUnavailable:
    return RepositoryUnavailable(
        f"The repository cannot be used: {str(reason).strip().splitlines()[0].rstrip('.')}.",
        where=location,
        cure="Check that it is reachable, writable and has free space, then run again.",
    )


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

    def delete(self, table_names: Sequence[str], id_lists: Sequence[Sequence[int]]) -> None:
        with self._transaction() as cursor:
            for name, ids in product(table_names, id_lists):
                where = among(tables()[name].key[0], ids)
                cursor.execute(f"DELETE FROM {name} WHERE {where.sql}".replace("?", self._placeholder), where.values)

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
