"""Between clock times and instants, by Java's rules for the hours that a change of zone repeats."""

from __future__ import annotations

import re
from contextvars import ContextVar

from guzzle_magic.engines.embedded.translator.values import binding
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.duckdb_quoting import string

SESSION = "current_setting('TimeZone')"
IS_UTC = ContextVar("is_utc", default=False)
"""Whether the session is known to be in UTC. Its SQL is then far shorter, and quicker to plan."""
REGION = r"[A-Z][A-Za-z]+(?:/[A-Z][\w+-]*)*"


def clock(instant: str) -> str:
    return f"CAST({instant} AS TIMESTAMP)"


def instant(clock_time: str) -> str:
    return f"make_timestamptz(epoch_us({clock_time}))" if IS_UTC.get() else instant_in(SESSION, clock_time)


def instant_in(zone: str, clock_time: str) -> str:
    """Of a clock time that occurs twice, Java takes the first and DuckDB the second."""

    def earlier(x: str) -> str:
        by_yesterday = f"timezone({zone}, {x} - INTERVAL 1 DAY) + INTERVAL 24 HOUR"
        return f"if(timezone({zone}, {by_yesterday}) = {x}, {by_yesterday}, timezone({zone}, {x}))"

    return binding(clock_time, earlier)


def is_zone(name: str) -> str:
    return f"TRY_CAST('2000-01-01 00:00:00 ' || {name} AS TIMESTAMPTZ) IS NOT NULL"


def on_the_clock(start: str, new_clock_time: str) -> str:
    """The instant with that clock time, under the same offset as `start` where that is possible."""

    def keeping_offset(x: str, wanted: str) -> str:
        moved = f"make_timestamptz(epoch_us({x}) + epoch_us({wanted}) - epoch_us({clock(x)}))"
        return f"if({clock(moved)} = {wanted}, {moved}, {instant(wanted)})"

    return binding([start, new_clock_time], keeping_offset)


def clock_in_named(name: str, moment: str) -> str:
    if (seconds := _fixed_offset(name)) is None:
        return f"timezone({string(name)}, {moment})"
    return f"make_timestamp(epoch_us({moment}) + {seconds * 1_000_000})"


def instant_in_named(name: str, clock_time: str) -> str:
    if (seconds := _fixed_offset(name)) is None:
        return instant_in(string(name), clock_time)
    return f"make_timestamptz(epoch_us({clock_time}) - ({seconds * 1_000_000}))"


def _fixed_offset(name: str) -> int | None:
    if name in ("UTC", "GMT", "Z"):
        return 0
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-7])(?::([0-5]\d))?", name):
        return int(f"{offset[1]}1") * (int(offset[2]) * 3_600 + int(offset[3] or 0) * 60)
    if not re.fullmatch(REGION, name):
        raise UnsupportedSql(f"the time zone '{name}'")
    return None
