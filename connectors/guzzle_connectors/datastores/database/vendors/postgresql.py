"""PostgreSQL. With psycopg, rows move both ways by COPY."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from guzzle_connectors.datastores.database.column_types import STANDARD_UUID
from guzzle_connectors.datastores.database.rows import Choose, ResultSet
from guzzle_connectors.datastores.database.vendors.base import CONNECT_SECONDS, Vendor, run
from guzzle_connectors.datastores.database.vendors.postgresql_copy import Extract
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import Type

_LEDGER_LOCK = 0x6775_7A7A


class PostgreSql(Vendor):
    has_transactional_ddl = creates_instants = takes_zoned_values = True
    most_name_bytes = 63
    most_listed = 50_000

    @classmethod
    def connect_options(cls, url: sa.URL) -> dict[str, object]:
        timeout = {"connect_timeout": url.query.get("connect_timeout", CONNECT_SECONDS)}
        return dict(timeout) if url.drivername.endswith("+psycopg") else {}

    def set_timezone(self, connection: sa.Connection, timezone: str) -> None:
        run(connection, f"SET TIME ZONE {self.literal(timezone)}")

    def as_listed_text(self, column: sa.Column[Any]) -> str | None:
        return super().as_listed_text(column) or f"{self.quoted(column.name)}::text"

    def spark_type(self, declared: Any) -> Type:
        if isinstance(declared, sa.Integer) and not isinstance(declared, sa.BigInteger):
            return types.SMALLINT if isinstance(declared, sa.SmallInteger) else types.INT
        return types.FLOAT if isinstance(declared, sa.REAL) else super().spark_type(declared)

    def as_stored(self, column: sa.Column[Any]) -> str:
        return STANDARD_UUID if isinstance(column.type, sa.Uuid) else super().as_stored(column)

    def select(self, connection: sa.Connection, sql: str, table: TableName | None, choose: Choose) -> ResultSet:
        if not self._has_copy:
            return super().select(connection, sql, table, choose)
        extract = Extract(connection, self, sql, choose)
        # The lock that describing took would block a waiting writer, which would block the read.
        connection.connection.rollback()
        whole = extract.whole
        return ResultSet(whole.schema, (batch.columns for batch in whole()), whole.unbounded_numbers, extract.split)

    def next_result(self, cursor: Any) -> bool:
        return self._has_copy and bool(cursor.nextset())

    def creation_id(self, connection: sa.Connection, table: TableName) -> str:
        oid = sa.text("SELECT CAST(CAST(:name AS regclass) AS oid)")
        return f" {connection.scalar(oid, {'name': self.table_sql(table)})}"

    def create_ledger(self, connection: sa.Connection, ledger: sa.Table) -> None:
        run(connection, f"SELECT pg_advisory_xact_lock({_LEDGER_LOCK})")
        connection.execute(sa.schema.CreateTable(ledger, if_not_exists=True))

    def lock(self, connection: sa.Connection, table: TableName) -> None:
        run(connection, f"LOCK TABLE {self.table_sql(table)} IN SHARE ROW EXCLUSIVE MODE")

    def row_identity(self, table: sa.Table) -> Sequence[str]:
        return super().row_identity(table) if table.primary_key else ["tableoid", "ctid"]

    def dependent_rows(self, connection: sa.Connection, table: TableName) -> dict[str, int]:
        """It counts the rows that this session has deleted or updated, so none need be read."""
        query = """SELECT CAST(CAST(conrelid AS regclass) AS text),
                          pg_stat_get_xact_tuples_deleted(conrelid) + pg_stat_get_xact_tuples_updated(conrelid)
                   FROM pg_constraint WHERE confrelid = CAST(:name AS regclass) AND conrelid <> confrelid
                   AND confdeltype IN ('c', 'n', 'd') ORDER BY 1"""
        return {row[0]: row[1] for row in connection.execute(sa.text(query), {"name": self.table_sql(table)})}

    def unstorable(self, values: pa.Array) -> str | None:
        has_nul = pa.types.is_string(values.type) and pc.any(pc.match_substring(values, "\0")).as_py()
        return "the character NUL" if has_nul else None

    def bulk_insert(self, connection: sa.Connection, table: TableName, batch: pa.RecordBatch) -> bool:
        if not self._can_copy(batch):
            return False
        csv.write_csv(batch, text := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
        driver: Any = connection.connection.driver_connection
        place = f"{self.table_sql(table)} ({', '.join(map(self.quoted, batch.schema.names))})"
        with driver.cursor().copy(f"COPY {place} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
            copy.write(memoryview(text.getvalue()))
        return True

    def bulk_change(
        self, connection: sa.Connection, table: TableName, names: Mapping[str, str], keys: int, batch: pa.RecordBatch
    ) -> int | None:
        may_make_table = "SELECT has_database_privilege(current_database(), 'TEMP')"
        if not self._can_copy(batch) or not run(connection, may_make_table).scalar():
            return None
        name, changes, pairs = self.table_sql(table), TableName(("_guzzle_changes",)), list(names.items())
        same_row = " AND ".join(f"stored.{column} = {alias}" for alias, column in pairs[:keys])
        new = ", ".join(f"{column} = {alias}" for alias, column in pairs[keys:])
        columns = ", ".join(f"{column} AS {alias}" for alias, column in pairs)
        run(connection, f"CREATE TEMPORARY TABLE {changes} AS SELECT {columns} FROM {name} LIMIT 0")
        self.bulk_insert(connection, changes, batch)
        change = f"UPDATE {name} stored SET {new} FROM" if new else f"DELETE FROM {name} stored USING"
        changed = run(connection, f"{change} {changes} WHERE {same_row}").rowcount
        run(connection, f"DROP TABLE {changes}")
        return changed

    @property
    def _has_copy(self) -> bool:
        return self.dialect.driver == "psycopg"

    def _can_copy(self, batch: pa.RecordBatch) -> bool:
        return self._has_copy and pa.binary() not in batch.schema.types
