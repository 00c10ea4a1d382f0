"""Rounding and other mathematics."""

from __future__ import annotations

from guzzle_magic.sql import types
from guzzle_magic.sql.translation.arithmetic import calculate
from guzzle_magic.sql.translation.casts import cast, implicit
from guzzle_magic.sql.translation.functions.registry import Call, function, template
from guzzle_magic.sql.translation.values import Value, reusing, typed
from guzzle_magic.sql.types import BIGINT, DOUBLE, MAX_PRECISION

template("sqrt", "CASE WHEN {0} < 0 THEN 'nan'::DOUBLE ELSE sqrt({0}) END", [DOUBLE], DOUBLE)
template("pow power", "pow({0}, {1})", [DOUBLE, DOUBLE], DOUBLE)


def number(value: Value) -> Value:
    return value if value.type.is_numeric else implicit(value, DOUBLE)


@function("abs", 1)
def _abs(call: Call) -> Value:
    value = number(call.values[0])
    return Value(f"abs({value.sql})", value.type)


@function("mod try_divide", 2)
def _operator(call: Call) -> Value:
    a, b = call.values
    return calculate("%", a, b) if call.name == "mod" else calculate("/", a, b, zero_gives_null=True)


@function("floor ceil ceiling", 1)
def _to_whole(call: Call) -> Value:
    value = number(call.values[0])
    if value.type.is_integer:
        return cast(value, BIGINT)
    precision, scale = value.type.precision, value.type.scale
    result = types.decimal(precision - scale + bool(scale), 0) if value.type.is_decimal else BIGINT
    return typed(f"{call.name}({value.sql})", result)


@function("round", 1, 2)
def _round(call: Call) -> Value:
    value, places = number(call.values[0]), int(call.constant(1, 0))
    source = value.type
    if source.is_integer:
        return value if places >= 0 else typed(f"round({value.sql}, {places})", source)
    if source.is_decimal:
        whole, scale = source.precision - source.scale + 1, max(0, min(source.scale, places))
        result = types.decimal(min(max(whole + scale, 1 - places), MAX_PRECISION), scale)
        wide = typed(value.sql, types.decimal(min(source.precision + 1, MAX_PRECISION), source.scale))
        return typed(f"round({wide.sql}, {places})", result)
    if not 0 <= places <= 15:
        raise call.unsupported()

    def half_up(x: str) -> str:
        exact = cast(Value(x, source), types.decimal(MAX_PRECISION, places), or_null=True)
        return f"coalesce({cast(exact, source).sql}, {x})"

    return Value(reusing(value.sql, half_up), source)
