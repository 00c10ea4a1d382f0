"""The parts of dates, timestamps and intervals, and calculating with them."""

from __future__ import annotations

from sqlglot import exp

from guzzle_magic.engines.embedded.translator import zones
from guzzle_magic.engines.embedded.translator.arithmetic import DAY_INTERVAL, add_interval
from guzzle_magic.engines.embedded.translator.casts import cast, implicit
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.intervals import DAY, MONTHS, SECOND, SIZES
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, or_fail, reusing, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.types import (
    BIGINT,
    DATE,
    DOUBLE,
    INT,
    MONTH_INTERVAL,
    STRING,
    TIME_INTERVAL,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    counts_months,
    fields_of,
    is_interval,
)

_SECONDS = types.decimal(8, 6)
_MILLIONTH = "0.000001::DECIMAL(7,6)"
_DATE_PARTS = {
    "year": "year({0})",
    "quarter": "quarter({0})",
    "month": "month({0})",
    "day dayofmonth": "day({0})",
    "dayofyear": "dayofyear({0})",
    "dayofweek": "dayofweek({0}) + 1",
    "weekday": "isodow({0}) - 1",
    "weekofyear": "weekofyear({0})",
    "unix_date": "{0} - DATE '1970-01-01'",
}
_EXTRACTED = {
    "year y years yr yrs": "year",
    "yearofweek": "isoyear",
    "quarter qtr": "quarter",
    "month mon mons months": "month",
    "week w weeks": "week",
    "day d days": "day",
    "dayofweek dow": "1 + dayofweek",
    "dayofweek_iso dow_iso": "isodow",
    "doy": "dayofyear",
    "hour h hours hr hrs": "hour",
    "minute m min mins minutes": "minute",
    "second s sec seconds secs": "second",
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

for _names, _sql in _DATE_PARTS.items():
    template(_names, _sql, [DATE], INT)
for _name, _size in (("seconds", SECOND), ("millis", 1_000), ("micros", 1)):
    _floor = f"(epoch_us({{0}}) - (epoch_us({{0}}) % {_size} + {_size}) % {_size}) // {_size}"
    template(f"unix_{_name}", "epoch_us({0})" if _size == 1 else _floor, [TIMESTAMP], BIGINT)

template("current_date curdate", "CAST(now() AS DATE)", [], DATE)
template("current_timestamp now", "now()", [], TIMESTAMP)
template("localtimestamp", "now()", [], TIMESTAMP_NTZ)
template("current_timezone", zones.SESSION, [], STRING)
template("add_months", "{0} + to_months({1})", [DATE, INT], DATE)
template("last_day", "last_day({0})", [DATE], DATE)
template("dayname", "strftime({0}, '%a')", [DATE], STRING)
template("monthname", "strftime({0}, '%b')", [DATE], STRING)
template("make_date", "make_date({0}, {1}, {2})", [INT, INT, INT], DATE)
template("date_from_unix_date", "DATE '1970-01-01' + {0}", [INT], DATE)
template("timestamp_millis", "make_timestamptz({0} * 1000)", [BIGINT], TIMESTAMP)
template("timestamp_micros", "make_timestamptz({0})", [BIGINT], TIMESTAMP)
template("make_ym_interval", "{0} * 12 + {1}", [INT, INT], MONTH_INTERVAL, ["0", "0"])
template(
    "make_dt_interval",
    "((CAST({0} AS BIGINT) * 24 + {1}) * 60 + {2}) * 60000000 + CAST({3} * 1000000::HUGEINT AS BIGINT)",
    [INT, INT, INT, types.decimal(18, 6)],
    TIME_INTERVAL,
    ["0"] * 4,
)


@function("make_interval", 0, 7)
def _make_interval(call: SqlCall) -> Value:
    raise UnsupportedSql("make_interval, unless it directly follows a date or timestamp and + or -")


@function("+make_interval -make_interval", 1, 8)
def _add_calendar_interval(call: SqlCall) -> Value:
    """No type here holds months, days and time at once, so they are added in turn, as Spark adds them."""
    start, sign = call.values[0], call.name[0]
    if not start.type.is_temporal:
        raise UnsupportedSql(f"{start.type} {sign} make_interval")
    years, months, weeks, days, hours, minutes = (call.arg(n, INT, "0") for n in range(1, 7))
    seconds = call.arg(7, types.decimal(18, 6), "0")
    moved = add_interval(start, Value(f"(0 {sign} ({years} * 12 + {months}))", MONTH_INTERVAL))
    moved = add_interval(moved, Value(f"(0 {sign} CAST({weeks} * 7 + {days} AS BIGINT) * {DAY})", DAY_INTERVAL))
    micros = f"((CAST({hours} AS BIGINT) * 60 + {minutes}) * 60000000 + CAST({seconds} * 1000000::HUGEINT AS BIGINT))"
    if start.type == DATE:
        problem = fail("Hours, minutes and seconds cannot be added to a date. Cast it to a timestamp.")
        sql = "CASE WHEN {1} = 0 THEN {0} WHEN {1} <> 0 AND {0} IS NOT NULL THEN " + f"{problem} END"
        return Value(formula(sql, moved.sql, micros), DATE)
    make = "make_timestamptz" if start.type == TIMESTAMP else "make_timestamp"
    return Value(f"{make}(epoch_us({moved.sql}) {sign} {micros})", start.type)


def _clock(call: SqlCall, index: int) -> str:
    value = call.value(index)
    return value.sql if value.type == TIMESTAMP_NTZ else zones.clock(implicit(value, TIMESTAMP).sql)


@function("hour minute second", 1)
def _time_part(call: SqlCall) -> Value:
    return typed(f"{call.name}({_clock(call, 0)})", INT)


@function("timestamp_seconds", 1)
def _timestamp_seconds(call: SqlCall) -> Value:
    seconds = call.values[0]
    if not seconds.type.is_numeric or seconds.type.scale > 6:
        raise call.unsupported()
    return cast(seconds, TIMESTAMP)


@function("date_part datepart extract", 2)
def _date_part(call: SqlCall) -> Value:
    part = next((part for names, part in _EXTRACTED.items() if call.text(0).lower() in names.split()), None)
    source = call.values[1]
    if part is None or (is_interval(source.type) and part not in fields_of(source.type)):
        raise UnsupportedSql(f"the date part '{call.text(0)}' of {source.type}")
    if part == "second":
        micros = f"({source.sql} % 60000000)" if is_interval(source.type) else f"microsecond({_clock(call, 1)})"
        return typed(f"{micros} * {_MILLIONTH}", _SECONDS)
    if not is_interval(source.type):
        return typed(f"{part}({_clock(call, 1)})", INT)
    if cycle := {"month": 12, "hour": 24, "minute": 60}.get(part):
        return typed(f"{source.sql} // {SIZES[part]} % {cycle}", types.TINYINT)
    return typed(f"{source.sql} // {SIZES[part]}", INT)


@function("trunc date_trunc", 2)
def _truncate(call: SqlCall) -> Value:
    name = call.text(1 if call.name == "trunc" else 0).lower()
    name = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}.get(name, name)
    if name not in (SIZES if call.name == "date_trunc" else (*MONTHS, "week")):
        raise UnsupportedSql(f"{call.name} to '{name}'")
    if call.name == "trunc":
        return typed(f"date_trunc('{name}', {call.arg(0, DATE)})", DATE)

    def truncated(x: str) -> str:
        start = f"date_trunc('{name}', {zones.clock(x)})"
        return zones.instant(start) if name in (*MONTHS, "week") else zones.on_the_clock(x, start)

    return Value(reusing(call.arg(1, TIMESTAMP), truncated), TIMESTAMP)


@function("next_day", 2)
def _next_day(call: SqlCall) -> Value:
    name = call.text(1).lower()
    number = next((n for n, day in enumerate(_WEEKDAYS, 1) if name in (day, day[:2], day[:3])), None)
    if number is None:
        raise UnsupportedSql(f"next_day to '{name}'")
    return Value(formula(f"({{0}} + CAST(({number + 6} - isodow({{0}})) % 7 + 1 AS INT))", call.arg(0, DATE)), DATE)


def _unit(call: SqlCall) -> str:
    node = call.nodes[0]
    if not isinstance(node, exp.Column) or node.name.lower() not in SIZES:
        raise UnsupportedSql(f"{call.name} with the unit {node.name}")
    return node.name.lower()


@function("date_add dateadd", 2, 3)
@function("date_sub", 2)
@function("timestampadd", 3)
def _add(call: SqlCall) -> Value:
    if len(call.nodes) == 2:
        if call.values[1].type not in (types.TINYINT, types.SMALLINT, INT, STRING, types.VOID):
            raise call.unsupported()
        return Value(f"({call.arg(0, DATE)} {'-' if call.name == 'date_sub' else '+'} {call.arg(1, INT)})", DATE)
    unit, start = _unit(call), call.value(2)
    amount = f"({implicit(call.value(1), BIGINT).sql} * {SIZES[unit]})"
    start = start if start.type == TIMESTAMP_NTZ else implicit(start, TIMESTAMP)
    if start.type == TIMESTAMP and unit not in (*MONTHS, "week", "day"):
        return Value(f"make_timestamptz(epoch_us({start.sql}) + {amount})", TIMESTAMP)
    return add_interval(start, Value(amount, MONTH_INTERVAL if unit in MONTHS else TIME_INTERVAL))


@function("datediff date_diff", 2, 3)
@function("timestampdiff", 3)
def _difference(call: SqlCall) -> Value:
    if len(call.nodes) == 2:
        return typed(f"{call.arg(0, DATE)} - {call.arg(1, DATE)}", INT)
    unit, whole = _unit(call), "epoch_us({1}) - epoch_us({0})"
    if unit in MONTHS:
        # As Java counts: a last day that is not complete is dropped, and then the days of the month decide.
        days, hours = (f"sign(epoch(CAST({{1}} AS {to})) - epoch(CAST({{0}} AS {to})))" for to in ("DATE", "TIME"))
        last = f"(CAST({{1}} AS DATE) + CAST(if({days} = -{hours}, {hours}, 0) AS INT))"
        whole = f"(datediff('month', {{0}}, {last}) * 32 + day({last}) - day({{0}})) // 32"
    start, end = (zones.clock(implicit(call.value(n), TIMESTAMP).sql) for n in (1, 2))
    return typed(f"({formula(whole, start, end)}) // {SIZES[unit]}", BIGINT)


@function("months_between", 2, 3)
def _months_between(call: SqlCall) -> Value:
    def months(a: str, b: str) -> str:
        x, y = (f"CAST({moment} AS DATE)" for moment in (a, b))
        into_day = [
            f"(epoch_us({m}) - epoch_us({zones.instant(zones.clock(d))})) // {SECOND}" for m, d in ((a, x), (b, y))
        ]
        whole = f"CAST(datediff('month', {y}, {x}) AS DOUBLE)"
        exact = f"({whole} + ((day({x}) - day({y})) * 86400 + {into_day[0]} - {into_day[1]}) / {31 * DAY // SECOND})"
        is_whole = f"day({x}) = day({y}) OR ({x} = last_day({x}) AND {y} = last_day({y}))"
        return f"if({is_whole}, {whole}, {f'floor({exact} * 1e8 + 0.5) / 1e8' if call.constant(2, True) else exact})"

    return Value(binding([call.arg(0, TIMESTAMP), call.arg(1, TIMESTAMP)], months), DOUBLE)


@function("from_utc_timestamp to_utc_timestamp", 2)
def _shift(call: SqlCall) -> Value:
    moment, zone = call.arg(0, TIMESTAMP), call.text(1)
    if call.name == "from_utc_timestamp":
        return Value(f"make_timestamptz(epoch_us({zones.clock_in_named(zone, moment)}))", TIMESTAMP)
    return Value(zones.instant_in_named(zone, zones.clock_in_named("UTC", moment)), TIMESTAMP)


@function("convert_timezone", 2, 3)
def _convert_timezone(call: SqlCall) -> Value:
    last = len(call.nodes) - 1
    local = call.arg(last, TIMESTAMP_NTZ)
    moment = zones.instant_in_named(call.text(0), local) if last == 2 else zones.instant(local)
    return Value(zones.clock_in_named(call.text(last - 1), moment), TIMESTAMP_NTZ)


@function("make_timestamp make_timestamp_ltz try_make_timestamp try_make_timestamp_ltz", 1, 7)
@function("make_timestamp_ntz try_make_timestamp_ntz", 6)
def _make_timestamp(call: SqlCall) -> Value:
    if call.name.endswith("make_timestamp") and [value.type for value in call.values] == [DATE]:
        return cast(call.values[0], TIMESTAMP)
    if len(call.nodes) < 6:
        raise call.unsupported()
    valid = (
        "CASE WHEN {3} BETWEEN 0 AND 23 AND {4} BETWEEN 0 AND 59 AND {5} BETWEEN 0 AND 60"
        " THEN TRY(make_timestamp({0}, {1}, {2}, {3}, {4}, 0)) + to_microseconds(CAST({5} * 1000000 AS BIGINT)) END"
    )
    if not call.name.startswith("try_"):
        valid = or_fail(valid, "{5} + {0} + {1} + {2} + {3} + {4}", fail("There is no such date and time."))
    fields = [*(call.arg(n, INT) for n in range(5)), f"CAST({call.arg(5, types.decimal(16, 6))} AS DECIMAL(38,6))"]
    local = binding(fields, valid.format)
    if call.name.endswith("ntz"):
        return Value(local, TIMESTAMP_NTZ)
    return Value(
        zones.instant_in_named(call.text(6), local) if len(call.nodes) == 7 else zones.instant(local), TIMESTAMP
    )


@function("window_time", 1)
def _window_time(call: SqlCall) -> Value:
    window = call.nested(0, "struct")
    if [(c.name, c.type) for c in window.type.children] != [("start", TIMESTAMP), ("end", TIMESTAMP)]:
        raise call.unsupported()
    return Value(f"make_timestamptz(epoch_us({member(window, 'end').sql}) - 1)", TIMESTAMP)


@function("time_bucket", 2, 3)
def _time_bucket(call: SqlCall) -> Value:
    size, time = call.values[:2]
    is_even = time.type == TIMESTAMP_NTZ or (time.type == TIMESTAMP and zones.IS_UTC.get())
    if not (is_even and is_interval(size.type) and (size.constant or 0) > 0):
        raise call.unsupported()
    if len(call.nodes) == 3 and (call.values[2].type != time.type or call.nodes[2].find(exp.Column)):
        raise call.unsupported()

    def start(moment: str, origin: str) -> str:
        if not counts_months(size.type):
            passed = f"(epoch_us({moment}) - epoch_us({origin}))"
            return f"{moment} - to_microseconds(({passed} % {size.sql} + {size.sql}) % {size.sql})"
        months = f"CAST(floor(datediff('month', {origin}, {moment}) / {size.sql}) AS INT) * {size.sql}"
        latest, previous = (f"{origin} + to_months({months} - {back})" for back in (0, size.sql))
        return f"if({latest} > {moment}, {previous}, {latest})"

    origin = _clock(call, 2) if len(call.nodes) == 3 else "TIMESTAMP '1970-01-01'"
    return cast(Value(f"({reusing([_clock(call, 1), origin], start)})", TIMESTAMP_NTZ), time.type)
