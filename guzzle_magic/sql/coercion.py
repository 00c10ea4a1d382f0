"""Spark's ANSI rules for the type that operands are brought to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.types import (
    BIGINT,
    DOUBLE,
    STRING,
    VOID,
    Column,
    Type,
    counts_months,
    fields_of,
    find,
    interval_type,
    is_interval,
)

_TEMPORAL_ORDER = (types.DATE, types.TIMESTAMP_NTZ, types.TIMESTAMP)


def common_type(all_types: Sequence[Type]) -> Type:
    """The type of a CASE, UNION or IN over values of these types."""
    return reduce(_wider, all_types, VOID)


def _wider(a: Type, b: Type) -> Type:
    if a == b or b == VOID:
        return a
    if a == VOID:
        return b
    if STRING in (a, b):
        other = a if b == STRING else b
        if other.is_numeric:
            return BIGINT if other.is_integer else DOUBLE
        if is_interval(other):
            raise UnsupportedSql("a string as an interval")
        if other.is_temporal or other in (types.BOOLEAN, types.BINARY):
            return other
    elif a.is_integer and b.is_integer:
        return max(a, b, key=lambda type_: types.INTEGER_DIGITS[type_.kind])
    elif a.is_numeric and b.is_numeric:
        return DOUBLE if a.is_floating or b.is_floating else _wider_decimal(as_decimal(a), as_decimal(b))
    elif a.is_temporal and b.is_temporal:
        return max(a, b, key=_TEMPORAL_ORDER.index)
    elif is_interval(a) and is_interval(b) and counts_months(a) == counts_months(b):
        return interval_type([*fields_of(a), *fields_of(b)])
    elif a.kind == b.kind and _field_names(a) == _field_names(b):
        pairs = zip(a.children, b.children, strict=True)
        return replace(a, children=tuple(Column(x.name, _wider(x.type, y.type)) for x, y in pairs))
    elif a.kind == b.kind == "struct" and len(a.children) == len(b.children):
        raise UnsupportedSql("structs whose fields have different names, side by side")
    raise SqlError(f"The types {a} and {b} do not go together.", cure="Cast one of them.")


def _field_names(type_: Type) -> list[str]:
    return [child.name.lower() for child in type_.children]


def as_decimal(type_: Type) -> Type:
    return types.decimal(types.INTEGER_DIGITS[type_.kind], 0) if type_.is_integer else type_


def _wider_decimal(a: Type, b: Type) -> Type:
    whole = max(a.precision - a.scale, b.precision - b.scale)
    scale = min(max(a.scale, b.scale), types.MAX_PRECISION - whole)
    return types.decimal(whole + scale, scale)


def bounded_decimal(precision: int, scale: int) -> Type:
    """An arithmetic result's type. Past 38 digits Spark gives up scale, down to six places."""
    if precision <= types.MAX_PRECISION:
        return types.decimal(precision, scale)
    return types.decimal(types.MAX_PRECISION, max(types.MAX_PRECISION - (precision - scale), min(scale, 6)))


def can_store(source: Type, target: Type) -> bool:
    """Whether Spark casts on its own accord when a value is written to a column."""
    if source.is_nested:
        pairs = zip(source.children, target.children, strict=False)
        same_shape = source.kind == target.kind and len(source.children) == len(target.children)
        return same_shape and all(can_store(a.type, b.type) for a, b in pairs)
    return (
        source in (target, VOID)
        or target == STRING
        or (source.is_numeric and target.is_numeric)
        or (source.is_temporal and target.is_temporal)
    )


def holding_both(a: Type, b: Type) -> Type:
    """The type for a column that two files type differently. Fields are paired by name."""
    if VOID in (a, b) or a == b or (a.is_numeric and b.is_numeric) or (a.is_temporal and b.is_temporal):
        return common_type([a, b])
    if a.is_nested and a.kind == b.kind:
        shared = (replace(x, type=holding_both(x.type, (find(b.children, x.name) or x).type)) for x in a.children)
        return replace(a, children=(*shared, *(y for y in b.children if not find(a.children, y.name))))
    return STRING
