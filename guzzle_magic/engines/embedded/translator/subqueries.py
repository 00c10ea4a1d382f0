"""Subqueries inside expressions."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import compare, unify
from guzzle_magic.engines.embedded.translator.scopes import NameScope, Translate
from guzzle_magic.engines.embedded.translator.values import Value
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import BOOLEAN, VOID


def in_subquery(node: exp.In, scope: NameScope, translate: Translate) -> Value:
    """Where SQL says NULL, Spark makes both IN and NOT IN false."""
    is_negated, outside = _context(node)
    if _is_compared(outside) or (isinstance(outside, exp.Alias) and _is_inverted_later(outside)):
        # Spark's optimizer may turn it into NOT IN, which treats NULL another way.
        raise UnsupportedSql("negating or comparing the result of IN with a subquery")
    wanted = [
        translate(item, scope) for item in (node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this])
    ]
    if any(value.type.is_nested or value.type == VOID for value in wanted):
        raise UnsupportedSql("IN with a subquery of arrays, structs or a bare NULL")
    rows, columns = columns_of(node.args["query"], scope, len(wanted))
    if len(wanted) > 1:
        same = " AND ".join(compare("=", a, b).sql for a, b in zip(wanted, columns, strict=True))
        return Value(
            f"(EXISTS (SELECT 1 FROM {rows} WHERE {f'({same}) IS NOT FALSE' if is_negated else same}))", BOOLEAN
        )
    value, item = unify([*wanted, *columns])
    found = f"({value.sql} IN (SELECT {item.sql} FROM {rows}))"
    return Value(found if isinstance(outside, exp.Where) else f"coalesce({found}, {is_negated})", BOOLEAN)


def _context(test: Node) -> tuple[bool, Node | None]:
    """Whether the logic around a test negates it, and what that logic stands in."""
    is_negated, outside = False, test.parent
    while isinstance(outside, exp.Paren | exp.Not | exp.And | exp.Or):
        is_negated, outside = is_negated != isinstance(outside, exp.Not), outside.parent
    return is_negated, outside


def _is_compared(outside: Node | None) -> bool:
    return isinstance(outside, exp.EQ | exp.NEQ) or (isinstance(outside, exp.Case) and bool(outside.this))


def _is_inverted_later(alias: exp.Alias) -> bool:
    mentions = (c for c in alias.root().find_all(exp.Column) if c.name.lower() == alias.alias.lower())
    return any(is_negated or _is_compared(outside) for is_negated, outside in map(_context, mentions))


def columns_of(subquery: Node, scope: NameScope, count: int) -> tuple[str, list[Value]]:
    query = scope.subquery(subquery, scope)
    if len(query.schema) != count:
        raise SqlError(f"The subquery gives {len(query.schema)} columns, where {count} should be.")
    columns = [Value(f"sub.c{n}", column.type) for n, column in enumerate(query.schema)]
    return f"({query.sql}) AS sub({', '.join(f'c{n}' for n in range(count))})", columns


def refuse_outer_columns(aggregate: Node, rows: NameScope) -> None:
    own = replace(rows, outer=None)
    for column in aggregate.walk(prune=lambda node: isinstance(node, exp.Query | exp.Lambda)):
        if isinstance(column, exp.Column) and not column.is_star:
            parts = [part.name for part in column.parts]
            if own.look_up(parts) is None and rows.look_up(parts):
                raise UnsupportedSql(f"an aggregate of {column.name}, which is an alias or an outer query's column")
