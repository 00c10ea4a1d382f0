"""Structs and maps."""

from __future__ import annotations

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import unify
from guzzle_magic.engines.embedded.translator.functions.arrays import zipped
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.values import Value, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import identifier
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import BOOLEAN, VOID, Column


def struct_of(fields: list[tuple[str, Value]]) -> Value:
    if len({name.lower() for name, _ in fields} - {""}) != len(fields):
        raise UnsupportedSql("a struct with a repeated or empty field name")
    sql = ", ".join(f"{identifier(name)} := {typed(value.sql, value.type).sql}" for name, value in fields)
    return Value(f"struct_pack({sql})", types.struct(Column(name, value.type) for name, value in fields))


@function("named_struct", 2, MANY)
def _named_struct(call: SqlCall) -> Value:
    if len(call.nodes) % 2:
        raise call.unsupported()
    return struct_of([(call.text(n), call.values[n + 1]) for n in range(0, len(call.nodes), 2)])


@function("struct", 1, MANY)
def _struct(call: SqlCall) -> Value:
    names = (_name_of(node) or f"col{number}" for number, node in enumerate(call.nodes, 1))
    values = (call.translate(node.unalias(), call.scope) for node in call.nodes)
    return struct_of(list(zip(names, values, strict=True)))


def _name_of(node: Node) -> str:
    """The name that an argument gives its field, if any."""
    while isinstance(node, exp.Paren):
        node = node.this
    if isinstance(node, exp.Bracket) and node.expressions[0].is_string:
        return node.expressions[0].name
    is_named = isinstance(node, exp.Alias | exp.Column | exp.Dot | exp.Identifier)
    return node.alias_or_name if is_named else node.meta.get("name") or ""


@function("map", 0, MANY)
def _map(call: SqlCall) -> Value:
    if len(call.nodes) % 2:
        raise call.unsupported()
    keys, values = unify(call.values[::2]), unify(call.values[1::2])
    result = types.mapping(*(side[0].type if side else VOID for side in (keys, values)))
    return typed(f"map([{', '.join(key.sql for key in keys)}], [{', '.join(value.sql for value in values)}])", result)


@function("map_keys map_values map_entries", 1)
def _contents(call: SqlCall) -> Value:
    given = call.nested(0, "map")
    key, value = given.type.children
    element = {"map_keys": key.type, "map_values": value.type, "map_entries": types.struct([key, value])}[call.name]
    return Value(f"{call.name}({given.sql})", types.array(element))


@function("map_contains_key", 2)
def _contains_key(call: SqlCall) -> Value:
    given = call.nested(0, "map")
    if call.values[1].type != given.type.children[0].type:
        raise call.unsupported()
    sql = "CASE WHEN {1} IS NOT NULL THEN map_contains({0}, {1}) END"
    return Value(formula(sql, given.sql, call.values[1].sql), BOOLEAN)


@function("map_from_arrays", 2)
def _from_arrays(call: SqlCall) -> Value:
    keys, values = call.nested(0), call.nested(1)
    return Value(f"map({keys.sql}, {values.sql})", types.mapping(keys.type.element, values.type.element))


@function("map_from_entries", 1)
def _from_entries(call: SqlCall) -> Value:
    entries = call.nested(0)
    if entries.type.element.kind != "struct" or len(entries.type.element.children) != 2:
        raise call.unsupported()
    sql = formula("CASE WHEN list_count({0}) = len({0}) THEN map_from_entries({0}) END", entries.sql)
    return Value(sql, types.mapping(*(child.type for child in entries.type.element.children)))


@function("map_concat", 1, MANY)
def _concat(call: SqlCall) -> Value:
    # By way of entries, a repeated key is an error as in Spark.
    maps = unify([call.nested(n, "map") for n in range(len(call.nodes))])
    return Value(f"map_from_entries({' || '.join(f'map_entries({one.sql})' for one in maps)})", maps[0].type)


@function("arrays_zip", 1, MANY)
def _zip(call: SqlCall) -> Value:
    if any(isinstance(node, exp.Bracket) and _name_of(node) for node in call.nodes):
        raise call.unsupported()  # Spark names a struct's field here, but not a map's key.
    names = [_name_of(node) or str(n) for n, node in enumerate(call.nodes)]
    arrays = [call.nested(n) for n in range(len(names))]
    row = struct_of([(name, Value(f"p[{n + 1}]", arrays[n].type.element)) for n, name in enumerate(names)])
    return Value(f"list_transform({zipped(*arrays)}, lambda p: {row.sql})", types.array(row.type))
