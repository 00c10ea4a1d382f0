"""The schema of a sample of JSON or CSV. The sample is a literal, so its schema is a literal too."""

from __future__ import annotations

import json
import re
from functools import reduce
from typing import Any

from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DOUBLE, STRING, VOID, Column, Type

# The cells whose type is beyond doubt. Spark takes many other spellings for numbers and times.
_CELL_TYPES = {
    r"[+-]?\d{1,9}": "INT",
    r"[+-]?[1-9]\d{10,17}": "BIGINT",
    r"[+-]?\d{1,15}\.\d*[1-9]\d*|[+-]?\d{1,15}\.0+": "DOUBLE",
    "(?i)true|false": "BOOLEAN",
    r"[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])": "DATE",
    r"(?!NaN|Inf|T\d)[A-Za-z][^\"]*|": "STRING",
}


@function("schema_of_csv", 1)
def _schema_of_csv(call: SqlCall) -> Value:
    def type_of(cell: str) -> str:
        for spelling, type_ in _CELL_TYPES.items():
            if call.text(0) and re.fullmatch(spelling, cell, re.ASCII):
                return type_
        raise UnsupportedSql(f"schema_of_csv of the value '{cell}'")

    columns = (f"_c{n}: {type_of(cell)}" for n, cell in enumerate(call.text(0).split(",")))
    return _literal(f"STRUCT<{', '.join(columns)}>")


@function("schema_of_json", 1)
def _schema_of_json(call: SqlCall) -> Value:
    try:
        sample = json.loads(call.text(0), object_pairs_hook=_object_type)
    except ValueError as error:
        raise UnsupportedSql("schema_of_json of text that is not plain JSON") from error
    return _literal(_spelled(_type_of(sample)))


def _literal(text: str) -> Value:
    return Value(string(text), STRING, text)


def _object_type(members: list[tuple[str, Any]]) -> Type:
    names = [name for name, _ in members]
    if not names or "" in names or len(set(names)) < len(names):
        raise UnsupportedSql("schema_of_json of an empty object, or of an empty or repeated key")
    return types.struct(Column(name, _type_of(value)) for name, value in members)


def _type_of(value: Any) -> Type:
    if isinstance(value, Type):
        return value
    if isinstance(value, list):
        return types.array(reduce(_merged, map(_type_of, value), VOID))
    if value is None or value == "":
        return VOID
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise UnsupportedSql("schema_of_json of a number beyond a bigint")
    return {bool: BOOLEAN, int: BIGINT, float: DOUBLE, str: STRING}[type(value)]


def _merged(a: Type, b: Type) -> Type:
    if a == b or VOID in (a, b):
        return b if a == VOID else a
    if a.kind == b.kind == "array":
        return types.array(_merged(a.element, b.element))
    if a.kind == b.kind == "struct":
        fields: dict[str, Type] = {}
        for column in a.children + b.children:
            fields[column.name] = _merged(fields.get(column.name, VOID), column.type)
        if len({name.lower() for name in fields}) < len(fields):
            raise UnsupportedSql("schema_of_json of keys that differ only in letter case")
        return types.struct(Column(name, type_) for name, type_ in fields.items())
    return DOUBLE if {a, b} == {BIGINT, DOUBLE} else STRING


def _spelled(type_: Type) -> str:
    def name(text: str) -> str:
        return text if re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII) else f"`{text.replace('`', '``')}`"

    if type_.kind == "struct":
        columns = sorted(type_.children, key=lambda column: column.name.encode("utf-16-be", "surrogatepass"))
        return f"STRUCT<{', '.join(f'{name(c.name)}: {_spelled(c.type)}' for c in columns)}>"
    if type_.kind == "array":
        return f"ARRAY<{_spelled(type_.element)}>"
    return "STRING" if type_ == VOID else type_.kind.upper()
