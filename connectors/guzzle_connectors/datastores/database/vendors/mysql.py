"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import sqlalchemy as sa
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.cursors import SSCursor
from sqlalchemy.dialects import mysql

from guzzle_connectors.datastores.database.column_types import SECONDS, STANDARD_UUID, with_seconds
from guzzle_connectors.datastores.database.rows import Choose, Columns, ResultSet, chunks_of
from guzzle_connectors.datastores.database.vendors import mysql_results, mysql_zones
from guzzle_connectors.datastores.database.vendors.base import CONNECT_SECONDS, ROW_KEY, Vendor, run
from guzzle_magic.errors import DataError
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import Column, Type

_LONGEST_CLOCK_CHANGE = 2 * 3600
_WITHOUT_TRANSACTIONS = {"myisam", "aria", "memory", "csv", "archive", "mrg_myisam"}
_INDEXED_CHARACTERS = 40
_CAN_BE_A_SUBQUERY = re.compile(r"(?is)(?>[\s(]|(?:#|--)[^\n]*|/\*.*?\*/)*(?:SELECT|WITH)\b")


class MySql(Vendor):
    system_schemas = frozenset({"information_schema", "mysql", "performance_schema", "sys"})
    schemas_are_databases = True
    reader_version = 1
    most_listed = 50_000
    # Each server reads its own comment, from the version that has invisible columns.
    row_key_definition = "BIGINT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */ AUTO_INCREMENT PRIMARY KEY"
    cascades_query = """
        SELECT k.table_schema, k.table_name, k.column_name
        FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
          ON k.constraint_schema = r.constraint_schema AND k.constraint_name = r.constraint_name
         AND k.table_name = r.table_name
        WHERE r.unique_constraint_schema = :schema AND r.referenced_table_name = :name
          AND r.delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT')"""

    @classmethod
    def connect_options(cls, url: sa.URL) -> dict[str, object]:
        return {
            "client_flag": CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS,
            "charset": "utf8mb4",  # With any other, the server puts `?` for the characters that it lacks.
            "connect_timeout": int(str(url.query.get("connect_timeout", CONNECT_SECONDS))),
            **({"password": url.password.encode()} if url.password else {}),  # The driver would encode it as Latin-1.
        }

    def set_timezone(self, connection: sa.Connection, timezone: str) -> None:
        mysql_zones.set_timezone(connection, timezone)

    def time_text(self, value: datetime, timezone: str) -> str:
        """Without an offset, which MariaDB would ignore."""
        return str(value.astimezone(ZoneInfo(timezone)).replace(tzinfo=None) if value.tzinfo else value)

    def at_least(self, column: str, value: object) -> str:
        if not (isinstance(value, datetime) and value.tzinfo):
            return super().at_least(column, value)
        # The server compares times in the session's zone, where they repeat when the clocks go back.
        return f"{self.quoted(column)} >= FROM_UNIXTIME({max(int(value.timestamp()) - _LONGEST_CLOCK_CHANGE, 0)})"

    def as_listed_text(self, column: sa.Column[Any]) -> str | None:
        return self.quoted(column.name) if isinstance(column.type, sa.String) else None

    def reflected_name(self, name: str) -> str:
        return name.replace("``", "`")

    def spark_type(self, declared: Any) -> Type:
        match declared:
            case mysql.BIT():
                return mysql_results.bits_type(declared.length or 1)
            case mysql.BIGINT(unsigned=True):
                return mysql_results.UNSIGNED_BIGINT
            case mysql.YEAR():
                return types.BIGINT
            case mysql.FLOAT():
                return types.FLOAT
            case mysql.TIMESTAMP():
                return types.TIMESTAMP
            case mysql.SET():
                return types.STRING
        return super().spark_type(declared)

    def as_stored(self, column: sa.Column[Any]) -> str:
        if isinstance(column.type, sa.Uuid):
            return STANDARD_UUID
        if not isinstance(column.type, sa.DateTime) or (digits := getattr(column.type, "fsp", 0) or 0) == 6:
            return ""
        cut = f"floor({SECONDS} * {10**digits}) / {10**digits}"
        return with_seconds(cut if self._is_mariadb else f"round({SECONDS}, {digits})")

    def database_type(self, type_: Type) -> Any:
        own = {types.FLOAT: mysql.FLOAT(), types.BINARY: mysql.LONGBLOB()}
        own |= dict.fromkeys((types.TIMESTAMP, types.TIMESTAMP_NTZ), mysql.DATETIME(fsp=6))  # TIMESTAMP ends in 2038.
        usual = own.get(type_) or super().database_type(type_)
        return mysql.LONGTEXT() if isinstance(usual, sa.Text) else usual

    def select(self, connection: sa.Connection, sql: str, table: TableName | None, choose: Choose) -> ResultSet:
        mysql_zones.refuse_wrong_offset(connection, sql)
        cursor = self._raw_cursor(connection)
        if not _CAN_BE_A_SUBQUERY.match(sql):
            return self._called(cursor, sql, choose)
        cursor.execute(f"SELECT * FROM ({sql}\n) AS q LIMIT 0")
        fields = list(cursor._result.fields)
        cursor.fetchall()
        chosen = choose([field.name for field in fields])
        fields = [field for field in fields if field.name in chosen]
        values, kinds = zip(*(self._exactly(field, mysql_zones.is_in_utc(connection)) for field in fields), strict=True)
        cursor.execute(f"SELECT {', '.join(values)} FROM ({sql}\n) AS q")
        rows = mysql_results.typed_rows(tuple(map(Column, (f.name for f in fields), kinds)), _blocks(cursor))
        # A sum is declared with 22 more digits than its terms, and seldom uses them.
        wide = [
            f.name
            for f, t in zip(fields, kinds, strict=True)
            if f.type_code in mysql_results.DECIMALS and not t.is_decimal
        ]
        return rows if table else replace(rows, unbounded_numbers=wide)

    def script_cursor(self, connection: sa.Connection, script: str) -> Any:
        mysql_zones.refuse_wrong_offset(connection, script)
        connection.rollback()
        return self._raw_cursor(connection.execution_options(isolation_level="AUTOCOMMIT"))

    def result(self, cursor: Any, choose: Choose = list) -> ResultSet:
        fields = cursor._result.fields
        chosen = choose([field.name for field in fields])
        kept = {n: Column(f.name, mysql_results.sent_type(f)) for n, f in enumerate(fields) if f.name in chosen}
        blocks = ([pa.array([row[n] for row in chunk], pa.binary()) for n in kept] for chunk in chunks_of(cursor))
        return mysql_results.typed_rows(tuple(kept.values()), blocks)

    def next_result(self, cursor: Any) -> bool:
        return bool(cursor.nextset())

    def begin(self, connection: sa.Connection) -> None:
        """Sets a strict mode. Without it, the server may cut a value that does not fit, and replaces a key of 0."""
        run(connection, "SET sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')")

    def refuse_unsafe(self, table: sa.Table) -> None:
        if (engine := table.dialect_options[self.dialect.name].get("engine", "")).lower() in _WITHOUT_TRANSACTIONS:
            what = f"The table's engine, {engine}, has no transactions, so a failed load would leave some of its rows."
            raise DataError(what, where=table.name, cure="Change it with ALTER TABLE ... ENGINE = InnoDB.")

    def create_ledger(self, connection: sa.Connection, ledger: sa.Table) -> None:
        definition = sa.schema.CreateTable(ledger, if_not_exists=True).compile(dialect=self.dialect)
        run(connection, f"{definition} ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")

    def create(self, connection: sa.Connection, table: sa.Table, keys: Sequence[str]) -> None:
        """A job's own keys may be NULL, repeat in a history or be too long, so they are only indexed."""
        types_ = {str(column.name): column.type for column in table.columns}
        parts = [f"{self.quoted(name)} {type_.compile(self.dialect)}" for name, type_ in types_.items()]
        parts.append(f"{ROW_KEY} {self.row_key_definition}")
        is_long = {name: isinstance(types_[name], mysql.LONGTEXT | mysql.LONGBLOB) for name in keys[:16]}
        if indexed := [self.quoted(name) + f"({_INDEXED_CHARACTERS})" * long for name, long in is_long.items()]:
            parts.append(f"INDEX ({', '.join(indexed)})")
        name = self.table_sql(TableName((*filter(None, [table.schema]), table.name)))
        # Naming the character set would also replace the database's collation.
        is_unicode = not table.schema and run(connection, "SELECT @@character_set_database").scalar() == "utf8mb4"
        options = "ENGINE = InnoDB" if is_unicode else "ENGINE = InnoDB CHARACTER SET utf8mb4"
        run(connection, f"CREATE TABLE {name} ({', '.join(parts)}) {options}")

    @property
    def _is_mariadb(self) -> bool:
        return bool(getattr(self.dialect, "is_mariadb", False))

    def _called(self, cursor: Any, sql: str, choose: Choose) -> ResultSet:
        """For CALL and the like, whose columns can only be taken as they come."""
        cursor.execute(sql)
        rows = self.first_result(cursor, choose)
        for name in (column.name for column in rows.schema if column.type == types.FLOAT):
            what = f"The server would send only six digits of the FLOAT column '{name}'."
            raise DataError(what, cure="Cast it to DOUBLE, or read it with a single SELECT.")
        return rows

    def _exactly(self, field: Any, is_in_utc: bool) -> tuple[str, Type]:
        """SQL for a column in a form whose text loses nothing, and the type of that text."""
        x = self.quoted(field.name)
        match field.type_code:
            case FIELD_TYPE.FLOAT:
                return f"{x} + 0e0", types.FLOAT  # A FLOAT is sent with six digits.
            case FIELD_TYPE.BIT:
                return f"{x} + 0", mysql_results.bits_type(field.length)
            case FIELD_TYPE.TIMESTAMP:
                in_utc = f"TIMESTAMP '1970-01-01 00:00:00.000000' + INTERVAL UNIX_TIMESTAMP({x}) SECOND"
                return x if is_in_utc else f"IF(UNIX_TIMESTAMP({x}), CONCAT({in_utc}), CONCAT({x}))", types.TIMESTAMP
        return x, mysql_results.sent_type(field)

    def _raw_cursor(self, connection: sa.Connection) -> Any:
        """Its rows stay with the server until they are fetched, and their cells are bytes."""
        driver: Any = connection.connection.driver_connection
        driver.decoders, driver.use_unicode = {}, False
        return driver.cursor(SSCursor)


def _blocks(cursor: Any) -> Iterator[Columns]:
    """Takes the rows over from the driver, which would otherwise read all that are left when it closes."""
    driver, result = cursor.connection, cursor._result
    result.unbuffered_active = False
    return mysql_results.read_blocks(driver._rfile, len(result.fields))
