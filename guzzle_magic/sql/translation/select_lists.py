"""The select list, and the clauses that may refer to it: GROUP BY, ORDER BY and LIMIT."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from guzzle_magic.errors import SqlError, UnsupportedSql, nearest
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node, text_of
from guzzle_magic.sql.translation.casts import implicit
from guzzle_magic.sql.translation.expressions import translate
from guzzle_magic.sql.translation.functions import is_aggregate
from guzzle_magic.sql.translation.generators import generator_in
from guzzle_magic.sql.translation.scopes import Field, Scope, allow_only, member
from guzzle_magic.sql.translation.values import sortable, typed
from guzzle_magic.sql.translation.windows import ordering


def select_list(node: exp.Select, scope: Scope, generated: Sequence[Field]) -> tuple[Field, ...]:
    outputs: list[Field] = []
    aliases: list[Field] = []
    for item in node.expressions:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            outputs.extend(_expand_star(item, scope))
            continue
        if generator_in(item):
            outputs.extend(generated)
            continue
        try:
            value = translate(item.unalias(), scope)
        except SqlError:
            # An earlier alias serves only where the tables have no such column.
            value = translate(item.unalias(), replace(scope, outer=replace(scope, fields=tuple(aliases))))
            groups_by_all = (group := node.args.get("group")) and group.args.get("all")
            if groups_by_all or re.search(r"\b(random|uuid)\(", value.sql):
                raise UnsupportedSql(f"the earlier alias in `{text_of(item)}`") from None
        value = replace(value, constant=None)
        outputs.append(Field(_output_name(item), typed(value.sql, value.type) if value.type == types.VOID else value))
        if isinstance(item, exp.Alias):
            aliases.append(outputs[-1])
    return tuple(outputs)


def _output_name(item: Node) -> str:
    if isinstance(item, exp.Alias) and not isinstance(item.args["alias"], exp.Identifier):
        raise UnsupportedSql("the `:` operator")
    if isinstance(item, exp.Alias | exp.Column | exp.Dot | exp.Literal):
        return item.alias_or_name
    if isinstance(item, exp.Cast | exp.Paren) and isinstance(item.this, exp.Column):
        return item.this.name
    return text_of(item).replace("(*)", "(1)")


def _expand_star(item: Node, scope: Scope) -> list[Field]:
    star = item if isinstance(item, exp.Star) else item.this
    allow_only(star, "except_")
    table = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
    fields = [f for f in scope.fields if (f.belongs_to(table) if table else not f.needs_table)]
    fields.sort(key=lambda field: not field.needs_table)  # Spark lists a table's USING columns first.
    if not fields and table:
        parent = scope.resolve(table)
        fields = [Field(child.name, member(parent, child.name)) for child in parent.type.children]
    if not fields:
        raise SqlError("`*` stands for no column here.")
    for column in star.args.get("except_") or ():
        unwanted = translate(column, scope)
        if all(field.value != unwanted for field in fields):
            raise SqlError(f"EXCEPT names '{column.name}'.", cure=nearest(column.name, (f.name for f in fields)))
        fields = [field for field in fields if field.value != unwanted]
    return [Field(field.name, field.value) for field in fields]


def _by_position(node: Node, outputs: tuple[Field, ...]) -> int | None:
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(outputs):
        raise SqlError(f"There is no column at position {node.name} of the select list.")
    return int(node.name)


def grouping(group: exp.Group, scope: Scope, outputs: tuple[Field, ...]) -> str:
    allow_only(group, "expressions", "all", "rollup", "cube")
    if group.args.get("all"):
        return "ALL"
    with_aliases = replace(scope, outer=replace(scope, fields=outputs))

    def key(node: Node) -> str:
        if isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
            keyword = {"groupingsets": "GROUPING SETS", "tuple": ""}.get(node.key, node.key.upper())
            return f"{keyword} ({', '.join(map(key, node.expressions))})"
        if position := _by_position(node, outputs):
            return outputs[position - 1].value.sql
        return translate(node, with_aliases).sql

    keys = ", ".join(map(key, group.expressions))
    suffix = next((word for word in ("rollup", "cube") if group.args.get(word)), "")
    return f"{suffix.upper()} ({keys})" if suffix else keys


def grouping_keys(node: exp.Select, scope: Scope) -> list[str]:
    """Empty unless the query has grouping sets."""
    group = node.args.get("group")
    if not (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)):
        return []

    def keys(node: Node) -> Iterator[str]:
        if isinstance(node, exp.Group | exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
            for part in node.expressions:
                yield from keys(part)
        elif node.is_int or (isinstance(node, exp.Column) and not scope.look_up([part.name for part in node.parts])):
            raise UnsupportedSql("grouping sets by position or alias")
        else:
            yield translate(node, scope).sql

    return list(dict.fromkeys(keys(group)))


def order_and_limit(node: Node, scope: Scope, outputs: tuple[Field, ...]) -> str:
    sql = ""
    if (order := node.args.get("order")) and (keys := ", ".join(_sort_keys(order, scope, outputs))):
        sql += f" ORDER BY {keys}"
    for clause in ("limit", "offset"):
        if limit := node.args.get(clause):
            allow_only(limit, "expression")
            sql += f" {clause.upper()} {implicit(translate(limit.expression, scope), types.BIGINT).sql}"
    return sql


def _refuse_aggregates_of_aliases(item: Node, scope: Scope) -> None:
    """In ORDER BY, Spark may take the name inside an aggregate for the select list's alias."""
    for call in item.find_all(exp.Anonymous):
        for column in call.find_all(exp.Column) if is_aggregate(call.name.lower()) else ():
            if (
                scope.ungrouped
                and not column.table
                and scope.look_up([column.name]) != scope.ungrouped.look_up([column.name])
            ):
                raise UnsupportedSql(f"ORDER BY an aggregate of '{column.name}', which is also an alias")


def _sort_keys(order: exp.Order, scope: Scope, outputs: tuple[Field, ...]) -> Iterator[str]:
    positions = {field.value.sql: n for n, field in enumerate(outputs, 1)}
    for item in order.expressions:
        if isinstance(item.this, exp.Var) and item.this.name == "ALL":
            values = [field.value for field in outputs]
        elif position := _by_position(item.this, outputs):
            values = [outputs[position - 1].value]
        else:
            _refuse_aggregates_of_aliases(item, scope)
            values = [value for value in [translate(item.this, scope)] if value.constant is None]
        for key in map(sortable, values):
            if key not in positions and order.parent and order.parent.args.get("distinct") and scope.ungrouped:
                raise UnsupportedSql("SELECT DISTINCT ordered by anything but its columns")
            yield ordering(item, str(positions.get(key, key)))
