"""Choosing among values, testing for NULL, and the functions that are casts."""

from __future__ import annotations

import re
from dataclasses import replace

from guzzle_magic.engines.embedded.translator.casts import cast, compare, implicit, unify
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.values import Value, reusing, typed
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.types import BINARY, BOOLEAN, DOUBLE, FLOAT, INT, STRING, VOID

template("isnan", "coalesce(isnan({0}), false)", [DOUBLE], BOOLEAN)
template(
    "assert_true",
    "CASE WHEN {0} THEN NULL ELSE error(coalesce({1}, '')) END",
    [BOOLEAN, STRING],
    VOID,
    ["'An assert_true did not hold.'"],
)


@function("coalesce", 1, MANY)
@function("greatest least", 2, MANY)
@function("nvl ifnull", 2)
def _of_common_type(call: SqlCall) -> Value:
    values, name = unify(call.values), call.name if call.name in ("greatest", "least") else "coalesce"
    converts_text = values[0].type != STRING and any(value.type == STRING for value in call.values)
    if name != "coalesce" and (values[0].type.is_nested or converts_text):
        raise call.unsupported()
    return Value(f"{name}({', '.join(value.sql for value in values)})", values[0].type)


@function("if nvl2", 3)
def _if(call: SqlCall) -> Value:
    test = call.arg(0, BOOLEAN) if call.name == "if" else f"{call.values[0].sql} IS NOT NULL"
    yes, no = unify(call.values[1:])
    return Value(f"CASE WHEN {test} THEN {yes.sql} ELSE {no.sql} END", yes.type)


@function("nullif", 2)
@function("nullifzero", 1)
def _nullif(call: SqlCall) -> Value:
    value, other = (*call.values, typed("0", INT))[:2]

    def unless_equal(x: str, y: str) -> str:
        return f"CASE WHEN {compare('=', Value(x, value.type), replace(other, sql=y)).sql} THEN NULL ELSE {x} END"

    return Value(reusing([value.sql, other.sql], unless_equal), value.type)


@function("zeroifnull", 1)
def _zero_if_null(call: SqlCall) -> Value:
    value, zero = unify([call.values[0], typed("0", INT)])
    return Value(f"coalesce({value.sql}, {zero.sql})", value.type)


@function("nanvl", 2)
def _nanvl(call: SqlCall) -> Value:
    type_ = call.values[0].type if call.values[0].type == call.values[1].type == FLOAT else DOUBLE
    return Value(formula("CASE WHEN isnan({0}) THEN {1} ELSE {0} END", call.arg(0, type_), call.arg(1, type_)), type_)


@function("equal_null", 2)
def _equal_null(call: SqlCall) -> Value:
    return compare("IS NOT DISTINCT FROM", *call.values)


@function("between", 3)
def _between(call: SqlCall) -> Value:
    def within(*operands: str) -> str:
        value, low, high = (replace(given, sql=sql) for given, sql in zip(call.values, operands, strict=True))
        return f"({compare('>=', value, low).sql} AND {compare('<=', value, high).sql})"

    return Value(reusing([value.sql for value in call.values], within), BOOLEAN)


@function("decode", 2, MANY)
def _decode(call: SqlCall) -> Value:
    subject, *rest = call.values
    if len(rest) == 1:
        call.require_utf8(1)
        return cast(implicit(subject, BINARY), STRING)
    *results, default = unify([*rest[1::2], rest[-1] if len(rest) % 2 else typed("NULL", STRING)])
    tests = (compare("IS NOT DISTINCT FROM", subject, wanted).sql for wanted in rest[::2])
    branches = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=False))
    return Value(f"CASE {branches} ELSE {default.sql} END", default.type)


@function("boolean tinyint smallint int bigint float double decimal string binary date timestamp", 1)
def _cast(call: SqlCall) -> Value:
    return replace(cast(call.values[0], parse_type(call.name)), constant=None)


@function("typeof", 1)
def _typeof(call: SqlCall) -> Value:
    return Value(string(re.sub(r"`|(?<=[,:]) ", "", str(call.values[0].type))), STRING)


@function("isnull isnotnull", 1)
def _is_null(call: SqlCall) -> Value:
    return Value(f"({call.values[0].sql} IS {'NOT ' if call.name == 'isnotnull' else ''}NULL)", BOOLEAN)


@function("raise_error", 1)
def _raise_error(call: SqlCall) -> Value:
    return Value(f"error(coalesce({call.arg(0, STRING)}, ''))", VOID)
