"""The select list, and the clauses that may refer to it: QUALIFY, ORDER BY and LIMIT."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import implicit
from guzzle_magic.engines.embedded.translator.expressions import condition, translate
from guzzle_magic.engines.embedded.translator.functions import is_aggregate
from guzzle_magic.engines.embedded.translator.generators import generator_in, is_generator
from guzzle_magic.engines.embedded.translator.scopes import NameScope, ScopeColumn, allow_only, disputed_names, member
from guzzle_magic.engines.embedded.translator.values import Value, is_random, sortable, typed
from guzzle_magic.engines.embedded.translator.windows import ordering
from guzzle_magic.errors import SqlError, UnsupportedSql, nearest
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node, text_of


def select_list(node: exp.Select, scope: NameScope, generated: Sequence[ScopeColumn]) -> tuple[ScopeColumn, ...]:
    outputs: list[ScopeColumn] = []
    aliases = list(generated)  # Unlike other aliases, these may be used before they are given.
    for item in node.expressions:
        if several := generated if generator_in(item) else expand_star(item, scope):
            outputs.extend(several)
            continue
        value = replace(_item_value(node, item, scope, aliases), constant=None)
        outputs.append(
            ScopeColumn(_output_name(item), typed(value.sql, value.type) if value.type == types.VOID else value)
        )
        if isinstance(item, exp.Alias):
            aliases.append(outputs[-1])
    return tuple(outputs)


def _item_value(select: exp.Select, item: Node, scope: NameScope, aliases: list[ScopeColumn]) -> Value:
    """An earlier alias serves where the query's own tables have no such column."""
    if not (scope.outer and any(disputed_names(item, scope, scope.then(aliases)))):
        try:
            return translate(item.unalias(), scope)
        except SqlError:
            if not aliases:
                raise
    value = translate(item.unalias(), scope.then(aliases))
    groups_by_all = (group := select.args.get("group")) and group.args.get("all")
    in_windows = (column for window in item.find_all(exp.Window) for column in window.find_all(exp.Column))
    if groups_by_all or is_random(value.sql) or any(not scope.meanings(c.name) and not c.table for c in in_windows):
        raise UnsupportedSql(f"the earlier alias in `{text_of(item)}`")
    return value


def aggregates_in(node: Node) -> Iterator[exp.Anonymous]:
    """The calls of aggregate and window functions, those of subqueries aside."""
    for call in node.walk(prune=lambda part: isinstance(part, exp.Query)):
        if isinstance(call, exp.Anonymous) and not is_generator(call) and is_aggregate(call.name.lower()):
            yield call


def qualify(node: exp.Select, scope: NameScope, outputs: tuple[ScopeColumn, ...]) -> str:
    if not (clause := node.args.get("qualify")):
        return ""
    # Spark prefers the table's column to an alias, but not always beside a window in the select list.
    has_window = any(item.find(exp.Window) for item in node.expressions)
    if has_window and (column := next(disputed_names(clause, scope, scope.nested(outputs)), None)):
        raise UnsupportedSql(f"QUALIFY of '{column.name}', which is both a column and an alias")
    return f" QUALIFY {condition(clause.this, scope.then(outputs))}"


def _output_name(item: Node) -> str:
    if isinstance(item, exp.Alias) and not isinstance(item.args["alias"], exp.Identifier):
        raise UnsupportedSql(f"the alias of `{text_of(item.this)}`")
    if isinstance(item, exp.Alias | exp.Column | exp.Dot | exp.Literal):
        return item.alias_or_name
    inner = item.this if isinstance(item, exp.Cast | exp.Paren) else item
    if name := inner.name if isinstance(inner, exp.Column) else inner.meta.get("name"):
        return name
    return text_of(item).replace("(*)", "(1)")


def expand_star(item: Node, scope: NameScope) -> list[ScopeColumn]:
    """Empty for an item that is no `*`."""
    if not (isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star)):
        return []
    star = item if isinstance(item, exp.Star) else item.this
    allow_only(star, "except_")
    table = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
    fields = scope.starred(table)
    if not fields and table and scope.look_up(table) is None and scope.outer:
        return expand_star(item, scope.outer)
    if not fields and table:
        parent = scope.resolve(table)
        fields = [ScopeColumn(child.name, member(parent, child.name)) for child in parent.type.children]
    if not fields:
        raise SqlError("`*` stands for no column here.")
    for column in star.args.get("except_") or ():
        unwanted = translate(column, scope)
        if all(field.value != unwanted for field in fields):
            raise SqlError(f"EXCEPT names '{column.name}'.", cure=nearest(column.name, (f.name for f in fields)))
        fields = [field for field in fields if field.value != unwanted]
    return [ScopeColumn(field.name, field.value) for field in fields]


def by_position(node: Node, outputs: tuple[ScopeColumn, ...]) -> Value | None:
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(outputs):
        raise SqlError(f"There is no column at position {node.name} of the select list.")
    return outputs[int(node.name) - 1].value


def order_and_limit(node: Node, scope: NameScope, outputs: tuple[ScopeColumn, ...]) -> str:
    """All the rows are one partition here. So SORT BY and CLUSTER BY order them, and DISTRIBUTE BY moves none."""
    sql = ""
    for clause in ("order", "sort", "cluster", "distribute"):
        if (order := node.args.get(clause)) and (keys := ", ".join(_sort_keys(order, scope, outputs))):
            sql = sql if clause == "distribute" else sql or f" ORDER BY {keys}"
    for clause in ("limit", "offset"):
        if (limit := node.args.get(clause)) and limit.expression != exp.var("ALL"):
            allow_only(limit, "expression")
            sql += f" {clause.upper()} {implicit(translate(limit.expression, scope), types.BIGINT).sql}"
    return sql


def _refuse_aggregates_of_aliases(item: Node, scope: NameScope) -> None:
    """In ORDER BY, Spark may take the name inside an aggregate for the select list's alias."""
    for call in aggregates_in(item):
        for column in call.find_all(exp.Column):
            if (
                scope.ungrouped
                and not column.table
                and scope.look_up([column.name]) != scope.ungrouped.look_up([column.name])
            ):
                raise UnsupportedSql(f"ORDER BY an aggregate of '{column.name}', which is also an alias")


def _refuse_unselected_user(item: Node, outputs: tuple[ScopeColumn, ...]) -> None:
    """Spark takes the word for the session's user, even where the table has such a column."""
    names_user = any(column.name.lower() == "user" and not column.table for column in item.find_all(exp.Column))
    if names_user and all(field.name.lower() != "user" for field in outputs):
        raise UnsupportedSql("ORDER BY user, unless it is selected or has its table's alias before it")


def _sort_keys(order: Node, scope: NameScope, outputs: tuple[ScopeColumn, ...]) -> Iterator[str]:
    positions = {field.value.sql: n for n, field in enumerate(outputs, 1)}
    for listed in order.expressions:
        item = listed if isinstance(listed, exp.Ordered) else exp.Ordered(this=listed.copy(), nulls_first=True)
        if isinstance(item.this, exp.Var) and item.this.name == "ALL":
            values = [field.value for field in outputs]
        elif output := by_position(item.this, outputs):
            values = [output]
        else:
            _refuse_aggregates_of_aliases(item, scope)
            _refuse_unselected_user(item, outputs)
            values = [value for value in [translate(item.this, scope)] if value.constant is None]
        for key in map(sortable, values):
            if key not in positions and order.parent and order.parent.args.get("distinct") and scope.ungrouped:
                raise UnsupportedSql("SELECT DISTINCT ordered by anything but its columns")
            yield ordering(item, str(positions.get(key, key)))
