"""Moves rows between PostgreSQL and Arrow by COPY, with no Python object for any of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from guzzle_connectors.datastores.database.column_types import ANY_NUMBER, number_type
from guzzle_connectors.datastores.database.server import Server, first_line
from guzzle_connectors.extras import from_extra
from guzzle_magic.errors import DataError, SqlError
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import STRING, Column, Schema, Type

DRIVER = "postgresql+psycopg"
_NUMERIC = 1700
_BY_OID = {
    16: types.BOOLEAN,
    17: types.BINARY,
    20: types.BIGINT,
    21: types.SMALLINT,
    23: types.INT,
    700: types.FLOAT,
    701: types.DOUBLE,
    1082: types.DATE,
    1114: types.TIMESTAMP_NTZ,
    1184: types.TIMESTAMP,
}
_DAYS = range((date.min - date(1970, 1, 1)).days - 1, (date.max - date(1970, 1, 1)).days + 2)


def read(
    connection: sa.Connection, server: Server, sql: str, choose: Callable[[list[str]], list[str]]
) -> tuple[Schema, Iterator[Sequence[pa.Array]]]:
    driver: Any = connection.connection.driver_connection
    described = driver.execute(f"SELECT * FROM ({sql}\n) AS q LIMIT 0").description
    connection.connection.rollback()  # Its lock would block a waiting writer, which would block the read.
    chosen = choose([column.name for column in described])
    columns = {f"c{n}": Column(c.name, _type_of(c)) for n, c in enumerate(described) if c.name in chosen}
    values = ", ".join(_as_sent(alias, column.type) for alias, column in columns.items())
    query = f"SELECT {values} FROM ({sql}\n) AS q({', '.join(f'c{n}' for n in range(len(described)))})"
    login = from_extra("postgres", "psycopg.conninfo").make_conninfo(
        driver.info.dsn, password=driver.info.password or None
    )
    schema = tuple(columns.values())
    return schema, _batches(server, login, query, schema)


def copy_in(connection: sa.Connection, server: Server, table: sa.Table, batch: pa.RecordBatch) -> None:
    name, columns = server.dialect.identifier_preparer.format_table(table), map(server.quoted, batch.schema.names)
    csv.write_csv(batch, text := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
    driver: Any = connection.connection.driver_connection
    with driver.cursor().copy(f"COPY {name} ({', '.join(columns)}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
        copy.write(memoryview(text.getvalue()))


def _type_of(column: Any) -> Type:
    is_number = column.type_code == _NUMERIC
    return number_type(column.precision, column.scale) if is_number else _BY_OID.get(column.type_code, STRING)


def _as_sent(alias: str, type_: Type) -> str:
    if type_ == ANY_NUMBER:
        return f"round({alias}, {ANY_NUMBER.scale})"
    return f"{alias}::text" if type_ == STRING else alias


def _batches(server: Server, login: str, query: str, schema: Schema) -> Iterator[Sequence[pa.Array]]:
    adbc = from_extra("postgres", "adbc_driver_postgresql.dbapi")
    try:
        with adbc.connect(login, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            for batch in cursor.fetch_record_batch():
                yield [_typed(values, column) for values, column in zip(batch.columns, schema, strict=True)]
    except (adbc.Error, OSError, pa.ArrowException) as error:
        raise SqlError(first_line(error).rpartition("ERROR: ")[2].strip(), where=server.address) from None


def _typed(values: pa.Array, column: Column) -> pa.Array:
    """Decimals arrive as text. NaN, infinity and the like are refused, not changed."""
    try:
        values = getattr(values, "storage", values).cast(arrow_type(column.type))
        if column.type.is_temporal and values.null_count < len(values):
            numbers, per_day = (pa.int32(), 1) if column.type == types.DATE else (pa.int64(), 86_400 * 10**6)
            if any(end // per_day not in _DAYS for end in pc.min_max(values.view(numbers)).as_py().values()):
                raise pa.ArrowInvalid("infinity, or a year outside 1 to 9999")
    except pa.ArrowInvalid as error:
        what = f"The column '{column.name}' has a value that a {column.type} cannot hold: {first_line(error)}"
        raise DataError(what, cure="Cast or replace it in a `query`.") from None
    return values
