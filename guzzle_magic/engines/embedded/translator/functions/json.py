"""Writing and reading JSON.

Spark's reader and DuckDB's forgive different mistakes, and spell some numbers differently.
A document for which that could matter stops the query.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.functions.formats import (
    TIME_OPTIONS,
    Options,
    read_time,
    reading_options,
    schema_argument,
    written,
)
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.functions.variants import variant_json
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, refuse, reusing, typed, variable
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.types import BOOLEAN, DOUBLE, INT, STRING, Column, Type

_STEP = r"\.([^.\[*]+)|\['([^'?*]+)'\]|\[(\d+)\]"
_WITHOUT_STRINGS = r"""regexp_replace({0}, '"(?:[^"\\]|\\.)*"', '""', 'g')"""
_REPEATED_KEY = refuse("a JSON object with a repeated key")
_DOCUMENT = (
    rf"CASE WHEN json_valid({{0}}) AND NOT regexp_matches({_WITHOUT_STRINGS},"
    rf" ',\s*[\]}}}}]|(?i:nan|inf)|-0[^.]') THEN {{0}}"
    rf" WHEN regexp_matches({{0}}, '^\s*(?:[\[{{{{](?s:.*)[\]}}}}]|[-+\d\x22\x27]|true|false)')"
    f" THEN {refuse('JSON that is only nearly valid')} END"
)


@function("to_json", 1, 2)
def _to_json(call: SqlCall) -> Value:
    options = call.options(1, "ignorenullfields", "sortkeys", *TIME_OPTIONS.values())
    if not (call.values[0].type.is_nested or call.values[0].type == types.VARIANT):
        raise call.unsupported()
    return Value(_json(call.values[0], options), STRING)


def _is_set(options: Options, name: str, default: str) -> bool:
    if (word := options.get(name, default).lower()) not in ("true", "false"):
        raise UnsupportedSql(f"the option {name} with the value '{word}'")
    return word == "true"


def _json(value: Value, options: Options) -> str:
    type_, item = value.type, variable(f"{value.sql} as json")
    is_sorted = _is_set(options, "sortkeys", "false")

    def or_null(part: Value) -> str:
        return f"coalesce({_json(part, options)}, 'null')"

    def field(x: str, name: str) -> str:
        part = member(Value(x, type_), name)
        text = _json(part, options) if _is_set(options, "ignorenullfields", "true") else or_null(part)
        return f"to_json({string(name)}) || ':' || {text}"

    def enclosed(x: str) -> str:
        if type_.kind == "struct":
            names = [column.name for column in type_.children]
            fields = (field(x, name) for name in (sorted(names) if is_sorted else names))
            return f"CASE WHEN {x} IS NOT NULL THEN '{{' || concat_ws(',', {', '.join(fields)}) || '}}' END"
        if type_.kind == "array":
            part = or_null(Value(item, type_.element))
            return f"('[' || array_to_string(list_transform({x}, lambda {item}: {part}), ',') || ']')"
        key = Value(f"{item}.key", type_.children[0].type)
        if key.type.is_nested or key.type.is_temporal or (is_sorted and key.type != STRING):
            raise UnsupportedSql(f"to_json of {type_}")
        entries = f"list_sort(map_entries({x}))" if is_sorted else f"map_entries({x})"
        part = f"{_json(cast(key, STRING), options)} || ':' || {or_null(Value(f'{item}.value', type_.element))}"
        return f"('{{' || array_to_string(list_transform({entries}, lambda {item}: {part}), ',') || '}}')"

    if type_.is_nested:
        return reusing(value.sql, enclosed)
    if type_ == types.VARIANT:
        return variant_json(value.sql)
    text = f"base64({value.sql})" if type_ == types.BINARY else written(value, options)
    if type_.is_floating:
        return f"CASE WHEN isfinite({value.sql}) THEN {text} ELSE CAST(to_json({text}) AS VARCHAR) END"
    return text if type_.is_numeric or type_ == BOOLEAN else f"CAST(to_json({text}) AS VARCHAR)"


def _document(call: SqlCall) -> str:
    """The first argument if it is JSON, or NULL."""
    return formula(_DOCUMENT, call.arg(0, STRING))


@function("json_array_length", 1)
def _array_length(call: SqlCall) -> Value:
    return typed(binding(_document(call), "if(json_type({0}) = 'ARRAY', json_array_length({0}), NULL)".format), INT)


@function("json_object_keys", 1)
def _keys(call: SqlCall) -> Value:
    return Value(
        binding(_document(call), "if(json_type({0}) = 'OBJECT', json_keys({0}), NULL)".format), types.array(STRING)
    )


@function("get_json_object", 2)
def _get(call: SqlCall) -> Value:
    path = call.text(1)
    if not re.fullmatch(rf"\$(?:{_STEP})*(?:\[\*](?:{_STEP})*)?", path) or re.search(r'["\\]|\. |]\[\*', path):
        raise UnsupportedSql(f"the JSON path '{path}'")
    steps, wildcard, steps_in_each = path[1:].partition("[*]")

    def of_each(found: str) -> str:
        """Spark gives one match as JSON, and several as an array of them."""
        matches = each(f"json_extract({found}, '$[*]')", lambda item: _at(item, steps_in_each, _as_json))
        joined = "CASE WHEN len({0}) > 1 THEN '[' || array_to_string({0}, ',') || ']' ELSE {0}[1] END"
        return binding(f"list_filter({matches}, lambda m: m IS NOT NULL)", joined.format)

    return Value(binding(_document(call), lambda x: _at(x, steps, of_each if wildcard else _as_text)), STRING)


def _at(document: str, steps: str, write: Callable[[str], str]) -> str:
    """What `write` makes of the value that the steps lead to. A key whose value is null counts as missing."""
    place, repeats, keeps_null = "$", [], True
    for name, quoted, index in re.findall(_STEP, steps):
        if not (keeps_null := bool(index)):
            repeats.append(_is_repeated(document, string(place), string(name or quoted)))
        place += f"[{index}]" if index else f'."{name or quoted}"'

    def text(found: str) -> str:
        is_missing = f"{found} IS NULL" if keeps_null else f"coalesce({found} = 'null', true)"
        # Where a key's first value has nothing, Spark goes on to its next.
        problem = f"CASE WHEN {' OR '.join(repeats) or 'false'} THEN {_REPEATED_KEY} END"
        return f"CASE WHEN {is_missing} THEN {problem} ELSE {write(found)} END"

    return binding(f"json_extract({document}, {string(place)})", text)


def _is_repeated(document: str, place: str, key: str) -> str:
    return f"len(list_filter(json_keys({document}, {place}), lambda k: k = {key})) > 1"


def _as_text(found: str) -> str:
    return f"if(json_type({found}) = 'VARCHAR', json_extract_string({found}, '$'), {_as_json(found)})"


def _as_json(found: str) -> str:
    """The value as Spark writes it again."""
    is_respelled = rf"regexp_matches({_WITHOUT_STRINGS.format(found)}, '\d[eE]|\d{{8}}\.|\b0\.000')"
    is_escaped = rf"regexp_matches({found}, '[^\x00-\x{{ffff}}]')"
    return (
        f"CASE WHEN json_type({found}) = 'DOUBLE' AND regexp_matches({found}, '[.eE]')"
        f" THEN {cast(typed(found, DOUBLE), STRING).sql}"
        f" WHEN {is_respelled} THEN {refuse('very large or small numbers inside nested JSON')}"
        f" WHEN {is_escaped} THEN {refuse('emoji inside nested JSON')}"
        f" ELSE CAST({found} AS VARCHAR) END"
    )


def _member(x: str, name: str) -> str:
    pointer = string("/" + name.replace("~", "~0").replace("/", "~1"))
    return f"if(json_type({x}) = 'OBJECT', json_extract({x}, {pointer}), NULL)"


def json_tuple(call: SqlCall) -> Value:
    """A struct with the text of each key that the call names."""
    if len(call.nodes) < 2 or call.values[0].type != STRING:
        raise call.unsupported()
    keys = [call.text(n) for n in range(1, len(call.nodes))]

    def text(document: str, key: str) -> str:
        value = binding(f"nullif({_member(document, key)}, 'null')", _as_text)
        return f"if({_is_repeated(document, string('$'), string(key))}, {_REPEATED_KEY}, {value})"

    def texts(document: str) -> str:
        return f"struct_pack({', '.join(f'c{n} := {text(document, key)}' for n, key in enumerate(keys))})"

    return Value(binding(_document(call), texts), types.struct(Column(f"c{n}", STRING) for n in range(len(keys))))


@function("from_json", 2, 3)
def _from_json(call: SqlCall) -> Value:
    type_, options = schema_argument(call), reading_options(call)

    def parsed(text: str, document: str) -> str:
        if type_.kind == "struct":  # What is no object gives a row of NULLs.
            row = _fields(document, type_, options, outermost=True)
            return f"CASE WHEN trim({text}, e' \\t\\r\\n') <> '' THEN {row} END"
        kind = "ARRAY" if type_.kind == "array" else "OBJECT"
        if type_.element.kind == "struct" and type_.kind == "array":  # One object counts as a list of one.
            document = f"if(json_type({document}) = 'OBJECT', '[' || {document} || ']', {document})"
        return f"CASE WHEN json_type({document}) = '{kind}' THEN {_read(document, type_, options)} END"

    return typed(binding(call.arg(0, STRING), lambda x: binding([x, formula(_DOCUMENT, x)], parsed)), type_)


def _fields(x: str, type_: Type, options: Options, *, outermost: bool = False) -> str:
    def field(name: str, of: Type) -> str:
        value = binding(_member(x, name), lambda y: _read(y, of, options, misfit_is_null=outermost))
        return f"{identifier(name)} := {value}"

    return _unless_repeated(x, f"struct_pack({', '.join(field(c.name, c.type) for c in type_.children)})")


def _unless_repeated(x: str, result: str) -> str:
    return f"CASE WHEN list_unique(json_keys({x})) < len(json_keys({x})) THEN {_REPEATED_KEY} ELSE {result} END"


def _read(x: str, type_: Type, options: Options, *, misfit_is_null: bool = False) -> str:
    """Spark's result for a value of the wrong type depends on where it stands, so such documents are refused."""
    text, problem = f"json_extract_string({x}, '$')", refuse(f"this JSON value as {type_.kind}")
    misfit = "NULL" if misfit_is_null else problem
    if type_.kind == "struct":
        kinds, value = ["OBJECT"], _fields(x, type_, options)
    elif type_.kind == "array":
        kinds, value = ["ARRAY"], each(f"json_extract({x}, '$[*]')", lambda item: _read(item, type_.element, options))
    elif type_.kind == "map" and type_.children[0].type == STRING:
        values = each(f"json_extract({x}, '$.*')", lambda item: _read(item, type_.element, options))
        kinds, value = ["OBJECT"], _unless_repeated(x, f"map(json_keys({x}), {values})")
    elif type_ == STRING:
        kinds, value, misfit = ["VARCHAR", "BIGINT", "UBIGINT", "BOOLEAN"], text, _as_json(x)
    elif type_ == BOOLEAN:
        kinds, value = ["BOOLEAN"], f"{text} = 'true'"
    elif type_.is_temporal:  # Spark also reads a count of days or seconds, in some of these.
        is_count = f"regexp_full_match({text}, '[+-]?\\d+')"
        kinds, misfit = ["VARCHAR"], f"if({is_count}, {problem}, {misfit})"
        value = f"coalesce({read_time(text, type_, options)}, {misfit})"
    elif type_ in (INT, types.BIGINT):
        kinds, value = ["BIGINT", "UBIGINT"], f"coalesce(TRY_CAST({text} AS {duckdb_type(type_)}), {misfit})"
    elif type_ == DOUBLE or type_.is_decimal:
        number = f"coalesce({cast(Value(text, STRING), type_, or_null=True).sql}, {misfit})"
        is_exact = (
            "true" if type_ == DOUBLE else f"json_type({x}) <> 'DOUBLE' OR length({text}) < 16 AND {type_.scale} < 15"
        )
        kinds, value = ["BIGINT", "UBIGINT", "DOUBLE"], f"if({is_exact}, {number}, {problem})"
        misfit = (
            f"if(json_type({x}) = 'VARCHAR' AND regexp_matches({text},"
            f" '{'NaN|I' if type_ == DOUBLE else '[0-9]'}'), {problem}, {misfit})"
        )
    else:
        raise UnsupportedSql(f"from_json to {type_}")
    return f"CASE WHEN json_type({x}) IN {tuple(kinds)} THEN {value} WHEN json_type({x}) <> 'NULL' THEN {misfit} END"
