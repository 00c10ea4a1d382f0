"""Higher-order functions."""

from __future__ import annotations

from guzzle_magic.engines.embedded.translator.casts import implicit
from guzzle_magic.engines.embedded.translator.functions.arrays import zipped
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, binding, typed
from guzzle_magic.sql import types
from guzzle_magic.sql.types import BOOLEAN, INT


def _over_items(call: SqlCall) -> tuple[Value, str, Value]:
    """The array, the head of the DuckDB lambda, and its body."""
    items, item, number = call.nested(0), call.variable("item"), call.variable("number")
    body = call.invoke(1, Value(item, items.type.element), Value(f"CAST({number} - 1 AS INT)", INT))
    return items, f"lambda {item}, {number}:", body


@function("transform", 2)
def _transform(call: SqlCall) -> Value:
    items, head, body = _over_items(call)
    return Value(f"list_transform({items.sql}, {head} {body.sql})", types.array(body.type))


@function("filter", 2)
def _filter(call: SqlCall) -> Value:
    items, head, body = _over_items(call)
    return Value(f"list_filter({items.sql}, {head} {implicit(body, BOOLEAN).sql})", items.type)


@function("exists forall", 2)
def _quantifier(call: SqlCall) -> Value:
    items, head, body = _over_items(call)
    tests = f"list_transform({items.sql}, {head} {implicit(body, BOOLEAN).sql})"
    decisive = str(call.name == "exists").lower()
    verdict = (
        f"CASE WHEN list_contains({{0}}, {decisive}) THEN {decisive}"
        f" WHEN list_count({{0}}) = len({{0}}) THEN NOT {decisive} END"
    )
    return Value(binding(tests, verdict.format), BOOLEAN)


@function("aggregate reduce", 3, 4)
def _reduce(call: SqlCall) -> Value:
    items, start = call.nested(0), call.value(1)
    so_far, item = call.variable("so_far"), call.variable("item")
    step = call.invoke(2, Value(f"{so_far}.state", start.type), Value(f"{item}.item", items.type.element))
    if step.type != start.type:
        raise call.unsupported()
    # DuckDB wants the items and the result to be of one type, so each carries both.
    empty = typed("NULL", items.type.element).sql
    steps = f"list_transform({items.sql}, lambda {item}: {{item: {item}, state: {typed('NULL', start.type).sql}}})"
    first, following = (f"{{item: {empty}, state: {state.sql}}}" for state in (start, step))
    last = f"list_reduce({steps}, lambda {so_far}, {item}: {following}, {first})"
    state = Value(f"{so_far}.state", start.type)
    result = call.invoke(3, state) if len(call.nodes) == 4 else state
    return Value(f"list_transform([{last}], lambda {so_far}: if({so_far} IS NULL, NULL, {result.sql}))[1]", result.type)


@function("zip_with", 3)
def _zip_with(call: SqlCall) -> Value:
    a, b, pair = call.nested(0), call.nested(1), call.variable("pair")
    body = call.invoke(2, Value(f"{pair}[1]", a.type.element), Value(f"{pair}[2]", b.type.element))
    return Value(f"list_transform({zipped(a, b)}, lambda {pair}: {body.sql})", types.array(body.type))


@function("map_filter transform_keys transform_values", 2)
def _over_entries(call: SqlCall) -> Value:
    given, entry = call.nested(0, "map"), call.variable("entry")
    key, value = (Value(f"{entry}.{child.name}", child.type) for child in given.type.children)
    body, entries = call.invoke(1, key, value), f"map_entries({given.sql}), lambda {entry}:"
    if call.name == "map_filter":
        return Value(f"map_from_entries(list_filter({entries} {implicit(body, BOOLEAN).sql}))", given.type)
    key, value = (body, value) if call.name == "transform_keys" else (key, body)
    sql = f"map_from_entries(list_transform({entries} {{key: {key.sql}, value: {value.sql}}}))"
    return Value(sql, types.mapping(key.type, value.type))


@function("map_zip_with", 3)
def _map_zip_with(call: SqlCall) -> Value:
    a, b, maps, name = call.nested(0, "map"), call.nested(1, "map"), call.variable("maps"), call.variable("key")
    key = Value(name, a.type.children[0].type)
    if key.type != b.type.children[0].type or key.type.is_nested or key.type.is_floating:
        raise call.unsupported()
    body = call.invoke(2, key, Value(f"{maps}.a[{name}]", a.type.element), Value(f"{maps}.b[{name}]", b.type.element))
    keys = f"map_keys({maps}.a) || list_filter(map_keys({maps}.b), lambda {name}: NOT map_contains({maps}.a, {name}))"
    entries = f"list_transform({keys}, lambda {name}: {{key: {name}, value: {body.sql}}})"
    sql = f"list_transform([{{a: {a.sql}, b: {b.sql}}}], lambda {maps}: map_from_entries({entries}))[1]"
    return Value(sql, types.mapping(key.type, body.type))
