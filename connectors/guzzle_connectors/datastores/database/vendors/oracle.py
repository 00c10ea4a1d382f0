"""Oracle, through python-oracledb."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import oracle

from guzzle_connectors.datastores.database.column_types import ANY_NUMBER, SECONDS, number_type, with_seconds
from guzzle_connectors.datastores.database.rows import Choose, ResultSet, chunks_of, from_tuples
from guzzle_connectors.datastores.database.vendors.base import Vendor, run
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import TableName, first_word
from guzzle_magic.sql.types import Column, Schema, Type

LONGEST_TEXT = 2000
"""Of an NVARCHAR2. A longer column is an NCLOB, which SQL cannot compare, sort or index."""
_FLOATING = -127
"""The scale of a FLOAT, and of a NUMBER without a precision."""
_TYPES = {
    **dict.fromkeys(("DB_TYPE_DATE", "DB_TYPE_TIMESTAMP"), types.TIMESTAMP_NTZ),
    **dict.fromkeys(("DB_TYPE_TIMESTAMP_TZ", "DB_TYPE_TIMESTAMP_LTZ"), types.TIMESTAMP),
    **dict.fromkeys(("DB_TYPE_BINARY_FLOAT", "DB_TYPE_BINARY_DOUBLE"), types.DOUBLE),
    **dict.fromkeys(("DB_TYPE_RAW", "DB_TYPE_LONG_RAW", "DB_TYPE_BLOB"), types.BINARY),
    "DB_TYPE_BOOLEAN": types.BOOLEAN,
}
_PL_SQL = re.compile(
    r"(?i)\bCREATE\s+(OR\s+REPLACE\s+)?((NON)?EDITIONABLE\s+)?(FUNCTION|PROCEDURE|PACKAGE|TRIGGER|TYPE)\b"
)
_TOKENS = re.compile(
    r"(?s)--[^\n]*|/\*.*?\*/|\b[nN]?[qQ]'(?:\[.*?]|\{.*?}|\(.*?\)|<.*?>|(\S).*?\1)'|'[^']*'|\"[^\"]*\"|."
)


class Oracle(Vendor):
    schemas_are_databases = True
    reader_version = 1
    creates_instants = True
    cascades_query = """
        SELECT c.owner, c.table_name, c.column_name FROM all_constraints k
        JOIN all_constraints p ON p.owner = k.r_owner AND p.constraint_name = k.r_constraint_name
        JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
        WHERE p.owner = :schema AND p.table_name = :name AND k.delete_rule IN ('CASCADE', 'SET NULL')"""

    def set_timezone(self, connection: sa.Connection, timezone: str) -> None:
        run(connection, f"ALTER SESSION SET TIME_ZONE = {self.literal(timezone)}")

    def user_schemas(self, connection: sa.Connection) -> list[str]:
        names = run(connection, "SELECT username FROM all_users WHERE oracle_maintained = 'N'").scalars()
        return [self.dialect.normalize_name(name) for name in names]

    def literal(self, value: object) -> str:
        """These forms do not depend on the session's NLS formats."""
        if isinstance(value, datetime):
            in_utc = value.tzinfo and f"{value.astimezone(UTC).replace(tzinfo=None)} +00:00"
            return f"TIMESTAMP '{in_utc or value}'"
        return f"DATE '{value}'" if isinstance(value, date) else super().literal(value)

    def as_listed_text(self, column: sa.Column[Any]) -> str | None:
        return self.quoted(column.name) if isinstance(column.type, sa.VARCHAR | sa.NVARCHAR) else None

    def spark_type(self, declared: Any) -> Type:
        if getattr(declared, "local_timezone", False):
            return types.TIMESTAMP
        # SQLAlchemy says INTEGER of NUMBER(38).
        return types.decimal(38, 0) if type(declared) is sa.INTEGER else super().spark_type(declared)

    def as_stored(self, column: sa.Column[Any]) -> str:
        return with_seconds(f"floor({SECONDS})") if isinstance(column.type, oracle.DATE) else ""

    def database_type(self, type_: Type) -> Any:
        own = {
            types.FLOAT: oracle.BINARY_FLOAT(),
            types.DOUBLE: oracle.BINARY_DOUBLE(),
            types.TIMESTAMP: oracle.TIMESTAMP(timezone=True),
            types.TIMESTAMP_NTZ: oracle.TIMESTAMP(),
        }
        if isinstance(usual := own.get(type_) or super().database_type(type_), sa.Text):
            return oracle.NCLOB() if (type_.max_length or 0) > LONGEST_TEXT else oracle.NVARCHAR2(LONGEST_TEXT)
        return usual

    def select(self, connection: sa.Connection, sql: str, table: TableName | None, choose: Choose) -> ResultSet:
        cursor: Any = connection.connection.cursor()
        cursor.arraysize = 5000
        cursor.execute(f"SELECT * FROM ({sql}\n) WHERE 1 = 0")
        fields = {self.dialect.normalize_name(field[0]): field for field in cursor.description}
        chosen = choose([self.dialect.normalize_name(field[0]) for field in cursor.description])
        kinds = {name: _described_type(fields[name]) for name in chosen}
        unbounded = [name for name in chosen if kinds[name] is ANY_NUMBER]
        # The driver drops a value's zone, so the server gives it in UTC.
        values = (
            f"SYS_EXTRACT_UTC({self.quoted(name)})" if kinds[name] == types.TIMESTAMP else self.quoted(name)
            for name in chosen
        )
        cursor.execute(f"SELECT {', '.join(values)} FROM ({sql}\n)")
        schema = tuple(Column(name, types.STRING if name in unbounded else kinds[name]) for name in chosen)
        chunks = ([list(map(_exact, row, schema)) for row in chunk] for chunk in chunks_of(cursor))
        return replace(from_tuples(schema, chunks), unbounded_numbers=unbounded)

    def described(self, cursor: Any) -> Schema:
        return tuple(Column(self.dialect.normalize_name(field[0]), types.VOID) for field in cursor.description)

    def statements(self, script: str) -> Sequence[str]:
        """As in SQL*Plus: a statement ends at a semicolon, and PL/SQL at a line with only a slash."""
        statements = []
        for part in re.split(r"(?m)^[ \t]*/[ \t]*\r?$", script):
            statement = ""
            for token in (match[0] for match in _TOKENS.finditer(part)):
                if token == ";" and not _is_pl_sql(statement):
                    statements.append(statement)
                    statement = ""
                else:
                    statement += token
            statements.append(statement)
        return [statement.strip() for statement in statements if first_word(statement)]

    def row_identity(self, table: sa.Table) -> Sequence[str]:
        return super().row_identity(table) if table.primary_key else ["ROWID"]

    def lock(self, connection: sa.Connection, table: TableName) -> None:
        run(connection, f"LOCK TABLE {self.table_sql(table)} IN SHARE ROW EXCLUSIVE MODE")

    def bound_type(self, values: pa.DataType) -> Any:
        """The driver would bind a timestamp as a DATE, which has no fractions of a second."""
        return sa.TIMESTAMP() if pa.types.is_timestamp(values) else super().bound_type(values)


def _described_type(field: Any) -> Type:
    kind, precision, scale = field[1].name, field[4], field[5]
    if kind != "DB_TYPE_NUMBER":
        return _TYPES.get(kind, types.STRING)
    return types.DOUBLE if precision and scale == _FLOATING else number_type(precision or None, scale)


def _exact(value: Any, column: Column) -> Any:
    if value is not None and column.type == types.TIMESTAMP:
        return value.replace(tzinfo=UTC)
    return f"{Decimal(value):f}" if isinstance(value, int | Decimal) and column.type == types.STRING else value


def _is_pl_sql(statement: str) -> bool:
    word = first_word(statement)
    return word in ("BEGIN", "DECLARE") or (word == "CREATE" and bool(_PL_SQL.search(statement)))
