"""Puts a MySQL session in a time zone. A server knows zones by name only once its time zone tables are loaded."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa
import sqlglot
from sqlalchemy.exc import OperationalError
from sqlglot import exp
from sqlglot.errors import SqlglotError

from guzzle_connectors.datastores.database.vendors.base import address_of, run
from guzzle_magic.errors import ConfigError

_UNKNOWN_ZONE = 1298
_ZONE, _IS_EXACT, _INSTANTS = "timezone", "is_timezone_exact", "timestamp_columns"
_FIRST_YEAR = 2000


def set_timezone(connection: sa.Connection, timezone: str) -> None:
    """A zone that the server does not know is given as its present offset."""
    zone = ZoneInfo(timezone)
    now, is_exact = datetime.now(zone), True
    try:
        connection.exec_driver_sql("SET time_zone = %s", ("+00:00" if timezone == "UTC" else timezone,))
    except OperationalError as error:
        if error.orig is None or error.orig.args[0] != _UNKNOWN_ZONE:
            raise
        connection.exec_driver_sql("SET time_zone = %s", (now.isoformat()[-len("+00:00") :],))
        seasons = (datetime(year, month, 1) for year in range(_FIRST_YEAR, now.year + 1) for month in (1, 7))
        is_exact = all(zone.utcoffset(day) == now.utcoffset() for day in seasons)
    connection.info.update({_ZONE: timezone, _IS_EXACT: is_exact})


def is_in_utc(connection: sa.Connection) -> bool:
    return connection.info.get(_ZONE) == "UTC"


def refuse_wrong_offset(connection: sa.Connection, sql: str) -> None:
    """With today's offset for the zone, SQL that works on a TIMESTAMP would be an hour out for half the year."""
    if connection.info.get(_IS_EXACT, True):
        return
    query = """SELECT DISTINCT lower(column_name) FROM information_schema.columns WHERE data_type = 'timestamp'
               AND (table_schema = database() OR table_schema NOT IN ('mysql', 'sys', 'performance_schema'))"""
    if _INSTANTS not in connection.info:
        connection.info[_INSTANTS] = set(run(connection, query).scalars())
    if column := _first_computed_with(sql, connection.info[_INSTANTS]):
        raise ConfigError(
            f"The SQL works on the TIMESTAMP column '{column}', and the server does not know the time zone"
            f" {connection.info[_ZONE]}.",
            where=address_of(connection.engine.url),
            cure="Load its time zone tables with mysql_tzinfo_to_sql, or give the endpoint `timezone: UTC` and write"
            " the SQL's times in UTC.",
        )


def _first_computed_with(sql: str, names: Collection[str]) -> str | None:
    if not (named := [name for name in sorted(names) if name in sql.lower()]):
        return None
    try:
        trees = [tree for tree in sqlglot.parse(sql, "mysql") if tree]
    except SqlglotError:
        return named[0]
    columns = (column for tree in trees for column in tree.find_all(exp.Column) if column.name.lower() in named)
    return next((column.name for column in columns if not _is_zone_free(column.parent)), None)


def _is_zone_free(use: exp.Expr | None) -> bool:
    """Selecting, sorting and testing for NULL need no zone. Nor does a watermark, which is a Unix time."""
    is_watermark = isinstance(use, exp.GTE) and isinstance(use.expression, exp.UnixToTime)
    return is_watermark or isinstance(use, exp.Select | exp.Alias | exp.Ordered | exp.Is)
