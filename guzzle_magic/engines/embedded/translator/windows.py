"""OVER clauses and sort orders."""

from __future__ import annotations

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.intervals import interval_literal
from guzzle_magic.engines.embedded.translator.scopes import NameScope, Translate, allow_only
from guzzle_magic.engines.embedded.translator.values import Value, is_random, sortable
from guzzle_magic.engines.embedded.translator.zones import IS_UTC
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.types import DATE, TIMESTAMP, TIMESTAMP_NTZ, Type, counts_months, fields_of


def ordering(item: exp.Ordered, sql: str) -> str:
    direction = "DESC" if item.args.get("desc") else "ASC"
    return f"{sql} {direction} NULLS {'FIRST' if item.args.get('nulls_first') else 'LAST'}"


def order_by(order: exp.Order, scope: NameScope, translate: Translate) -> str:
    return "ORDER BY " + ", ".join(ordering(item, sortable(translate(item.this, scope))) for item in order.expressions)


def window(node: exp.Window, scope: NameScope, translate: Translate) -> str:
    if isinstance(node.find_ancestor(exp.Window, exp.Select), exp.Window):
        raise UnsupportedSql("a window function inside another")
    if node.alias:
        if node.alias.lower() not in scope.windows:
            raise SqlError(f"There is no window '{node.alias}'.")
        allow_only(node, "this", "alias", "over")
        return window(scope.windows[node.alias.lower()], scope, translate)
    allow_only(node, "this", "partition_by", "order", "spec", "over")
    clauses = []
    if keys := node.args.get("partition_by"):
        clauses.append(f"PARTITION BY {', '.join(translate(key, scope).sql for key in keys)}")
    if order := node.args.get("order"):
        clauses.append(order_by(order, scope, translate))
    if is_random(" ".join(clauses)):
        raise UnsupportedSql("a window that is ordered or partitioned at random")
    if frame := node.args.get("spec"):
        allow_only(frame, "kind", "start", "start_side", "end", "end_side")
        is_by_value = order and len(order.expressions) == 1 and frame.args["kind"].upper() == "RANGE"
        key = translate(order.expressions[0].this, scope).type if order and is_by_value else None
        start, end = (_bound(frame, edge, key) for edge in ("start", "end"))
        if "FOLLOWING" in start.upper() and "FOLLOWING" not in end.upper():
            raise UnsupportedSql("a window frame that ends before it starts")
        clauses.append(f"{frame.args['kind']} BETWEEN {start} AND {end}")
    return " ".join(clauses)


def _bound(frame: exp.WindowSpec, edge: str, key: Type | None) -> str:
    """`key` is the type that a RANGE is measured in."""
    bound = frame.args.get(edge) or "CURRENT ROW"
    if isinstance(bound, exp.Interval):
        bound = _duration(interval_literal(bound.name), key)
    elif not (isinstance(bound, str) or bound.is_int):
        raise UnsupportedSql("a window frame whose bound is not a whole number")
    return f"{bound} {frame.args.get(f'{edge}_side') or ''}"


def _duration(interval: Value, key: Type | None) -> str:
    # Where clocks change, Spark counts whole days on the calendar and the rest in seconds.
    is_even = key == TIMESTAMP_NTZ or (key == TIMESTAMP and IS_UTC.get())
    fits = is_even or (key == DATE and fields_of(interval.type) == ["day"])
    if not fits or counts_months(interval.type) or interval.constant < 0:
        raise UnsupportedSql(f"a window frame of an {interval.type} over {key or 'rows'}")
    return f"to_microseconds({interval.sql})"
