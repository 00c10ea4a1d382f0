"""Arrays, and the subscripts that maps share with them."""

from __future__ import annotations

from guzzle_magic.engines.embedded.translator.casts import cast, implicit, unify
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.functions.strings import join_texts
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, each, fail, reusing, sortable, typed
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.types import BIGINT, BOOLEAN, INT, STRING, VOID

_HAS_NULL = "list_count({0}) < len({0})"
# DuckDB's list_distinct loses the order, and NULL.
_DISTINCT = "list_filter({0}, lambda e, n: list_position({0}, e) = n)"


@function("array", 0, MANY)
def _array(call: SqlCall) -> Value:
    items = unify(call.values)
    return typed(f"[{', '.join(item.sql for item in items)}]", types.array(items[0].type if items else VOID))


@function("size cardinality array_size", 1)
def _size(call: SqlCall) -> Value:
    value = call.nested(0, "array", "map")
    return typed(f"{'len' if value.type.kind == 'array' else 'cardinality'}({value.sql})", INT)


@function("[] get element_at try_element_at", 2)
def _subscript(call: SqlCall) -> Value:
    container = call.nested(0, "array", *(() if call.name == "get" else ("map", "struct")))
    if container.type.kind == "struct":
        return member(container, call.text(1))
    if container.type.kind == "map":
        key = container.type.children[0].type
        if common_type([key, call.values[1].type]) != key:
            raise call.unsupported()
        return Value(f"({container.sql})[{call.arg(1, key)}]", container.type.element)
    if not call.values[1].type.is_integer or (call.values[1].type == BIGINT and call.name.endswith("element_at")):
        raise call.unsupported()
    if call.name == "get" and (index := call.values[1].constant) is not None and 0 <= index < 2**31:
        return Value(f"({container.sql})[{index + 1}]", container.type.element)
    outside = fail("The array has no index {}. Use get or try_element_at for NULL.", quoting="{1}")
    sql = {
        "get": "({0})[CASE WHEN {1} >= 0 THEN {1} + 1 END]",
        "[]": (
            f"CASE WHEN {{0}} IS NOT NULL AND ({{1}} < 0 OR {{1}} >= len({{0}}))"
            f" THEN {outside} ELSE ({{0}})[{{1}} + 1] END"
        ),
        "try_element_at": f"CASE WHEN {{0}} IS NOT NULL AND {{1}} = 0 THEN {outside} ELSE ({{0}})[{{1}}] END",
        "element_at": (
            f"CASE WHEN {{0}} IS NOT NULL AND ({{1}} = 0 OR abs({{1}}) > len({{0}}))"
            f" THEN {outside} ELSE ({{0}})[{{1}}] END"
        ),
    }[call.name]
    return Value(formula(sql, container.sql, f"CAST({call.arg(1, INT)} AS BIGINT)"), container.type.element)


def _comparable(call: SqlCall) -> Value:
    items = call.nested(0)
    if items.type.element.is_nested or items.type.element.is_floating:
        raise call.unsupported()  # The engines differ over NULL in a struct, and over -0.0.
    return items


def zipped(*arrays: Value) -> str:
    """DuckDB takes a NULL array for an empty one."""
    slots = [f"{{{n}}}" for n in range(len(arrays))]
    sql = f"CASE WHEN {' + '.join(f'len({slot})' for slot in slots)} >= 0 THEN list_zip({', '.join(slots)}) END"
    return formula(sql, *(array.sql for array in arrays))


@function("array_distinct", 1)
def _distinct(call: SqlCall) -> Value:
    items = _comparable(call)
    return Value(formula(_DISTINCT, items.sql), items.type)


@function("array_compact", 1)
def _compact(call: SqlCall) -> Value:
    items = call.nested(0)
    return Value(formula("list_filter({0}, lambda e: e IS NOT NULL)", items.sql), items.type)


@function("array_min array_max", 1)
def _extreme(call: SqlCall) -> Value:
    items = call.nested(0)
    if items.type.element.is_nested:
        raise call.unsupported()
    sql = f"{call.name.replace('array', 'list')}({{0}})"
    if items.type.element.is_floating:  # Of 0.0 and -0.0, Spark keeps the first.
        sql = f"({{0}})[list_position({{0}}, {sql})]"
    return Value(formula(sql, items.sql), items.type.element)


@function("array_sort", 1)
@function("sort_array", 1, 2)
def _sort(call: SqlCall) -> Value:
    items, ascends = call.nested(0), call.constant(1, True)
    if items.type.element.is_floating:
        raise call.unsupported()  # Where Spark puts -0.0 depends on whether the array may hold NULL.
    order = f"'{'ASC' if ascends else 'DESC'}', 'NULLS {'FIRST' if ascends and call.name == 'sort_array' else 'LAST'}'"
    if not items.type.element.is_nested:
        return Value(f"list_sort({items.sql}, {order})", items.type)

    def by_keys(x: str) -> str:
        keys = each(x, lambda item: sortable(Value(item, items.type.element)))
        return f"list_select({x}, list_grade_up({keys}, {order}))"

    return Value(reusing(items.sql, by_keys), items.type)


@function("array_contains array_position array_remove array_append array_prepend", 2)
def _with_element(call: SqlCall) -> Value:
    items, item = call.nested(0) if call.name.endswith("pend") else _comparable(call), call.values[1]
    if item.type == VOID and call.name.endswith("pend"):
        item = cast(item, items.type.element)
    if (STRING in (items.type.element, item.type) and items.type.element != item.type) or item.type == VOID:
        raise call.unsupported()
    both = types.array(common_type([items.type.element, item.type]))
    if call.name.endswith("pend") and both != items.type:
        raise call.unsupported()
    sql, result = {
        "array_contains": (
            f"CASE WHEN list_contains({{0}}, {{1}}) THEN true"
            f" WHEN NOT {_HAS_NULL} AND {{1}} IS NOT NULL THEN false END",
            BOOLEAN,
        ),
        "array_position": (
            "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN coalesce(list_position({0}, {1}), 0) END",
            BIGINT,
        ),
        "array_remove": ("CASE WHEN {1} IS NOT NULL THEN list_filter({0}, lambda e: e IS DISTINCT FROM {1}) END", both),
        "array_append": ("{0} || [{1}]", both),
        "array_prepend": ("[{1}] || {0}", both),
    }[call.name]
    return typed(formula(sql, cast(items, both).sql, cast(item, both.element).sql), result)


@function("array_insert", 3)
def _insert(call: SqlCall) -> Value:
    items, position, item = call.nested(0), call.values[1], call.values[2]
    if item.type not in (items.type.element, VOID) or not position.type.is_integer or position.type == BIGINT:
        raise call.unsupported()
    # A position beyond either end leaves a gap of NULLs.
    gap = "list_resize({0}[:0], greatest(abs({1}) - len({0}) - 1, 0))"
    before = "greatest(len({0}) + {1} + 1, 0)"
    problem = fail("array_insert counts from 1 or -1, not 0.")
    sql = (
        f"CASE WHEN len({{0}}) + {{1}} IS NULL THEN NULL WHEN {{1}} = 0 THEN {problem}"
        f" WHEN {{1}} > 0 THEN {{0}}[:{{1}} - 1] || {gap} || [{{2}}] || {{0}}[{{1}}:]"
        f" ELSE {{0}}[:{before}] || [{{2}}] || {gap} || {{0}}[{before} + 1:] END"
    )
    return typed(formula(sql, f"({items.sql})", call.arg(1, BIGINT), cast(item, items.type.element).sql), items.type)


@function("shuffle", 1)
def _shuffle(call: SqlCall) -> Value:
    items = call.nested(0)
    return Value(
        formula("list_select({0}, list_grade_up(list_transform({0}, lambda _: random())))", items.sql), items.type
    )


@function("array_union array_intersect array_except arrays_overlap", 2)
def _as_sets(call: SqlCall) -> Value:
    a, b = unify([_comparable(call), call.nested(1)])
    if call.name == "arrays_overlap":
        is_unknown = f"len({{0}}) * len({{1}}) > 0 AND ({_HAS_NULL} OR {_HAS_NULL.replace('0', '1')})"
        sql = (
            f"CASE WHEN {is_unknown} THEN nullif(list_has_any({{0}}, {{1}}), false) ELSE list_has_any({{0}}, {{1}}) END"
        )
        return Value(formula(sql, a.sql, b.sql), BOOLEAN)
    test = "IS NULL" if call.name == "array_except" else "IS NOT NULL"
    chosen = f"CASE WHEN {{1}} IS NOT NULL THEN list_filter({{0}}, lambda m: list_position({{1}}, m) {test}) END"
    items = formula("({0} || {1})" if call.name == "array_union" else chosen, a.sql, b.sql)
    return Value(formula(_DISTINCT, items), a.type)


@function("flatten", 1)
def _flatten(call: SqlCall) -> Value:
    items = call.nested(0)
    if items.type.element.kind != "array":
        raise call.unsupported()
    return Value(formula(f"CASE WHEN NOT {_HAS_NULL} THEN flatten({{0}}) END", items.sql), items.type.element)


@function("array_join", 2, 3)
def _join(call: SqlCall) -> Value:
    texts = implicit(call.nested(0), types.array(STRING)).sql
    if len(call.nodes) == 3:
        filled = "CASE WHEN {1} IS NOT NULL THEN list_transform({0}, lambda e: coalesce(e, {1})) END"
        texts = formula(filled, texts, call.arg(2, STRING))
    return Value(join_texts(texts, call.arg(1, STRING)), STRING)


@function("array_repeat", 2)
def _repeat(call: SqlCall) -> Value:
    item = call.values[0]
    return typed(
        formula("list_transform(range({1}), lambda _: {0})", item.sql, call.arg(1, INT)), types.array(item.type)
    )


@function("slice", 3)
def _slice(call: SqlCall) -> Value:
    items, start = call.nested(0), "if({1} < 0, len({0}) + {1} + 1, {1})"
    problem = fail("slice needs a start other than 0, and a length of 0 or more.")
    sql = (
        f"CASE WHEN len({{0}}) + {{1}} + {{2}} IS NULL THEN NULL WHEN {{1}} = 0 OR {{2}} < 0 THEN {problem}"
        f" WHEN {start} < 1 THEN [] ELSE ({{0}})[{start}:{start} + {{2}} - 1] END"
    )
    return Value(formula(sql, items.sql, call.arg(1, BIGINT), call.arg(2, BIGINT)), items.type)
