"""Arrays, maps and structs."""

from __future__ import annotations

from guzzle_magic.sql import types
from guzzle_magic.sql.translation.casts import cast, unify
from guzzle_magic.sql.translation.functions.registry import MANY, Call, function
from guzzle_magic.sql.translation.scopes import member
from guzzle_magic.sql.translation.values import Value, fail, identifier, reusing, string, typed
from guzzle_magic.sql.types import BIGINT, INT, STRING, TIMESTAMP, TIMESTAMP_NTZ, VOID, Column


@function("array", 0, MANY)
def _array(call: Call) -> Value:
    items = unify(call.values)
    return typed(f"[{', '.join(item.sql for item in items)}]", types.array(items[0].type if items else VOID))


@function("named_struct", 2, MANY)
def _named_struct(call: Call) -> Value:
    fields = [(call.constant(n), call.values[n + 1]) for n in range(0, len(call.nodes) - 1, 2)]
    sql = ", ".join(f"{identifier(name)} := {value.sql}" for name, value in fields)
    return Value(f"struct_pack({sql})", types.struct(Column(name, value.type) for name, value in fields))


@function("size cardinality", 1)
def _size(call: Call) -> Value:
    value = call.values[0]
    if value.type.kind not in ("array", "map"):
        raise call.unsupported()
    return typed(f"{'len' if value.type.kind == 'array' else 'cardinality'}({value.sql})", INT)


@function("[] get", 2)
def _subscript(call: Call) -> Value:
    container = call.values[0]
    if container.type.kind == "struct":
        return member(container, call.constant(1))
    if container.type.kind == "map":
        return Value(f"({container.sql})[{call.arg(1, container.type.children[0].type)}]", container.type.element)
    if container.type.kind != "array":
        raise call.unsupported()
    index = call.arg(1, BIGINT)
    if call.name == "get":
        return Value(f"({container.sql})[CASE WHEN {index} >= 0 THEN {index} + 1 END]", container.type.element)
    outside = fail("The array has no index {}. Use get() for NULL.", quoting=index)

    def element(x: str) -> str:
        is_outside = f"{x} IS NOT NULL AND ({index} < 0 OR {index} >= len({x}))"
        return f"CASE WHEN {is_outside} THEN {outside} ELSE ({x})[{index} + 1] END"

    return Value(reusing(container.sql, element), container.type.element)


@function("transform", 2)
def _transform(call: Call) -> Value:
    items = call.translate(call.nodes[0], call.scope)
    if items.type.kind != "array":
        raise call.unsupported()
    each, result = call.lambda_(1, items.type.element)
    return Value(f"list_transform({items.sql}, {each})", types.array(result.type))


@function("to_json", 1)
def _to_json(call: Call) -> Value:
    if not call.values[0].type.is_nested:
        raise call.unsupported()
    return Value(_json(call.values[0]), STRING)


def _json(value: Value) -> str:
    type_, item = value.type, f"j{len(value.sql)}"

    def enclosed(x: str) -> str:
        if type_.kind == "struct":  # Spark leaves out NULL fields.
            fields = (
                f"to_json({string(c.name)}) || ':' || {_json(member(Value(x, type_), c.name))}" for c in type_.children
            )
            return f"CASE WHEN {x} IS NOT NULL THEN '{{' || concat_ws(',', {', '.join(fields)}) || '}}' END"
        if type_.kind == "array":
            each = f"coalesce({_json(Value(item, type_.element))}, 'null')"
            return f"('[' || array_to_string(list_transform({x}, lambda {item}: {each}), ',') || ']')"
        key = cast(Value(f"{item}.key", type_.children[0].type), STRING)
        each = f"{_json(key)} || ':' || coalesce({_json(Value(f'{item}.value', type_.element))}, 'null')"
        return f"('{{' || array_to_string(list_transform(map_entries({x}), lambda {item}: {each}), ',') || '}}')"

    if type_.is_nested:
        return reusing(value.sql, enclosed)
    if type_ in (TIMESTAMP, TIMESTAMP_NTZ):
        offset = f"strftime({value.sql}, '%z')"
        zone = f"CASE WHEN {offset} = '+00' THEN 'Z' ELSE rpad({offset}, 6, ':00') END" if type_ == TIMESTAMP else "''"
        return f"""('"' || strftime({value.sql}, '%Y-%m-%dT%H:%M:%S.%g') || {zone} || '"')"""
    text = f"base64({value.sql})" if type_ == types.BINARY else cast(value, STRING).sql
    if type_.is_floating:
        return f"CASE WHEN isfinite({value.sql}) THEN {text} ELSE CAST(to_json({text}) AS VARCHAR) END"
    return text if type_.is_numeric or type_ == types.BOOLEAN else f"CAST(to_json({text}) AS VARCHAR)"
