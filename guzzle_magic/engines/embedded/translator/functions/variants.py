"""The VARIANT type: `parse_json`, `variant_get` and their family, which the `:` operator and casts also call.

A variant is held as JSON text in which each number is a string that starts with a mark. DuckDB would otherwise read
numbers as doubles, and lose digits that Spark keeps.
"""

from __future__ import annotations

import re

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, fail, or_fail, refuse, typed
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.parsing import parse_cast_type
from guzzle_magic.sql.types import BOOLEAN, DOUBLE, INT, STRING, TIMESTAMP, VARIANT, VOID, Column, Type

_MARK = "\ufdd0"  # Unicode sets it aside for a program's own use.
_STRING = r'"(?:[^"\\]|\\.)*"'
_STEP = r"""\.([^.\[]+)|\['([^'?]+)'\]|\["([^"?]+)"\]|\[(\d{1,9})\]"""
_ENTRY = types.struct([Column("pos", INT), Column("key", STRING), Column("value", VARIANT)])


@function("parse_json try_parse_json", 1)
def _parse_json(call: SqlCall) -> Value:
    def parsed(x: str) -> str:
        malformed = "NULL" if call.name.startswith("try") else fail("'{}' is not JSON. Use try_parse_json.", quoting=x)
        is_lax = rf"regexp_matches(regexp_replace({x}, '{_STRING}', '0', 'g'), ',\s*[\]}}]|(?i:nan|inf)')"
        objects = f"list_append(json_keys({x}, '$..*'), json_keys({x}))"
        repeats_a_key = f"list_bool_or({each(objects, lambda keys: f'list_unique({keys}) < len({keys})')})"
        marked = rf"""regexp_replace({x}, '({_STRING})|(-?\d[\d.eE+-]*)', '\1"{_MARK}\2"', 'g')"""
        return (
            rf"CASE WHEN regexp_matches({x}, '{_MARK}|(?i:\\ufdd0)') THEN {refuse('JSON with the character U+FDD0')}"
            f" WHEN json_valid({x}) THEN CASE WHEN {is_lax} OR {repeats_a_key} THEN {malformed}"
            f""" ELSE CAST(json(replace({marked}, '"{_MARK}"', '')) AS VARCHAR) END"""
            f" WHEN {_may_start_with_json(x)} THEN {refuse('JSON that is only nearly valid')}"
            f" WHEN {x} IS NOT NULL THEN {malformed} END"
        )

    return Value(binding(call.arg(0, STRING), parsed), VARIANT)


def _may_start_with_json(x: str) -> str:
    """Spark reads the first value and ignores what follows it. It also takes half of a surrogate pair."""
    ends = each(f"range(1, length({x}))", lambda n: f"if({x}[{n}] IN ('}}', ']'), json_valid({x}[:{n}]), false)")
    return rf"""(regexp_matches({x}, '^\s*(?:[-\d"]|true|false|null)|\\u[dD]') OR list_bool_or({ends}))"""


@function("variant_get try_variant_get", 2, 3)
def _variant_get(call: SqlCall) -> Value:
    path = call.text(1)
    if not re.fullmatch(rf"\$(?:{_STEP})*", path):
        raise UnsupportedSql(f"the path '{path}'")
    found = _variant(call)
    if steps := re.findall(_STEP, path):
        place = "".join(f"[{index}]" if index else _key("".join(names)) for *names, index in steps)
        found = f"CAST(json_extract({found}, {string(f'${place}')}) AS VARCHAR)"
    type_ = parse_cast_type(call.text(2, "variant"))
    return typed(_read(found, type_, or_null=call.name.startswith("try")), type_)


def _key(name: str) -> str:
    if re.search(r'["\\]', name):
        raise UnsupportedSql(f"the key '{name}' in a path")
    return f'."{name}"'


@function("is_variant_null", 1)
def _is_variant_null(call: SqlCall) -> Value:
    return Value(f"({_variant(call)} IS NOT DISTINCT FROM 'null')", BOOLEAN)


@function("cast-to-variant to_variant_object", 1)
def _to_variant(call: SqlCall) -> Value:
    """A cast takes no struct or map, and to_variant_object no plain value."""
    value = call.value(0)
    if not value.type.is_nested if call.name == "to_variant_object" else value.type.holds("struct", "map"):
        raise UnsupportedSql(f"this way to make a variant of {value.type}")
    return typed(_written(value), VARIANT)


def _written(value: Value) -> str:
    """Only for the types that JSON tells apart: a date, say, would come back as a string."""
    type_ = value.type

    def part(sql: str, of: Type) -> str:
        return f"coalesce({_written(Value(sql, of))}, 'null')"

    def text(x: str) -> str:
        return f"CASE WHEN contains({x}, '{_MARK}') THEN {refuse('the character U+FDD0')} ELSE to_json({x}) END"

    def entry(x: str) -> str:
        return f"{text(f'{x}.key')} || ':' || {part(f'{x}.value', type_.element)}"

    def fields(x: str) -> str:
        pairs = (
            f"{text(string(c.name))} || ':' || {part(f'{x}.{identifier(c.name)}', c.type)}" for c in type_.children
        )
        return f"CASE WHEN {x} IS NOT NULL THEN '{{' || concat_ws(',', {', '.join(pairs)}) || '}}' END"

    if type_ in (VARIANT, VOID, BOOLEAN):
        return f"CAST({value.sql} AS VARCHAR)"
    if type_.is_integer or type_.is_decimal:
        return f"""('"{_MARK}' || {cast(value, STRING).sql} || '"')"""
    if type_ == STRING:
        return binding(value.sql, lambda x: f"CASE WHEN {x} IS NOT NULL THEN CAST({text(x)} AS VARCHAR) END")
    if type_.kind == "array":
        return f"('[' || array_to_string({each(value.sql, lambda x: part(x, type_.element))}, ',') || ']')"
    if type_.kind == "map" and type_.children[0].type == STRING:
        return f"('{{' || array_to_string({each(f'map_entries({value.sql})', entry)}, ',') || '}}')"
    if type_.kind != "struct":
        raise UnsupportedSql(f"a variant of {type_}")
    return binding(value.sql, fields)


@function("variant_explode variant_explode_outer", 1)
def _entries(call: SqlCall) -> Value:
    """For `inline` to spread: an array's items, or an object's fields in the order of their names."""
    if not (call.nodes[0].parent and call.nodes[0].parent.meta.get("is_table")):
        raise SqlError(f"{call.name} is a table function.", cure=f"Write FROM t, LATERAL {call.name}(...).")

    def listed(x: str) -> str:
        values = f"if(json_type({x}) = 'OBJECT', json_extract({x}, '$.*'), json_extract({x}, '$[*]'))"
        entry = "struct_pack(pos := entry_number - 1, key := entry[2], value := entry[1])"
        return f"list_transform(list_zip({values}, json_keys({x})), lambda entry, entry_number: {entry})"

    return typed(binding(f"json_normalize({_variant(call)})", listed), types.array(_ENTRY))


def variant_json(x: str) -> str:
    """As Spark writes it: keys in order, and numbers without trailing zeros."""
    zero = rf"""regexp_replace(json_normalize({x}), '"{_MARK}-0(\.0*)?"', '0', 'g')"""
    plain = rf"""regexp_replace({zero}, '"{_MARK}(-?\d{{1,19}})(?:\.0*|(\.\d{{0,18}}[1-9])0*)?"', '\1\2', 'g')"""
    problem = refuse("writing a variant with an exponent or a very long number as JSON")
    return binding(plain, lambda text: f"CASE WHEN contains({text}, '{_MARK}') THEN {problem} ELSE {text} END")


def _variant(call: SqlCall) -> str:
    if (value := call.value(0)).type not in (VARIANT, VOID):
        raise UnsupportedSql(f"`:` or {call.name} on {value.type}, which Spark wants to go through parse_json first")
    return typed(value.sql, VARIANT).sql


def _read(variant: str, type_: Type, *, or_null: bool) -> str:
    def read(x: str) -> str:
        result = _nested(x, type_, or_null) if type_.is_nested else _scalar(x, type_)
        problem = fail(f"{{}} cannot be cast to {type_}. Use try_variant_get.", quoting=f"replace({x}, '{_MARK}', '')")
        return f"CASE WHEN {x} <> 'null' THEN {result if or_null else or_fail(result, x, problem)} END"

    return variant if type_ == VARIANT else binding(variant, read)


def _nested(x: str, type_: Type, or_null: bool) -> str:
    def item(json: str, of: Type = type_.element) -> str:
        return _read(f"CAST({json} AS VARCHAR)", of, or_null=or_null)

    if type_.kind == "array":
        items = each(f"json_extract({x}, '$[*]')", item)
        return f"CASE WHEN json_type({x}) = 'ARRAY' THEN {items} END"
    if type_.kind == "struct":
        found = ((c, f"json_extract({x}, {string(f'${_key(c.name)}')})") for c in type_.children)
        result = f"struct_pack({', '.join(f'{identifier(c.name)} := {item(json, c.type)}' for c, json in found)})"
    elif type_.children[0].type == STRING:
        values = each(f"json_extract(json_normalize({x}), '$.*')", item)
        result = f"map(json_keys(json_normalize({x})), {values})"
    else:
        raise UnsupportedSql(f"a cast from variant to {type_}")
    return f"CASE WHEN json_type({x}) = 'OBJECT' THEN {result} END"


def _scalar(x: str, type_: Type) -> str:
    """NULL where the value does not fit."""
    if not (type_.is_numeric or type_.is_temporal or type_ in (STRING, BOOLEAN)):
        raise UnsupportedSql(f"a cast from variant to {type_}")

    def converted(sql: str, source: Type) -> str:
        return cast(Value(sql, source), type_, or_null=True).sql

    cases = {f"""starts_with({x}, '"{_MARK}')""": binding(f"{x}[3:-2]", lambda number: _number(number, type_))}
    cases[f"""starts_with({x}, '"')"""] = converted(f"json_extract_string({x}, '$')", STRING)
    if type_ == STRING:
        cases["true"] = variant_json(x)
    elif not type_.is_temporal:
        cases[f"{x} IN ('true', 'false')"] = converted(f"({x} = 'true')", BOOLEAN)
    return f"CASE {' '.join(f'WHEN {test} THEN {result}' for test, result in cases.items())} END"


def _number(text: str, type_: Type) -> str:
    """Spark holds a number with an exponent as a double, and any other exactly."""
    if type_.is_temporal:
        return refuse("a JSON number as a timestamp") if type_ == TIMESTAMP else "NULL"
    if type_.is_integer:
        exact = f"TRY_CAST(split_part({text}, '.', 1) AS {duckdb_type(type_)})"
    elif type_ == BOOLEAN:
        exact = f"regexp_matches({text}, '[1-9]')"
    else:
        trimmed = f"if(contains({text}, '.'), rtrim(rtrim({text}, '0'), '.'), {text})"
        exact = cast(Value(f"regexp_replace({trimmed}, '^-0$', '0')", STRING), type_, or_null=True).sql
    double = cast(cast(Value(text, STRING), DOUBLE), type_, or_null=True).sql
    return (
        f"CASE WHEN regexp_matches({text}, '[eE]') THEN {double}"
        f" WHEN length({text}) > 38 THEN {refuse('a JSON number of 38 digits or more')} ELSE {exact} END"
    )
