"""+, -, *, /, % and div, with Spark's result types and its errors for overflow and zero."""

from __future__ import annotations

from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.translation.casts import cast
from guzzle_magic.sql.translation.coercion import as_decimal, bounded_decimal, common_type
from guzzle_magic.sql.translation.values import Value, fail, reusing, typed
from guzzle_magic.sql.types import (
    BIGINT,
    DATE,
    DOUBLE,
    MAX_PRECISION,
    MONTH_INTERVAL,
    STRING,
    TIME_INTERVAL,
    TIMESTAMP,
    VOID,
    Type,
)

_INTERVALS = (MONTH_INTERVAL, TIME_INTERVAL)


def calculate(operator: str, a: Value, b: Value, *, zero_gives_null: bool = False) -> Value:
    if any(v.type.is_temporal or v.type in _INTERVALS for v in (a, b)):
        return _with_time(operator, a, b)
    if a.type == b.type == VOID:
        a, b = cast(a, DOUBLE), cast(b, DOUBLE)
    common = common_type([a.type, b.type])
    if not common.is_numeric:
        raise SqlError(f"'{operator}' needs numbers, found {a.type} and {b.type}.", cure="Add a CAST.")
    if common.is_decimal:
        a, b = decimal_operand(a, common), decimal_operand(b, common)
    else:
        common = DOUBLE if operator == "/" else BIGINT if operator == "div" and common.is_integer else common
        a, b = (cast(cast(v, common_type([a.type, b.type])), common) for v in (a, b))
    if operator in ("/", "%", "div"):
        b = _divisor(a, b, zero_gives_null)
    if common.is_decimal:
        return _with_decimals(operator, a, b)
    if operator == "div" and not common.is_integer:
        raise SqlError(f"'div' needs integers or decimals, found {common}.")
    return Value(f"({a.sql} {'//' if operator == 'div' else operator} {b.sql})", common)


def decimal_operand(value: Value, other: Type) -> Value:
    """An integer literal takes part with only the digits that it has."""
    if value.type.is_integer and value.constant is not None:
        return cast(value, types.decimal(len(str(abs(value.constant))), 0))
    return cast(value, other if value.type == VOID else as_decimal(value.type))


def _divisor(a: Value, b: Value, zero_gives_null: bool) -> Value:
    if zero_gives_null:
        return typed(f"nullif({b.sql}, 0)", b.type)
    problem = fail("Division by zero. Use try_divide or nullif to get NULL instead.")
    zero = f"CASE WHEN {a.sql} IS NOT NULL THEN {problem} END"
    return Value(reusing(b.sql, lambda x: f"CASE WHEN {x} = 0 THEN {zero} ELSE {x} END"), b.type)


def _with_decimals(operator: str, a: Value, b: Value) -> Value:
    (p1, s1), (p2, s2) = ((v.type.precision, v.type.scale) for v in (a, b))
    scale = max(s1, s2)
    if operator == "/":
        scale = max(6, s1 + p2 + 1)
        return divide_decimals(a, b, bounded_decimal(p1 - s1 + s2 + scale, scale))
    if operator == "div":
        return typed(f"({_unscaled(a, scale)} // {_unscaled(b, scale)})", BIGINT)
    if operator == "*":
        if s1 + s2 > MAX_PRECISION:
            raise UnsupportedSql(f"{a.type} * {b.type}")
        if p1 + p2 > 18:  # DuckDB would otherwise keep the product in 64 bits.
            a = typed(a.sql, types.decimal(MAX_PRECISION, s1))
        return typed(f"({a.sql} * {b.sql})", bounded_decimal(p1 + p2 + 1, s1 + s2))
    whole = min(p1 - s1, p2 - s2) if operator == "%" else max(p1 - s1, p2 - s2) + 1
    exact = types.decimal(min(max(p1 - s1, p2 - s2) + 1 + scale, MAX_PRECISION), scale)
    result = f"({typed(a.sql, exact).sql} {operator} {typed(b.sql, exact).sql})"
    return typed(result, bounded_decimal(whole + scale, scale))


def divide_decimals(a: Value, b: Value, result: Type) -> Value:
    """Exact and rounded half up, in 128-bit integers: DuckDB's `/` would give a double."""
    # One more digit than the result needs decides the rounding.
    shift = result.scale + 1 + b.type.scale
    scale = max(shift, a.type.scale)
    tenths = f"({_unscaled(a, scale)} // {_unscaled(b, b.type.scale + scale - shift)})"
    digits = reusing(tenths, lambda x: f"(({x} + sign({x}) * 5) // 10)")
    unit = f"CAST('1e-{result.scale}' AS DECIMAL({MAX_PRECISION},{result.scale}))"
    return typed(f"(CAST({digits} AS DECIMAL({MAX_PRECISION},0)) * {unit})", result)


def _unscaled(value: Value, scale: int) -> str:
    """The value times 10^scale, as an integer."""
    digits = f"CAST(replace(CAST({value.sql} AS VARCHAR), '.', '') AS HUGEINT)"
    return f"({digits} * CAST('{10 ** (scale - value.type.scale)}' AS HUGEINT))"


def _with_time(operator: str, a: Value, b: Value) -> Value:
    if operator == "+" and not a.type.is_temporal and b.type.is_temporal:
        a, b = b, a
    if operator in ("+", "-"):
        result = f"({a.sql} {operator} {b.sql})"
        if a.type == b.type and a.type in _INTERVALS:
            return Value(result, a.type)
        if a.type == DATE and b.type.is_integer and b.type != BIGINT:
            return Value(result, DATE)
        if a.type == DATE and (b.type == MONTH_INTERVAL or b.constant == "DAY"):
            return typed(result, DATE)
        if a.type == DATE and b.type == TIME_INTERVAL:
            return _with_time(operator, cast(a, TIMESTAMP), b)
        if a.type.is_temporal and b.type in _INTERVALS and STRING not in (a.type, b.type):
            return Value(result, a.type)
    raise UnsupportedSql(f"{a.type} {operator} {b.type}")
