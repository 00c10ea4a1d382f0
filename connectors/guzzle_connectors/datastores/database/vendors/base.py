"""A database of which we know only what SQLAlchemy does. The others override what they do differently."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from guzzle_connectors.datastores.database.column_types import SECONDS, database_type_of, spark_type_of, with_seconds
from guzzle_connectors.datastores.database.rows import BATCH_ROWS, Choose, Columns, ResultSet, chunks_of, from_tuples
from guzzle_magic.errors import SqlError
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import VOID, Column, Schema, Type

CONNECT_SECONDS = 30
ROW_KEY = "_guzzle_row"
"""The primary key that we give a new table, where the database has no address for a row. No job sees it."""


class Vendor:
    system_schemas: ClassVar[frozenset[str]] = frozenset({"information_schema"})
    schemas_are_databases: ClassVar[bool] = False
    """Whether the other schemas belong to other applications on the same server."""
    reader_version: ClassVar[int] = 0
    """See Datastore.reader_version."""
    has_transactional_ddl: ClassVar[bool] = False
    creates_instants: ClassVar[bool] = False
    """Whether the column that we create for a timestamp has a zone."""
    takes_zoned_values: ClassVar[bool] = False
    """Otherwise an instant is sent as its time in UTC, over a session in UTC."""
    compares_dates: ClassVar[bool] = True
    most_name_bytes: ClassVar[int] = 2**16
    """Set where the database would cut a longer name, and not refuse it."""
    most_listed: ClassVar[int] = 1000
    """The values of one IN list."""
    row_key_definition: ClassVar[str] = ""
    """Of ROW_KEY, where the database needs one."""
    cascades_query: ClassVar[str] = ""
    """Gives the schema, table and columns of each foreign key that passes on the deletes of :schema.:name."""

    def __init__(self, dialect: sa.Dialect) -> None:
        self.dialect = dialect

    # Sessions

    @classmethod
    def connect_options(cls, url: sa.URL) -> dict[str, object]:
        return {}

    def is_missing(self, url: sa.URL) -> bool:
        """Whether connecting would create the database, which only a write should do."""
        return False

    def set_timezone(self, connection: sa.Connection, timezone: str) -> None:
        """Does nothing where a session has no zone."""

    def user_schemas(self, connection: sa.Connection) -> list[str]:
        return [name for name in sa.inspect(connection).get_schema_names() if name.lower() not in self.system_schemas]

    # Names and values in SQL

    def identifier(self, name: str) -> sa.quoted_name:
        """Always quoted, since no list of keywords is complete."""
        return sa.quoted_name(str(self.dialect.denormalize_name(name) if self._folds_up else name), True)

    def quoted(self, name: str) -> str:
        return self._as_written(self.dialect.identifier_preparer.quote_identifier(self.identifier(name)))

    def table_sql(self, name: TableName) -> str:
        return ".".join(map(self.quoted, name.parts))

    def table(self, name: TableName, columns: Iterable[sa.Column[Any]]) -> sa.Table:
        """For SQLAlchemy to write statements about. It quotes the two parts of another database's schema itself."""
        *qualifiers, own = name.parts
        schema = self.identifier(qualifiers[0]) if len(qualifiers) == 1 else ".".join(qualifiers) or None
        return sa.Table(self.identifier(own), sa.MetaData(), *columns, schema=schema)

    def literal(self, value: object) -> str:
        """A number, text, date or timestamp."""
        if isinstance(value, date | str):
            compiled = sa.literal(value).compile(dialect=self.dialect, compile_kwargs={"literal_binds": True})
            return self._as_written(str(compiled))
        return str(value)

    def time_text(self, value: datetime, timezone: str) -> str:
        """As a session in this zone reads it from a string."""
        return str(value)

    def at_least(self, column: str, value: object) -> str:
        """A condition that holds for every row whose column has reached the value, and perhaps for others."""
        return f"{self.quoted(column)} >= {self.literal(value)}"

    def as_listed_text(self, column: sa.Column[Any]) -> str | None:
        """The column in a form that an IN list of strings can be compared with, if it has one."""
        return self.quoted(column.name) if isinstance(column.type, sa.TEXT | sa.VARCHAR) else None

    # Types

    def reflected_name(self, name: str) -> str:
        """Corrects a column's name as SQLAlchemy gives it."""
        return name

    def spark_type(self, declared: Any) -> Type:
        return spark_type_of(declared)

    def as_stored(self, column: sa.Column[Any]) -> str:
        """See Column.as_stored."""
        digits = getattr(column.type, "precision", None)
        is_rounded = isinstance(column.type, sa.DateTime) and digits in range(6)
        return with_seconds(f"round({SECONDS}, {digits})") if is_rounded else ""

    def column(self, stored: sa.Column[Any]) -> Column:
        return Column(stored.name, self.spark_type(stored.type), as_stored=self.as_stored(stored))

    def database_type(self, type_: Type) -> Any:
        """For a new column."""
        return database_type_of(type_)

    # Reading

    def select(self, connection: sa.Connection, sql: str, table: TableName | None, choose: Choose) -> ResultSet:
        """`table` is given where the query reads just that table."""
        declared = self.declared_types(connection, sql, table)
        result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True, "stream_results": True})
        schema = tuple(Column(name, declared.get(name, VOID)) for name in result.keys())  # noqa: SIM118
        return from_tuples(schema, result.partitions(BATCH_ROWS), choose)

    def declared_types(self, connection: sa.Connection, sql: str, table: TableName | None) -> dict[str, Type]:
        if table is None:
            return {}
        columns = sa.inspect(connection).get_columns(table.parts[-1], ".".join(table.parts[:-1]) or None)
        return {column["name"]: self.spark_type(column["type"]) for column in columns}

    def script_cursor(self, connection: sa.Connection, script: str) -> Any:
        """The driver's own cursor, on which each statement commits."""
        return connection.execution_options(isolation_level="AUTOCOMMIT").connection.cursor()

    def statements(self, script: str) -> Sequence[str]:
        """The pieces in which the driver takes a script."""
        return [script]

    def results(self, cursor: Any) -> Iterator[ResultSet]:
        """Those of an executed statement that have columns. Each is to be read before the next is asked for."""
        has_more = True
        while has_more:
            if cursor.description:
                yield self.result(cursor)
            has_more = self.next_result(cursor)

    def first_result(self, cursor: Any, choose: Choose) -> ResultSet:
        """For a query of several statements. An error in a later one is raised after the last row."""
        while not cursor.description:
            if not self.next_result(cursor):
                raise SqlError("The query gives no columns.")
        rows = self.result(cursor, choose)

        def to_the_end() -> Iterator[Columns]:
            yield from rows.chunks
            while self.next_result(cursor):
                pass

        return replace(rows, chunks=to_the_end())

    def result(self, cursor: Any, choose: Choose = list) -> ResultSet:
        return from_tuples(self.described(cursor), chunks_of(cursor), choose)

    def described(self, cursor: Any) -> Schema:
        return tuple(Column(column[0], VOID) for column in cursor.description)

    def next_result(self, cursor: Any) -> bool:
        return False

    # Writing

    def begin(self, connection: sa.Connection) -> None:
        """Runs first in a transaction that writes."""

    def creation_id(self, connection: sa.Connection, table: TableName) -> str:
        """Changes when someone else drops the table and creates it again, if the database tells."""
        return ""

    def refuse_unsafe(self, table: sa.Table) -> None:
        """Raises if a failed load could leave rows in the table."""

    def create_ledger(self, connection: sa.Connection, ledger: sa.Table) -> None:
        ledger.create(connection)

    def lock(self, connection: sa.Connection, table: TableName) -> None:
        """Keeps other writers out until the commit, if the database can."""

    def row_identity(self, table: sa.Table) -> Sequence[str]:
        """SQL for the values that identify a row until the commit."""
        unique = [list(index.columns) for index in table.indexes if index.unique]
        keys = (key for key in unique if not any(column.nullable for column in key))
        return [self.quoted(column.name) for column in table.primary_key or next(keys, [])]

    def create(self, connection: sa.Connection, table: sa.Table, keys: Sequence[str]) -> None:
        """`keys` are the columns by which its rows will be looked up."""
        table.create(connection)

    def dependent_rows(self, connection: sa.Connection, table: TableName) -> dict[str, int]:
        """For each table that follows this one's deletes by a foreign key, a number that changes when it does."""
        if not self.cascades_query:
            return {}
        schema = table.parts[-2] if len(table.parts) > 1 else self.dialect.default_schema_name or ""
        place = {"schema": str(self.identifier(schema)), "name": str(self.identifier(table.parts[-1]))}
        terms: dict[TableName, list[str]] = {}
        for *child, column in connection.execute(sa.text(self.cascades_query), place).all():
            if child != list(place.values()):
                terms.setdefault(TableName(tuple(child)), []).append(f"count({self.quoted(column)})")
        queries = {child: f"SELECT {' + '.join(terms[child])} FROM {self.table_sql(child)}" for child in terms}
        return {
            child.parts[-1] if child.parts[0] == place["schema"] else str(child): run(connection, query).scalar_one()
            for child, query in queries.items()
        }

    def sent(self, value: str, type_: Type) -> str:
        """Spark SQL for a value in the form that the driver takes."""
        return f"to_json({value})" if type_.is_nested else value

    def unstorable(self, values: pa.Array) -> str | None:
        """Names what the database cannot hold among the values, where its own error would not name the column."""
        is_lost = pa.types.is_floating(values.type) and pc.any(pc.invert(pc.is_finite(values))).as_py()
        return "NaN or infinity" if is_lost else None

    def bound_type(self, values: pa.DataType) -> Any:
        """By default none, so that values reach the driver as they are."""
        return sa.types.NullType()

    def bulk_insert(self, connection: sa.Connection, table: TableName, batch: pa.RecordBatch) -> bool:
        """False if there is no faster way than a statement with parameters."""
        return False

    def bulk_change(
        self, connection: sa.Connection, table: TableName, names: Mapping[str, str], keys: int, batch: pa.RecordBatch
    ) -> int | None:
        """Updates rows in one statement and counts them, or gives None if there is no such way.

        `names` has the table's column for each of the batch's. The first `keys` of them identify a row. With no
        others, the rows are deleted.
        """
        return None

    @property
    def _folds_up(self) -> bool:
        """SQLAlchemy shows such a database's usual names in lower case."""
        return bool(self.dialect.requires_name_normalize)

    def _as_written(self, sql: str) -> str:
        """SQLAlchemy doubles `%` for the drivers that mark parameters with it."""
        return sql.replace("%%", "%") if self.dialect.identifier_preparer._double_percents else sql


def run(connection: sa.Connection, sql: str) -> sa.CursorResult[Any]:
    """Sends SQL as it is written: no `%` or `:` in it marks a parameter."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def address_of(url: sa.URL) -> str:
    place = "".join([url.host or "", f":{url.port}" if url.port else "", "/" * bool(url.host), url.database or ""])
    return place if url.get_backend_name() == "sqlite" else f"{url.get_backend_name()}://{place}"


def first_line(error: BaseException) -> str:
    cause = getattr(error, "orig", None) or error
    has_code = len(cause.args) == 2 and isinstance(cause.args[1], str)
    return f"{str(cause.args[1] if has_code else cause).strip().partition(chr(10))[0].rstrip('.')}."
