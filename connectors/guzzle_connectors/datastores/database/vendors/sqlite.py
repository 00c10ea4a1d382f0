"""SQLite, whose columns take any value and whose dates are text."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from guzzle_connectors.datastores.database.vendors.base import Vendor, run
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import literal
from guzzle_magic.sql.types import Type

DIGITS = 15
WAIT_SECONDS = 300
# The words in a declared type by which SQLite chooses how to store a value, in its order.
_STORAGE = {"INT": types.BIGINT} | dict.fromkeys(("CHAR", "CLOB", "TEXT"), types.STRING)
_STORAGE |= dict.fromkeys(("REAL", "FLOA", "DOUB", "DECIMAL(", "NUMERIC("), types.DOUBLE)


class Sqlite(Vendor):
    has_transactional_ddl = True
    compares_dates = False  # They are text, in any spelling.
    most_listed = 50_000

    @classmethod
    def connect_options(cls, url: sa.URL) -> dict[str, object]:
        # The driver's own transactions would leave out CREATE and ALTER.
        return {"isolation_level": None, "timeout": WAIT_SECONDS}

    def is_missing(self, url: sa.URL) -> bool:
        return not os.path.exists(url.database or "")

    def at_least(self, column: str, value: object) -> str:
        if not isinstance(value, date):
            return super().at_least(column, value)
        # Its times are text, in any ISO spelling and zone, so only the day can be compared.
        day = value.date() if isinstance(value, datetime) else value
        return f"{self.quoted(column)} >= '{max(day, date(1, 1, 3)) - timedelta(days=2)}'"

    def spark_type(self, declared: Any) -> Type:
        return types.STRING if isinstance(declared, sa.String) else super().spark_type(declared)  # Of any length.

    def as_stored(self, column: sa.Column[Any]) -> str:
        declared: Any = column.type
        if not self.spark_type(declared).is_decimal or (declared.precision or 0) <= (DIGITS if declared.scale else 18):
            return super().as_stored(column)
        used = "length(regexp_replace(regexp_replace(CAST(@ AS string), '[-.]', ''), '^0+|0+$', ''))"
        why = literal(f"{column.name}: SQLite would round a number of more than {DIGITS} digits. Make it text.")
        return f"CASE WHEN {used} > {DIGITS} THEN raise_error({why}) ELSE @ END"

    def database_type(self, type_: Type) -> Any:
        is_too_long = type_.is_decimal and type_.precision > DIGITS  # It would be kept as a float.
        return sa.Text() if is_too_long else super().database_type(type_)

    def declared_types(self, connection: sa.Connection, sql: str, table: TableName | None) -> dict[str, Type]:
        """A query's columns are read as they are stored. A view of it tells how that is."""
        if table:
            return super().declared_types(connection, sql, table)
        try:
            run(connection, f"CREATE TEMPORARY VIEW _guzzle_query AS {sql}")
            columns: Any = run(connection, "SELECT name, upper(type) FROM pragma_table_info('_guzzle_query')").all()
        except sa.exc.OperationalError:  # It is no SELECT, or it will fail again when it runs.
            return {}
        return {name: next((t for w, t in _STORAGE.items() if w in declared), types.VOID) for name, declared in columns}

    def script_cursor(self, connection: sa.Connection, script: str) -> Any:
        return connection.connection.cursor()

    def statements(self, script: str) -> Sequence[str]:
        statements = [""]
        for piece in script.strip().rstrip(";").split(";"):
            statements[-1] += f"{piece};"
            if sqlite3.complete_statement(statements[-1]):
                statements.append("")
        return list(filter(None, statements))

    def begin(self, connection: sa.Connection) -> None:
        run(connection, "BEGIN IMMEDIATE")

    def row_identity(self, table: sa.Table) -> Sequence[str]:
        """The rowid, since a primary key may be NULL or come back in another spelling."""
        return ["_rowid_"] if table.dialect_options["sqlite"]["with_rowid"] else super().row_identity(table)

    def sent(self, value: str, type_: Type) -> str:
        return f"CAST({value} AS string)" if type_.is_temporal or type_.is_decimal else super().sent(value, type_)

    def unstorable(self, values: pa.Array) -> str | None:
        return "NaN" if pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py() else None
