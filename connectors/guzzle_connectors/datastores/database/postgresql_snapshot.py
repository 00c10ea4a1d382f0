"""Reads PostgreSQL's tables as they all were at one moment.

One transaction exports its snapshot, and the connections that read import it. A snapshot does not hide TRUNCATE, nor
an ALTER TABLE that rewrites the rows: the table would look empty. So that transaction first locks the tables against
both, as pg_dump does. Reads and writes of rows go on.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy.exc import DBAPIError

from guzzle_connectors.datastores.database.catalog import DatabaseCatalog
from guzzle_connectors.datastores.database.rows import Choose, ResultSet
from guzzle_connectors.datastores.database.server import DatabaseServer
from guzzle_connectors.datastores.database.snapshot import (
    ConnectionPool,
    Wanted,
    select_all,
    source_tables,
    with_checksum,
    with_primary_keys,
    without_row_key,
)
from guzzle_connectors.datastores.database.vendors.base import first_line, run
from guzzle_connectors.datastores.database.vendors.postgresql_copy import Copy, Extract, adbc_cursor, login_of
from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.datastores import SourceTable
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.parsing import TableName

_ATTEMPTS = 3
_BATCH_BYTES = 4 * 2**20
"""A quarter of the driver's default, since each table that is being copied has several batches in memory."""
_DROPPED_OR_DEADLOCKED = ("42P01", "3F000", "40P01")
_ISOLATION = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_STAY_OPEN = "SET LOCAL idle_in_transaction_session_timeout = 0"
_TABLES = """
    SELECT nspname, relname, relkind = 'p',
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND NOT relispartition"""


class SharedSnapshot(ExitStack):
    def __init__(self, engine: Engine, server: DatabaseServer, wanted: Wanted) -> None:
        super().__init__()
        self._server, self._vendor = server, server.vendor
        self._describing = threading.Lock()
        with ExitStack() as opened:
            self._exporter = exporter = opened.enter_context(server.connection(engine.timezone))
            locked = self._lock_tables(wanted)
            self._snapshot = run(exporter, "SELECT pg_export_snapshot()").scalar_one()
            self._zone = run(exporter, "SHOW TimeZone").scalar_one()
            self.tables = with_primary_keys(DatabaseCatalog(exporter, server.vendor), locked)
            self._login, self._pool = login_of(exporter), ConnectionPool(self._importer)
            opened.callback(self._pool.close)
            self.push(opened.pop_all())

    def read(self, engine: Engine, table: SourceTable, condition: str | None, choose: Choose) -> tuple[Relation, str]:
        # A parent's partitions are its rows. A table that inherits from it is a table of its own.
        only = "" if (table.schema, table.name) in self._partitioned else "ONLY "
        name = only + self._sql_name(table)
        copy = self._described(select_all(name, condition), without_row_key(choose))
        with self._pool.connection() as cursor:
            # A change of the table that waits for the exporter would keep this read waiting, and so both for ever.
            cursor.execute(f"LOCK TABLE {name} IN ACCESS SHARE MODE NOWAIT")
            rows = ResultSet(copy.schema, (batch.columns for batch in copy.batches(cursor)), copy.unbounded_numbers)
            return with_checksum(engine, self._server, rows)

    def _lock_tables(self, wanted: Wanted, attempts: int = _ATTEMPTS) -> list[SourceTable]:
        """Begins the exporting transaction. Its snapshot is taken by its first query, and so after the locks."""
        exporter = self._exporter
        found: list[Any] = list(run(exporter, _TABLES))
        is_readable = {(schema, name): may_read for schema, name, _, may_read in found}
        self._partitioned = {(schema, name) for schema, name, is_partitioned, _ in found if is_partitioned}
        listed = source_tables(DatabaseCatalog(exporter, self._vendor), self._server)
        tables = [table for table in listed if (table.schema, table.name) in is_readable and wanted(table)]
        exporter.rollback()
        run(exporter, f"{_ISOLATION}; {_STAY_OPEN}")
        try:
            # A table that may not be read is left to fail on its own.
            if names := [self._sql_name(table) for table in tables if is_readable[table.schema, table.name]]:
                run(exporter, f"LOCK TABLE {', '.join(names)} IN ACCESS SHARE MODE")
        except DBAPIError as error:
            if attempts == 1 or getattr(error.orig, "sqlstate", None) not in _DROPPED_OR_DEADLOCKED:
                raise
            exporter.rollback()
            return self._lock_tables(wanted, attempts - 1)
        return tables

    def _described(self, sql: str, choose: Choose) -> Copy:
        driver: Any = self._exporter.connection.driver_connection
        try:
            with self._describing, driver.transaction():  # A savepoint, so that an error does not end the snapshot.
                return Extract(self._exporter, self._vendor, sql, choose).whole
        except self._vendor.dialect.loaded_dbapi.Error as error:
            raise SqlError(first_line(error), where=self._server.address) from error

    @contextmanager
    def _importer(self) -> Iterator[Any]:
        zone, snapshot = map(self._vendor.literal, (self._zone, self._snapshot))
        setup = [f"SET TIME ZONE {zone}", "BEGIN", _ISOLATION, f"SET TRANSACTION SNAPSHOT {snapshot}", _STAY_OPEN]
        with adbc_cursor(self._server.address, self._login, setup) as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            yield cursor

    def _sql_name(self, table: SourceTable) -> str:
        return self._vendor.table_sql(TableName((table.schema, table.name)))
