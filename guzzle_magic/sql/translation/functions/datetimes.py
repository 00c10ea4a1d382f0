"""Dates, timestamps and their patterns."""

from __future__ import annotations

import re

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.patterns import Field, split_pattern, strftime_format
from guzzle_magic.sql.translation.casts import cast
from guzzle_magic.sql.translation.functions.registry import Call, function, template
from guzzle_magic.sql.translation.values import Value, fail, reusing, string, typed
from guzzle_magic.sql.types import BIGINT, DATE, INT, STRING, TIMESTAMP, TIMESTAMP_NTZ

_DATE_PARTS = {
    "year": "year({0})",
    "quarter": "quarter({0})",
    "month": "month({0})",
    "day dayofmonth": "day({0})",
    "dayofyear": "dayofyear({0})",
    "dayofweek": "dayofweek({0}) + 1",
    "weekday": "isodow({0}) - 1",
    "weekofyear": "weekofyear({0})",
}
for _names, _sql in _DATE_PARTS.items():
    template(_names, _sql, [DATE], INT)
for _name in ("hour", "minute", "second"):
    template(_name, f"{_name}({{0}})", [TIMESTAMP], INT)

template("current_date curdate", "CAST(now() AS DATE)", [], DATE)
template("current_timestamp now", "now()", [], TIMESTAMP)
template("date_add dateadd", "{0} + {1}", [DATE, INT], DATE)
template("date_sub", "{0} - {1}", [DATE, INT], DATE)
template("datediff date_diff", "{0} - {1}", [DATE, DATE], INT)
template("add_months", "{0} + to_months({1})", [DATE, INT], DATE)
template("last_day", "last_day({0})", [DATE], DATE)
template("make_date", "make_date({0}, {1}, {2})", [INT, INT, INT], DATE)
template("timestamp_micros", "make_timestamptz({0})", [BIGINT], TIMESTAMP)
template("unix_micros", "epoch_us({0})", [TIMESTAMP], BIGINT)


@function("date_part datepart", 2)
def _date_part(call: Call) -> Value:
    unit = call.constant(0).lower()
    if unit not in ("year", "quarter", "month", "week", "day", "hour", "minute"):
        raise UnsupportedSql(f"the date part '{unit}'")
    return typed(f"{unit}({call.arg(1, TIMESTAMP)})", INT)


@function("trunc date_trunc", 2)
def _truncate(call: Call) -> Value:
    unit, value, type_ = (1, 0, DATE) if call.name == "trunc" else (0, 1, TIMESTAMP)
    name = call.constant(unit).lower()
    name = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}.get(name, name)
    finer = ("day", "hour", "minute", "second") if type_ == TIMESTAMP else ()
    if name not in ("year", "quarter", "month", "week", *finer):
        raise UnsupportedSql(f"{call.name} to '{name}'")
    return typed(f"date_trunc('{name}', {call.arg(value, type_)})", type_)


@function("date_format", 2)
def _date_format(call: Call) -> Value:
    form = strftime_format(split_pattern(call.constant(1)))
    return Value(f"strftime(CAST({call.arg(0, TIMESTAMP)} AS TIMESTAMP), {string(form)})", STRING)


@function("to_date to_timestamp try_to_timestamp to_timestamp_ntz", 1, 2)
def _parse(call: Call) -> Value:
    target = {"to_date": DATE, "to_timestamp_ntz": TIMESTAMP_NTZ}.get(call.name, TIMESTAMP)
    or_null = call.name.startswith("try_")
    if len(call.nodes) == 1 or call.values[0].type.is_temporal:
        return cast(call.values[0], target, or_null=or_null)
    pattern = call.constant(1)
    parts = split_pattern(pattern)
    if any(isinstance(part, Field) and not part.regex for part in parts) or "y" not in pattern:
        raise UnsupportedSql(f"parsing by the pattern '{pattern}'")
    # DuckDB's strptime is lenient about widths and spaces, so the shape is checked first.
    shape = "".join(part.regex if isinstance(part, Field) else re.escape(part.text) for part in parts)
    form = strftime_format(parts)

    def parsed(x: str) -> str:
        moment = f"try_strptime({x}, {string(form)})"
        if "%y" in form:  # Java's two-digit years all lie in 2000 to 2099.
            moment = f"({moment} + to_years(if(year({moment}) < 2000, 100, 0)))"
        moment = f"CASE WHEN regexp_full_match({x}, {string(shape)}) THEN {moment} END"
        problem = fail(f"'{{}}' does not fit the pattern '{pattern}'.", quoting=x)
        return moment if or_null else f"coalesce({moment}, CASE WHEN {x} IS NOT NULL THEN {problem} END)"

    return typed(reusing(call.arg(0, STRING), parsed), target)
