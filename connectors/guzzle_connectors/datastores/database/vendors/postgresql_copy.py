"""Reads rows from PostgreSQL into Arrow by COPY, with no Python object for any of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from guzzle_connectors.datastores.database.column_types import number_type
from guzzle_connectors.datastores.database.vendors.base import Vendor, address_of, first_line
from guzzle_connectors.extras import from_extra
from guzzle_magic.errors import DataError, SqlError, nearest
from guzzle_magic.plugins.datastores import ParallelRead
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import STRING, Column, Schema, Type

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


@dataclass(frozen=True)
class Copy:
    """A query's rows, for any process to fetch over a connection of its own."""

    address: str
    login: str = field(repr=False)
    query: str
    schema: Schema
    unbounded_numbers: Sequence[str]
    """The `numeric` columns without a precision, which arrive as text."""
    setup: Sequence[str] = ()

    def __call__(self) -> Iterator[pa.RecordBatch]:
        with adbc_cursor(self.address, self.login, self.setup) as cursor:
            yield from self.batches(cursor)

    def batches(self, cursor: Any) -> Iterator[pa.RecordBatch]:
        cursor.execute(self.query)
        for batch in cursor.fetch_record_batch():
            columns = list(map(_typed, batch.columns, self.schema))
            yield pa.RecordBatch.from_arrays(columns, [column.name for column in self.schema])


@contextmanager
def adbc_cursor(address: str, login: str, setup: Sequence[str]) -> Iterator[Any]:
    """A cursor on a new connection that has run the `setup` statements."""
    adbc = from_extra("postgres", "adbc_driver_postgresql.dbapi")
    try:
        with adbc.connect(login, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in setup:
                cursor.execute(statement)
            yield cursor
    except (adbc.Error, OSError, pa.ArrowException) as error:
        raise SqlError(first_line(error).rpartition("ERROR: ")[2].strip(), where=address) from error


def login_of(connection: sa.Connection) -> str:
    if "login" not in connection.info:
        driver: Any = connection.connection.driver_connection
        conninfo = from_extra("postgres", "psycopg.conninfo")
        connection.info["login"] = conninfo.make_conninfo(driver.info.dsn, password=driver.info.password or None)
    return connection.info["login"]


class Extract:
    def __init__(
        self, connection: sa.Connection, vendor: Vendor, sql: str, choose: Callable[[list[str]], list[str]]
    ) -> None:
        driver: Any = connection.connection.driver_connection
        self._driver, self._vendor = driver, vendor
        described = self._driver.execute(f"SELECT * FROM ({sql}\n) AS q LIMIT 0").description
        self._aliases = {column.name: f"c{n}" for n, column in enumerate(described)}
        self._rows = f"({sql}\n) AS q({', '.join(f'c{n}' for n in range(len(described)))})"
        chosen = choose([column.name for column in described])
        wanted = {f"c{n}": column for n, column in enumerate(described) if column.name in chosen}
        # The driver makes text of a decimal in any case, and takes three times as long as the server.
        as_text = {alias for alias, c in wanted.items() if c.type_code == _NUMERIC or _type_of(c) == STRING}
        values = (f"{alias}::text" if alias in as_text else alias for alias in wanted)
        self.whole = Copy(
            address_of(connection.engine.url),
            login_of(connection),
            f"SELECT {', '.join(values)} FROM {self._rows}",
            tuple(Column(column.name, _type_of(column)) for column in wanted.values()),
            [column.name for column in wanted.values() if _is_unbounded(column)],
            [f"SET TIME ZONE {vendor.literal(driver.info.parameter_status('TimeZone'))}"],
        )

    def split(self, parallel: ParallelRead) -> list[Copy]:
        """Even ranges of a column. All see the table as it is now, for as long as the connection stays open."""
        found = [alias for name, alias in self._aliases.items() if column_key(name) == column_key(parallel.column)]
        if not found:
            what = f"The source has no column '{parallel.column}' for parallel_read."
            raise DataError(what, cure=nearest(parallel.column, self._aliases))
        isolation = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        self._driver.execute(isolation)
        x, parts = found[0], parallel.partitions
        bounds = f"SELECT pg_export_snapshot(), min({x}), max({x}) FROM {self._rows}"
        snapshot, low, high = self._driver.execute(bounds).fetchone()
        if not isinstance(low, int | date | None):
            what = f"parallel_read cannot split the values of '{parallel.column}'."
            raise DataError(what, cure="Choose an integer, date or timestamp column.")
        cuts = [] if low is None else sorted({low + (high - low) * n // parts for n in range(1, parts)})
        edges = list(map(self._vendor.literal, cuts))
        between = (f"{x} >= {start} AND {x} < {end}" for start, end in pairwise(edges))
        conditions = [f"{x} < {edges[0]} OR {x} IS NULL", *between, f"{x} >= {edges[-1]}"] if edges else ["true"]
        setup = (*self.whole.setup, "BEGIN", isolation, f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        return [replace(self.whole, query=f"{self.whole.query} WHERE {where}", setup=setup) for where in conditions]


def _is_unbounded(column: Any) -> bool:
    return bool(column.type_code == _NUMERIC and column.precision is None)


def _type_of(column: Any) -> Type:
    is_decimal = column.type_code == _NUMERIC and not _is_unbounded(column)
    return number_type(column.precision, column.scale) if is_decimal else _BY_OID.get(column.type_code, STRING)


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
        raise DataError(what, cure="Cast or replace it in a `query`.") from error
    return values
