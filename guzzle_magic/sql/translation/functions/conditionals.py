"""Choosing among values, and testing for NULL."""

from __future__ import annotations

from guzzle_magic.sql.translation.casts import unify
from guzzle_magic.sql.translation.functions.registry import MANY, Call, function, template
from guzzle_magic.sql.translation.values import Value, reusing
from guzzle_magic.sql.types import BOOLEAN, DOUBLE, STRING, VOID

template("isnan", "coalesce(isnan({0}), false)", [DOUBLE], BOOLEAN)


@function("coalesce greatest least", 1, MANY)
@function("nvl ifnull", 2)
def _of_common_type(call: Call) -> Value:
    values = unify(call.values)
    name = call.name if call.name in ("greatest", "least") else "coalesce"
    return Value(f"{name}({', '.join(value.sql for value in values)})", values[0].type)


@function("if nvl2", 3)
def _if(call: Call) -> Value:
    test = call.arg(0, BOOLEAN) if call.name == "if" else f"{call.values[0].sql} IS NOT NULL"
    yes, no = unify(call.values[1:])
    return Value(f"CASE WHEN {test} THEN {yes.sql} ELSE {no.sql} END", yes.type)


@function("nullif", 2)
def _nullif(call: Call) -> Value:
    value, other = call.values

    def unless_equal(x: str) -> str:
        a, b = unify([Value(x, value.type), other])
        return f"CASE WHEN {a.sql} = {b.sql} THEN NULL ELSE {x} END"

    return Value(reusing(value.sql, unless_equal), value.type)


@function("isnull isnotnull", 1)
def _is_null(call: Call) -> Value:
    return Value(f"({call.values[0].sql} IS {'NOT ' if call.name == 'isnotnull' else ''}NULL)", BOOLEAN)


@function("raise_error", 1)
def _raise_error(call: Call) -> Value:
    return Value(f"error({call.arg(0, STRING)})", VOID)
