"""One run's connection to the process's DuckDB database."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from guzzle_magic.debug import timed
from guzzle_magic.engines.embedded.database import ERROR_MARK, MEMORY_LIMIT, database_lock, new_cursor
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import REFUSAL
from guzzle_magic.errors import GuzzleError, SqlError, Stopped, UncertainSqlError, UnsupportedSql
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.arrow import ArrowStream
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string

_LONGEST_SQL_PLANNED_TWICE = 2000
_numbers = count()
_ABOUT_VALUES = (duckdb.InvalidInputException, duckdb.DataError, duckdb.ConstraintException)
_INTEGERS = {"8": "tinyint", "16": "smallint", "32": "int", "64": "bigint", "128": "decimal(38)"}
_LIKELY_MISTAKES = {
    "GROUP BY clause or": "A selected column is neither in GROUP BY nor inside an aggregate function.",
    "cannot contain (aggregate|window)|cannot be nested": "An aggregate or window function stands where none can.",
}


class Connection:
    def __init__(self, timezone: str) -> None:
        self.timezone = timezone
        self._cursor = new_cursor()
        self._cursor.execute(f"SET TimeZone = {string(timezone)}; SET enable_progress_bar = false")
        self._cancelled = False
        self._failure: BaseException | None = None
        self._functions: list[str] = []

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._explaining(), timed("DuckDB", sql):
            return self._cursor.execute(sql).fetchall()

    def arrow(self, sql: str) -> pa.Table:
        with self._explaining(), timed("DuckDB", sql):
            # A SELECT is parsed and bound twice. A CALL is not, but its rows are copied once more.
            statement = f"CALL query({string(sql)})" if len(sql) > _LONGEST_SQL_PLANNED_TWICE else sql
            return self._cursor.sql(statement).to_arrow_table()

    @contextmanager
    def reader(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        with self._explaining(), timed("DuckDB", sql):
            yield self._cursor.sql(sql).to_arrow_reader(122_880)

    def store(self, query: Query) -> Query:
        """Runs the query into a temporary table, which spills to disk if it must."""
        name = f"staged_{next(_numbers)}"
        self.rows(f"CREATE TEMPORARY TABLE {name} AS {positional(query)}")
        return Query(f"SELECT * FROM {name}", query.schema)

    def stream(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> str:
        """Registers Arrow batches as a table, and returns its name."""

        def guarded() -> Iterator[pa.RecordBatch]:
            with self._keeping_failure():
                for batch in batches():
                    self.raise_if_cancelled()
                    yield batch

        name = f"stream_{next(_numbers)}"
        with self._explaining():
            self._cursor.register(name, ArrowStream(schema, guarded))
        return name

    def sink(self, take: Callable[[pa.ChunkedArray], None], takes: str) -> str:
        """Registers a SQL function that passes its argument to `take` and gives NULL. Returns its name."""

        def call(values: pa.ChunkedArray) -> pa.Array:
            with self._keeping_failure():
                take(values)
            return pa.nulls(len(values), pa.bool_())

        name = f"sink_{next(_numbers)}"
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special", "side_effects": True}
        with database_lock:
            self._cursor.create_function(name, call, [self._cursor.sqltype(takes)], "BOOLEAN", **options)
        self._functions.append(name)
        return name

    def cancel(self) -> None:
        self._cancelled = True
        self._cursor.interrupt()

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise Stopped("The run was stopped.")

    def close(self) -> None:
        with database_lock:
            for name in self._functions:
                self._cursor.remove_function(name)
        self._cursor.close()

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        # DuckDB passes on only the text of an exception that Python code raised for it.
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error
            raise

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        self.raise_if_cancelled()
        try:
            yield
        except duckdb.Error as error:
            self.raise_if_cancelled()
            failure, self._failure = self._failure, None
            raise failure or _in_users_terms(error) from error


class DuckDbEngine(Engine, Protocol):
    """The embedded engine, as its tables and statements use it."""

    connection: Connection

    def relation(self, query: Query) -> Relation: ...

    def query_of(self, rows: Relation) -> Query: ...


def _in_users_terms(error: duckdb.Error) -> GuzzleError:
    message = re.sub(r"^[\w ]+ Error: ", "", str(error).split("\n")[0])
    if ERROR_MARK in message:
        return _about_a_value(re.sub(r"' to BOOL.*", "", message.partition(ERROR_MARK)[2]))
    if isinstance(error, duckdb.OutOfMemoryException):
        cure = f"Raise {MEMORY_LIMIT}, free space in the temporary folder, or run the job on Spark."
        return GuzzleError(f"Out of memory: {message.rstrip('.')}.", cure=cure)
    if isinstance(error, duckdb.IOException | duckdb.PermissionException):
        return GuzzleError(f"{message.rstrip('.')}.", cure="Check the free space and the permissions there.")
    if isinstance(error, _ABOUT_VALUES):
        message = re.sub(r" when casting from source column.*", "", message)
        if re.match(r"Overflow in|Could not cast value|(?:Date|Type|Casting value) .*out of range", message):
            # DuckDB may work such a value out before the condition that guards it, where Spark would skip the row.
            message = re.sub(r"\bINT(8|16|32|64|128)\b", lambda bits: _INTEGERS[bits[1]], message)
            return UncertainSqlError(f"{message.rstrip('!.')}.")
        return _about_a_value(message)
    # The rest is about the translation, which the user has never seen.
    likely = (ours for theirs, ours in _LIKELY_MISTAKES.items() if re.search(theirs, message))
    return UncertainSqlError(next(likely, "The embedded engine found no way to run this SQL."))


def _about_a_value(message: str) -> SqlError:
    return UncertainSqlError(message) if message.startswith(REFUSAL) else SqlError(message)


def as_table(query: Query, alias: str = "q") -> str:
    """For a FROM clause, with its columns named c0, c1 and so on."""
    return f"({query.sql}) AS {alias}({', '.join(f'c{n}' for n in range(len(query.schema)))})"


def positional(query: Query) -> str:
    return f"SELECT * FROM {as_table(query)}"


def named(query: Query) -> str:
    """The query with its columns under their own names."""
    if odd := next((c for c in query.schema if c.type.holds("interval", "variant")), None):
        raise UnsupportedSql(f"storing a column of type {odd.type}")
    columns = (f"CAST(c{n} AS {duckdb_type(c.type)}) AS {identifier(c.name)}" for n, c in enumerate(query.schema))
    return f"SELECT {', '.join(columns)} FROM {as_table(query)}"
