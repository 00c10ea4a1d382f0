"""Reads many tables of one database in one run, over a few connections that stay open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from xxhash import xxh3_128

from guzzle_connectors.datastores.database.catalog import DatabaseCatalog
from guzzle_connectors.datastores.database.query_reader import as_relation, connect_to_read
from guzzle_connectors.datastores.database.rows import Choose, Columns, ResultSet
from guzzle_connectors.datastores.database.server import DatabaseServer
from guzzle_connectors.datastores.database.vendors.base import ROW_KEY
from guzzle_magic.plugins.datastores import SourceTable
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.parsing import TableName

Connection = TypeVar("Connection")
Wanted = Callable[[SourceTable], bool]


class ConnectionPool(Generic[Connection]):
    """Opens connections as threads need them. One that meets an error is closed, since rows may be on their way."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._connect = connect
        self._idle: SimpleQueue[tuple[ExitStack, Connection]] = SimpleQueue()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        try:
            closing, connection = self._idle.get_nowait()
        except Empty:
            closing = ExitStack()
            connection = closing.enter_context(self._connect())
        with closing:
            yield connection
            self._idle.put((closing.pop_all(), connection))

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get()[0].close()


class TableByTable(ExitStack):
    """For a database that cannot share a snapshot among connections. Each read sees its table as it then is."""

    def __init__(self, engine: Engine, server: DatabaseServer, wanted: Wanted) -> None:
        super().__init__()
        self._vendor, self._server = server.vendor, server
        self._pool = ConnectionPool(lambda: connect_to_read(engine, server))
        self.callback(self._pool.close)
        with self._pool.connection() as connection:
            catalog = DatabaseCatalog(connection, server.vendor)
            self.tables = with_primary_keys(catalog, list(filter(wanted, source_tables(catalog, server))))

    def read(self, engine: Engine, table: SourceTable, condition: str | None, choose: Choose) -> tuple[Relation, str]:
        name = TableName(table.parts)
        with self._pool.connection() as connection:
            sql = select_all(self._vendor.table_sql(name), condition)
            rows = self._vendor.select(connection, sql, name, without_row_key(choose))
            read = with_checksum(engine, self._server, rows)
            connection.connection.rollback()  # Gives up the table's lock.
            return read


def source_tables(catalog: DatabaseCatalog, server: DatabaseServer) -> Iterator[SourceTable]:
    for name in catalog.tables(with_views=False):
        *qualifiers, own = name.parts
        is_in_other_database = bool(qualifiers) and server.vendor.schemas_are_databases
        yield SourceTable(
            next(iter(qualifiers), catalog.default_schema or ""), own, not qualifiers, is_in_other_database
        )


def with_primary_keys(catalog: DatabaseCatalog, tables: Sequence[SourceTable]) -> list[SourceTable]:
    keys = catalog.primary_keys([TableName(table.parts) for table in tables])
    return [replace(table, primary_key=keys.get(table.parts, ())) for table in tables]


def with_checksum(engine: Engine, server: DatabaseServer, rows: ResultSet) -> tuple[Relation, str]:
    checksum = xxh3_128()

    def add(columns: Columns) -> Columns:
        for column in columns:
            buffers = [buffer or b"" for buffer in column.buffers()]
            checksum.update(f"{column.type} {column.offset} {len(column)} {[*map(len, buffers)]}".encode())
            for buffer in buffers:
                checksum.update(buffer)
        return columns

    return as_relation(engine, server, replace(rows, chunks=map(add, rows.chunks))), checksum.hexdigest()


def select_all(table: str, condition: str | None) -> str:
    return f"SELECT * FROM {table}" + (f" WHERE {condition}" if condition else "")


def without_row_key(choose: Choose) -> Choose:
    return lambda names: choose([name for name in names if name != ROW_KEY])
