"""Writing and reading JSON.

Spark's reader and DuckDB's forgive different mistakes, and spell some numbers differently.
A document for which that could matter stops the query.
"""

from __future__ import annotations

import re

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.functions.date_patterns import formatted
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, refuse, reusing, typed, variable
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.types import BOOLEAN, DOUBLE, INT, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type

_TIMESTAMP_PATTERN = "\"yyyy-MM-dd'T'HH:mm:ss.SSSXXX\""
_STEP = r"\.([^.\[*]+)|\['([^'?*]+)'\]|\[(\d+)\]"
_WITHOUT_STRINGS = r"""regexp_replace({0}, '"(?:[^"\\]|\\.)*"', '""', 'g')"""
_DOCUMENT = (
    rf"CASE WHEN json_valid({{0}}) AND NOT regexp_matches({_WITHOUT_STRINGS},"
    rf" ',\s*[\]}}}}]|(?i:nan|inf)|-0[^.]') THEN {{0}}"
    rf" WHEN regexp_matches({{0}}, '^\s*(?:[\[{{{{](?s:.*)[\]}}}}]|[-+\d\x22\x27]|true|false)')"
    f" THEN {refuse('JSON that is only nearly valid')} END"
)


@function("to_json", 1)
def _to_json(call: SqlCall) -> Value:
    if not call.values[0].type.is_nested:
        raise call.unsupported()
    return Value(_json(call.values[0]), STRING)


def _json(value: Value) -> str:
    type_, item = value.type, variable(f"{value.sql} as json")

    def enclosed(x: str) -> str:
        if type_.kind == "struct":  # Spark leaves out NULL fields.
            fields = (
                f"to_json({string(c.name)}) || ':' || {_json(member(Value(x, type_), c.name))}" for c in type_.children
            )
            return f"CASE WHEN {x} IS NOT NULL THEN '{{' || concat_ws(',', {', '.join(fields)}) || '}}' END"
        if type_.kind == "array":
            part = f"coalesce({_json(Value(item, type_.element))}, 'null')"
            return f"('[' || array_to_string(list_transform({x}, lambda {item}: {part}), ',') || ']')"
        if type_.children[0].type.is_nested or type_.children[0].type.is_temporal:
            raise UnsupportedSql(f"to_json of {type_}")
        key = cast(Value(f"{item}.key", type_.children[0].type), STRING)
        part = f"{_json(key)} || ':' || coalesce({_json(Value(f'{item}.value', type_.element))}, 'null')"
        return f"('{{' || array_to_string(list_transform(map_entries({x}), lambda {item}: {part}), ',') || '}}')"

    if type_.is_nested:
        return reusing(value.sql, enclosed)
    if type_ in (TIMESTAMP, TIMESTAMP_NTZ):
        return formatted(
            value.sql, _TIMESTAMP_PATTERN if type_ == TIMESTAMP else _TIMESTAMP_PATTERN.replace("X", "")
        ).sql
    text = f"base64({value.sql})" if type_ == types.BINARY else cast(value, STRING).sql
    if type_.is_floating:
        return f"CASE WHEN isfinite({value.sql}) THEN {text} ELSE CAST(to_json({text}) AS VARCHAR) END"
    if type_.is_decimal and type_.scale > 6:  # Java writes the smallest with an exponent.
        return reusing(text, lambda x: _small_decimal(x, type_.scale))
    return text if type_.is_numeric or type_ == BOOLEAN else f"CAST(to_json({text}) AS VARCHAR)"


def _small_decimal(text: str, scale: int) -> str:
    digits = f"coalesce(nullif(ltrim({text}, '-0.'), ''), '0')"
    mantissa = f"if({text}[1] = '-', '-', '') || rtrim({digits}[1] || '.' || {digits}[2:], '.')"
    return (
        f"if(starts_with(ltrim({text}, '-'), '0.000000'), {mantissa} || 'E' || length({digits}) - {scale + 1}, {text})"
    )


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
    if not re.fullmatch(rf"\$(?:{_STEP})*", path) or re.search(r'["\\]|\. ', path):
        raise UnsupportedSql(f"the JSON path '{path}'")
    place, repeats = "$", []
    for name, quoted, index in re.findall(_STEP, path):
        if not index:
            repeats.append((string(place), string(name or quoted)))
        place += f"[{index}]" if index else f'."{name or quoted}"'
    null = "NULL" if path[-1] not in "$]" or path.endswith("']") else "'null'"

    def text(document: str, found: str) -> str:
        is_respelled = rf"regexp_matches({_WITHOUT_STRINGS.format(found)}, '\d[eE]|\d{{8}}\.|\b0\.000')"
        is_escaped = rf"json_type({found}) <> 'VARCHAR' AND regexp_matches({found}, '[^\x00-\x{{ffff}}]')"
        # Where a key's first value has nothing, Spark goes on to its next.
        tests = (f"len(list_filter(json_keys({document}, {at}), lambda k: k = {key})) > 1" for at, key in repeats)
        return (
            f"CASE WHEN coalesce({found} = 'null', true) THEN CASE WHEN {' OR '.join(tests) or 'false'}"
            f" THEN {refuse('a JSON object with a repeated key')} WHEN {found} IS NOT NULL THEN {null} END"
            f" WHEN json_type({found}) = 'DOUBLE' AND regexp_matches({found}, '[.eE]')"
            f" THEN {cast(typed(found, DOUBLE), STRING).sql}"
            f" WHEN {is_respelled} THEN {refuse('very large or small numbers inside nested JSON')}"
            f" WHEN {is_escaped} THEN {refuse('emoji inside nested JSON')}"
            f" ELSE json_extract_string({found}, '$') END"
        )

    def extracted(document: str) -> str:
        return binding(f"json_extract({document}, {string(place)})", lambda found: text(document, found))

    return Value(binding(_document(call), extracted), STRING)


@function("from_json", 2)
def _from_json(call: SqlCall) -> Value:
    schema = call.text(1)
    try:
        type_ = parse_type(schema if re.match(r"(?i)\s*(struct|array|map)\s*<", schema) else f"struct<{schema}>")
    except SqlError as error:
        raise UnsupportedSql(f"from_json with the schema '{schema}'") from error

    def parsed(text: str, document: str) -> str:
        if type_.kind == "struct":  # What is no object gives a row of NULLs.
            return f"CASE WHEN trim({text}, e' \\t\\r\\n') <> '' THEN {_fields(document, type_, outermost=True)} END"
        kind = "ARRAY" if type_.kind == "array" else "OBJECT"
        if type_.element.kind == "struct" and type_.kind == "array":  # One object counts as a list of one.
            document = f"if(json_type({document}) = 'OBJECT', '[' || {document} || ']', {document})"
        return f"CASE WHEN json_type({document}) = '{kind}' THEN {_read(document, type_)} END"

    return typed(binding(call.arg(0, STRING), lambda x: binding([x, formula(_DOCUMENT, x)], parsed)), type_)


def _fields(x: str, type_: Type, *, outermost: bool = False) -> str:
    def field(name: str, of: Type) -> str:
        pointer = string("/" + name.replace("~", "~0").replace("/", "~1"))
        found = f"if(json_type({x}) = 'OBJECT', json_extract({x}, {pointer}), NULL)"
        return f"{identifier(name)} := {binding(found, lambda y: _read(y, of, misfit_is_null=outermost))}"

    return _unless_repeated(x, f"struct_pack({', '.join(field(c.name, c.type) for c in type_.children)})")


def _unless_repeated(x: str, result: str) -> str:
    problem = refuse("a JSON object with a repeated key")
    return f"CASE WHEN list_unique(json_keys({x})) < len(json_keys({x})) THEN {problem} ELSE {result} END"


def _read(x: str, type_: Type, *, misfit_is_null: bool = False) -> str:
    """Spark's result for a value of the wrong type depends on where it stands, so such documents are refused."""
    text, problem = f"json_extract_string({x}, '$')", refuse(f"this JSON value as {type_.kind}")
    misfit = "NULL" if misfit_is_null else problem
    if type_.kind == "struct":
        kinds, value = ["OBJECT"], _fields(x, type_)
    elif type_.kind == "array":
        kinds, value = ["ARRAY"], each(f"json_extract({x}, '$[*]')", lambda item: _read(item, type_.element))
    elif type_.kind == "map" and type_.children[0].type == STRING:
        values = each(f"json_extract({x}, '$.*')", lambda item: _read(item, type_.element))
        kinds, value = ["OBJECT"], _unless_repeated(x, f"map(json_keys({x}), {values})")
    elif type_ == STRING:  # Spark keeps the spelling of other values, which is lost here.
        kinds, value, misfit = ["VARCHAR", "BIGINT", "UBIGINT", "BOOLEAN"], text, problem
    elif type_ == BOOLEAN:
        kinds, value = ["BOOLEAN"], f"{text} = 'true'"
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
