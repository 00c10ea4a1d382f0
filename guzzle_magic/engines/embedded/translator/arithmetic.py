"""+, -, *, /, % and div, with Spark's result types and its errors for overflow and zero."""

from __future__ import annotations

from guzzle_magic.engines.embedded.translator.casts import cast, decimal_operand
from guzzle_magic.engines.embedded.translator.decimals import with_decimals
from guzzle_magic.engines.embedded.translator.intervals import DAY
from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, reusing, typed
from guzzle_magic.engines.embedded.translator.zones import clock, on_the_clock
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.types import (
    BIGINT,
    DATE,
    DOUBLE,
    MONTH_INTERVAL,
    STRING,
    TIME_INTERVAL,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    Type,
    counts_months,
    interval_type,
    is_interval,
)

DAY_INTERVAL = interval_type(["day"])


def calculate(operator: str, a: Value, b: Value, *, or_null: bool = False) -> Value:
    """`or_null` turns overflow and division by zero into NULL."""
    has_time = any(v.type.is_temporal or is_interval(v.type) for v in (a, b))
    if or_null and STRING in (a.type, b.type):
        raise UnsupportedSql(f"a try_ function of {a.type} and {b.type}")
    if not has_time:
        a, b = _operands(operator, a, b)
    if operator in ("/", "%", "div"):
        b = _divisor(a, b, or_null)
    result = _apply(operator, a, b)
    if not or_null:
        return result
    attempt = binding([a.sql, b.sql], lambda x, y: f"TRY({_apply(operator, Value(x, a.type), Value(y, b.type)).sql})")
    return Value(attempt, result.type)


def _operands(operator: str, a: Value, b: Value) -> tuple[Value, Value]:
    common = DOUBLE if a.type == b.type == VOID else common_type([a.type, b.type])
    if not common.is_numeric:
        raise SqlError(f"'{operator}' needs numbers, found {a.type} and {b.type}.", cure="Add a CAST.")
    if common.is_decimal:
        return decimal_operand(a, common), decimal_operand(b, common)
    if operator == "div" and not common.is_integer:
        raise SqlError(f"'div' needs integers or decimals, found {common}.")
    wanted = {"/": DOUBLE, "div": BIGINT}.get(operator, common)
    return _keeping_constant(a, cast(cast(a, common), wanted)), _keeping_constant(b, cast(cast(b, common), wanted))


def _keeping_constant(old: Value, new: Value) -> Value:
    return Value(new.sql, new.type, old.constant if old.type.is_numeric else None)


def _divisor(a: Value, b: Value, or_null: bool) -> Value:
    if b.constant:
        return b
    problem = fail("Division by zero. Use try_divide or nullif to get NULL instead.")
    zero = "NULL" if or_null else problem

    def checked(y: str, x: str = "") -> str:
        return f"CASE WHEN {y} <> 0 THEN {y} WHEN {y} = 0 {x and f'AND {x} IS NOT NULL'} THEN {zero} END"

    return Value(reusing([b.sql] if or_null else [b.sql, a.sql], checked), b.type)


def _apply(operator: str, a: Value, b: Value) -> Value:
    if a.type.is_temporal or b.type.is_temporal:
        return _with_time(operator, a, b)
    if is_interval(a.type) or is_interval(b.type):
        return _with_intervals(operator, a, b)
    if a.type.is_decimal:
        return with_decimals(operator, a, b)
    if operator == "%" and a.type.is_integer and b.constant in (None, -1):
        # The smallest integer % -1 overflows in DuckDB.
        return typed(f"({a.sql} % CAST({b.sql} AS HUGEINT))", a.type)
    return Value(f"({a.sql} {'//' if operator == 'div' else operator} {b.sql})", a.type)


def interval_of(length: str, type_: Type, keyword: str = "CAST") -> Value:
    """Overflows where Spark does, which holds months in an int."""
    return typed(f"{keyword}({length} AS {'INT' if counts_months(type_) else 'BIGINT'})", type_)


def _with_intervals(operator: str, a: Value, b: Value) -> Value:
    if operator == "*" and is_interval(b.type):
        a, b = b, a
    if is_interval(a.type) and is_interval(b.type):
        common = common_type([a.type, b.type])
        if operator == "div":
            return Value(f"({a.sql} // {b.sql})", BIGINT)
        if operator in ("+", "-"):
            return interval_of(f"{a.sql} {operator} {b.sql}", common)
    elif operator in ("*", "/") and b.type.is_integer:
        # A half is rounded away from zero.
        quotient = "(2 * CAST({0} AS HUGEINT) + sign({0}) * abs(CAST({1} AS HUGEINT))) // (2 * CAST({1} AS HUGEINT))"
        length = f"{a.sql} * {b.sql}" if operator == "*" else reusing([a.sql, b.sql], quotient.format)
        return interval_of(length, MONTH_INTERVAL if counts_months(a.type) else TIME_INTERVAL)
    raise UnsupportedSql(f"{a.type} {operator} {b.type}")


def _with_time(operator: str, a: Value, b: Value) -> Value:
    if operator == "+" and not a.type.is_temporal:
        a, b = b, a
    if operator == "-" and a.type == b.type == DATE:
        return Value(f"(({a.sql} - {b.sql}) * {DAY})", DAY_INTERVAL)
    if operator == "-" and a.type.is_temporal and b.type.is_temporal:
        common = TIMESTAMP_NTZ if TIMESTAMP_NTZ in (a.type, b.type) else TIMESTAMP
        later, earlier = (clock(cast(v, common).sql) for v in (a, b))
        return Value(f"(epoch_us({later}) - epoch_us({earlier}))", TIME_INTERVAL)
    if operator in ("+", "-") and a.type == DATE and b.type.is_integer and b.type != BIGINT:
        return Value(f"({a.sql} {operator} {b.sql})", DATE)
    if operator in ("+", "-") and a.type.is_temporal and is_interval(b.type):
        return add_interval(a, Value(f"(0 {operator} {b.sql})", b.type))
    raise UnsupportedSql(f"{a.type} {operator} {b.type}")


def add_interval(start: Value, interval: Value) -> Value:
    """Months and whole days move the clock. What is left of a day is time that passes."""
    by_months = counts_months(interval.type)
    if start.type == DATE and interval.type == DAY_INTERVAL:
        return Value(f"({start.sql} + CAST({interval.sql} // {DAY} AS INT))", DATE)
    if start.type == TIMESTAMP_NTZ or (start.type == DATE and by_months):
        step = f"to_months(CAST({interval.sql} AS INT))" if by_months else f"to_microseconds({interval.sql})"
        return typed(f"({start.sql} + {step})", start.type)

    def moved(x: str, amount: str) -> str:
        if by_months:
            return on_the_clock(x, f"{clock(x)} + to_months(CAST({amount} AS INT))")
        same_time = on_the_clock(x, f"{clock(x)} + to_days(CAST({amount} // {DAY} AS INT))")
        return f"make_timestamptz(epoch_us({same_time}) + {amount} % {DAY})"

    return Value(reusing([cast(start, TIMESTAMP).sql, interval.sql], moved), TIMESTAMP)
