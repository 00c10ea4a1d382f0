"""Exact decimal arithmetic, rounded half up to Spark's result type.

DuckDB divides decimals as doubles, and stops where a step needs more than 38 digits even
though the result does not. Those steps are done here in 128-bit integers.
"""

from __future__ import annotations

from decimal import Decimal

from guzzle_magic.engines.embedded.translator.values import (
    DIGITS_IN_64_BITS,
    Value,
    binding,
    reusing,
    signed,
    typed,
    unscaled,
)
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import bounded_decimal
from guzzle_magic.sql.duckdb_quoting import duckdb_type
from guzzle_magic.sql.types import BIGINT, MAX_PRECISION, Type


def with_decimals(operator: str, a: Value, b: Value) -> Value:
    (p1, s1), (p2, s2) = ((v.type.precision, v.type.scale) for v in (a, b))
    scale, whole = max(s1, s2), max(p1 - s1, p2 - s2)
    if operator == "/":
        scale = max(6, s1 + p2 + 1)
        return divide(a, b, bounded_decimal(p1 - s1 + s2 + scale, scale))
    if operator == "*":
        return _multiply(a, b, bounded_decimal(p1 + p2 + 1, s1 + s2))
    if operator in ("+", "-"):
        return _add(operator, a, b, bounded_decimal(whole + 1 + scale, scale))
    if whole + scale > MAX_PRECISION:
        raise UnsupportedSql(f"{a.type} {operator} {b.type}")
    a, b = (typed(v.sql, types.decimal(whole + scale, scale)) for v in (a, b))
    if operator == "div":
        return typed(signed(f"{unscaled(a)} // {unscaled(b)}", 64), BIGINT)
    return typed(f"({a.sql} % {b.sql})", types.decimal(min(p1 - s1, p2 - s2) + scale, scale))


def _add(operator: str, a: Value, b: Value, result: Type) -> Value:
    scale = max(a.type.scale, b.type.scale)
    exact = duckdb_type(types.decimal(result.precision, scale))

    def directly(x: str, y: str) -> str:
        return f"(CAST({x} AS {exact}) {operator} CAST({y} AS {exact}))"

    if result.scale == scale:
        return typed(directly(a.sql, b.sql), result)
    if scale > MAX_PRECISION - 2:
        raise UnsupportedSql(f"{a.type} {operator} {b.type}")

    def in_parts(x: str, y: str) -> str:
        whole = f"(CAST(trunc({x}) AS HUGEINT) {operator} CAST(trunc({y}) AS HUGEINT))"
        # The fraction borrows enough to have the total's sign, on which its rounding depends.
        lent = f"CAST(greatest(-2, least(2, {whole})) AS TINYINT)"
        fraction = f"{directly(f'{x} % 1', f'{y} % 1')} + {lent}"
        fits = f"abs({x}::DOUBLE) + abs({y}::DOUBLE) < 1e{MAX_PRECISION - scale - 1}"
        exactly = f"{typed(f'{whole} - {lent}', result).sql} + {typed(fraction, result).sql}"
        return f"CASE WHEN {fits} THEN {typed(directly(x, y), result).sql} ELSE {exactly} END"

    return Value(reusing([a.sql, b.sql], in_parts), result)


def _multiply(a: Value, b: Value, result: Type) -> Value:
    digits, scale = a.type.precision + b.type.precision, a.type.scale + b.type.scale
    if scale > MAX_PRECISION:
        raise UnsupportedSql(f"{a.type} * {b.type}")

    def directly(x: str, y: str) -> str:
        if digits > DIGITS_IN_64_BITS:  # DuckDB would otherwise keep the product in 64 bits.
            x = typed(x, types.decimal(max(a.type.precision, DIGITS_IN_64_BITS + 1), a.type.scale)).sql
        return typed(f"({x} * {y})", result).sql

    if digits <= MAX_PRECISION or result.scale == scale:
        return Value(directly(a.sql, b.sql), result)
    low = (scale - result.scale) // 2
    high = scale - result.scale - low

    def in_parts(x: str, y: str) -> str:
        x1, x0, y1, y0 = (
            f"({x} // {_ten(high)})",
            f"({x} % {_ten(high)})",
            f"({y} // {_ten(low)})",
            f"({y} % {_ten(low)})",
        )
        middle = f"{x1} * {y0} * {_ten(high - low)} + {x0} * {y1} + {x0} * {y0} // {_ten(low)}"
        return f"{x1} * {y1} + ({middle} + sign({x}) * sign({y}) * {_ten(high - 1)} * 5) // {_ten(high)}"

    def either(x: str, y: str) -> str:
        product = binding([unscaled(Value(x, a.type)), unscaled(Value(y, b.type))], in_parts)
        exactly = _scaled(product, result, result.scale)
        fits = f"abs({x}::DOUBLE * {y}::DOUBLE) < 1e{MAX_PRECISION - scale - 1}"
        return f"CASE WHEN {fits} THEN {directly(x, y)} ELSE {exactly} END"

    return Value(reusing([a.sql, b.sql], either), result)


def divide(a: Value, b: Value, result: Type) -> Value:
    """`b` must not be zero."""
    shift = result.scale + b.type.scale - a.type.scale
    if shift < 0:
        raise UnsupportedSql(f"{a.type} / {b.type}")

    fits = all(v.type.precision + v.type.scale <= DIGITS_IN_64_BITS for v in (a, b))
    if fits and max(a.type.precision + shift, result.precision) < DIGITS_IN_64_BITS - 1:
        # Ten times as fast. One digit more is kept, which the cast rounds half up.
        x, y = (f"CAST({v.sql} * {10**v.type.scale} AS BIGINT)" for v in (a, b))
        return Value(_scaled(f"{x} * {10 ** (shift + 1)} // {y}", result, result.scale + 1, DIGITS_IN_64_BITS), result)

    def quotient(x: str, y: str) -> str:
        room = MAX_PRECISION - 1 - shift
        at_once = f"(abs({x}) * {_ten(min(shift, MAX_PRECISION))} + abs({y}) // 2) // abs({y})"
        if a.type.precision > room:
            step = "lambda s, _: [s[1] * 10 + s[2] * 10 // s[3], s[2] * 10 % s[3], s[3]]"
            start = f"[abs({x}) // abs({y}), abs({x}) % abs({y}), abs({y})]"
            long_division = f"list_reduce(list_resize([{start}], {shift + 1}), {step})"
            by_digit = binding(long_division, lambda s: f"{s}[1] + if({s}[2] >= {s}[3] - {s}[2], 1, 0)")
            at_once = f"CASE WHEN abs({x}) >= {_ten(max(room, 0))} THEN {by_digit} ELSE {at_once} END"
        return f"sign({x}) * sign({y}) * ({at_once})"

    return Value(_scaled(binding([unscaled(a), unscaled(b)], quotient), result, result.scale), result)


def _ten(power: int) -> str:
    return f"'{10**power}'::HUGEINT"


def _scaled(digits: str, result: Type, scale: int, width: int = MAX_PRECISION) -> str:
    """The number whose last `scale` digits stand after the point."""
    unit = f"CAST('{Decimal(1).scaleb(-scale):f}' AS DECIMAL({width},{scale}))"
    return typed(f"(CAST({digits} AS DECIMAL({width},0)) * {unit})", result).sql
