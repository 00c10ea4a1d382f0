"""SQL Server and Azure SQL, through pyodbc."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mssql

from guzzle_connectors.datastores.database.column_types import SECONDS, number_type, with_seconds
from guzzle_connectors.datastores.database.rows import Choose, ResultSet
from guzzle_connectors.datastores.database.vendors.base import ROW_KEY, Vendor
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import Column, Schema, Type

_TYPES = {bool: types.BOOLEAN, int: types.BIGINT, float: types.DOUBLE, date: types.DATE, datetime: types.TIMESTAMP_NTZ}
_TYPES |= {bytes: types.BINARY, bytearray: types.BINARY}
_WHOLE_SECONDS_WITH_OFFSET = 26
"""The size of a datetimeoffset(0). Only its values tell it from a varchar(26)."""
_FIXED_ROLES = (
    *("db_accessadmin", "db_backupoperator", "db_datareader", "db_datawriter", "db_ddladmin"),
    *("db_denydatareader", "db_denydatawriter", "db_owner", "db_securityadmin"),
)


class SqlServer(Vendor):
    system_schemas = frozenset({"information_schema", "sys", "guest", *_FIXED_ROLES})
    reader_version = 1
    has_transactional_ddl = creates_instants = True
    row_key_definition = "BIGINT IDENTITY PRIMARY KEY"
    cascades_query = """
        SELECT OBJECT_SCHEMA_NAME(k.parent_object_id), OBJECT_NAME(k.parent_object_id),
               COL_NAME(c.parent_object_id, c.parent_column_id)
        FROM sys.foreign_keys k JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id
        WHERE OBJECT_SCHEMA_NAME(k.referenced_object_id) = :schema AND OBJECT_NAME(k.referenced_object_id) = :name
          AND k.delete_referential_action <> 0"""

    def literal(self, value: object) -> str:
        """Dates are in the spellings that no DATEFORMAT setting changes."""
        if isinstance(value, datetime):
            return f"'{self.time_text(value, 'UTC')}'"
        if isinstance(value, date):
            return f"'{value.isoformat().replace('-', '')}'"
        return "N'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)

    def time_text(self, value: datetime, timezone: str) -> str:
        """A `datetime` column refuses more than three digits of a second. Its own values have no more."""
        return value.isoformat(timespec="microseconds" if value.microsecond % 1000 else "milliseconds")

    def at_least(self, column: str, value: object) -> str:
        """In whole seconds, which every type of column takes."""
        return super().at_least(column, value.replace(microsecond=0) if isinstance(value, datetime) else value)

    def as_listed_text(self, column: sa.Column[Any]) -> str | None:
        return self.quoted(column.name) if isinstance(column.type, sa.VARCHAR | sa.NVARCHAR) else None

    def spark_type(self, declared: Any) -> Type:
        match declared:
            case mssql.MONEY():
                return types.decimal(19, 4)
            case mssql.SMALLMONEY():
                return types.decimal(10, 4)
            case mssql.DATETIMEOFFSET():
                return types.TIMESTAMP
            case sa.Text():
                return types.STRING  # The catalog's length for TEXT and XML is that of a pointer.
        return super().spark_type(declared)

    def as_stored(self, column: sa.Column[Any]) -> str:
        if isinstance(column.type, mssql.SMALLDATETIME):
            return with_seconds(f"if({SECONDS} < 29.999, 0, 60)")
        if isinstance(column.type, sa.DATETIME):
            return with_seconds(f"round(round({SECONDS} * 300) / 300, 3)")
        return super().as_stored(column)

    def database_type(self, type_: Type) -> Any:
        own = {
            types.DATE: sa.DATE(),
            types.TIMESTAMP: mssql.DATETIMEOFFSET(precision=6),
            types.TIMESTAMP_NTZ: mssql.DATETIME2(precision=6),
            types.BINARY: mssql.VARBINARY(),
        }
        usual = own.get(type_) or super().database_type(type_)
        return sa.NVARCHAR() if isinstance(usual, sa.Text) else usual

    def select(self, connection: sa.Connection, sql: str, table: TableName | None, choose: Choose) -> ResultSet:
        """The server describes every result from its catalog, a table's and a query's alike."""
        cursor = connection.connection.cursor()
        cursor.execute(sql)
        return self.first_result(cursor, choose)

    def described(self, cursor: Any) -> Schema:
        return tuple(
            Column(column[0], _described_type(column[1], column[4], column[5])) for column in cursor.description
        )

    def statements(self, script: str) -> Sequence[str]:
        """GO ends a batch in SQL Server's own tools. The server does not know it."""
        pieces = re.split(r"(?ims)('[^']*'|--[^\n]*|/\*.*?\*/)|^[ \t]*GO[ \t]*\r?$", script)
        batches = "".join("\0" if piece is None else piece for piece in pieces).split("\0")
        return [batch for batch in batches if batch.strip()]

    def next_result(self, cursor: Any) -> bool:
        """The driver raises a later statement's error only when it comes to that statement's result."""
        return bool(cursor.nextset())

    def create(self, connection: sa.Connection, table: sa.Table, keys: Sequence[str]) -> None:
        table.append_column(sa.Column(ROW_KEY, sa.BigInteger, sa.Identity(), primary_key=True))
        super().create(connection, table, keys)


def _described_type(python_type: Any, precision: int | None, scale: int | None) -> Type:
    if python_type is Decimal:
        return number_type(precision, scale)
    # pyodbc says `str` of a column that has a converter, as datetimeoffset has. Real text has no scale.
    if python_type is str and (scale or precision == _WHOLE_SECONDS_WITH_OFFSET):
        return types.TIMESTAMP if scale else types.VOID
    return _TYPES.get(python_type, types.STRING)
