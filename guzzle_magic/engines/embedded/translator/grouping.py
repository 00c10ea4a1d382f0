"""GROUP BY and HAVING."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.expressions import condition, translate
from guzzle_magic.engines.embedded.translator.scopes import NameScope, ScopeColumn, allow_only, disputed_names
from guzzle_magic.engines.embedded.translator.select_lists import aggregates_in, by_position, expand_star
from guzzle_magic.engines.embedded.translator.values import Value
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.parsing import Node, text_of

_LISTS: dict[type[Node], str] = {
    exp.Rollup: "ROLLUP",
    exp.Cube: "CUBE",
    exp.GroupingSets: "GROUPING SETS",
    exp.Tuple: "",
}


def grouping_keys(select: exp.Select, scope: NameScope) -> list[str]:
    """Empty unless the query has grouping sets."""
    group = select.args.get("group")
    if not (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)):
        return []

    def keys(node: Node) -> Iterator[str]:
        if node is group or type(node) in _LISTS:
            for part in node.expressions:
                yield from keys(part)
        else:
            yield translate(_selected(select, node, scope), scope).sql

    return list(dict.fromkeys(keys(group)))


def _selected(select: exp.Select, key: Node, scope: NameScope) -> Node:
    """The item of the select list that a position or an alias stands for. Any other key stands for itself."""
    if (key := key.this if type(key) is exp.Paren else key).is_int:
        items = select.expressions[int(key.name) - 1 : int(key.name)]
    elif isinstance(key, exp.Column) and not scope.look_up([part.name for part in key.parts]):
        items = [item for item in select.expressions if item.alias.lower() == text_of(key).lower()]
    else:
        return key
    if len(items) != 1 or not items[0].find(exp.Column) or any(item.is_star for item in select.expressions):
        raise UnsupportedSql(f"`{text_of(key)}` in grouping sets")
    return items[0].unalias()


def group_by_and_having(node: exp.Select, rows: NameScope, outputs: tuple[ScopeColumn, ...]) -> str:
    sql, keys = _group_by(node, rows, outputs) if node.args.get("group") else ("", [])
    tests = ["count(*) > 0"] if rows.grouping_keys else []  # Of no rows, Spark gives no grand total either.
    if having := node.args.get("having"):
        # A grouping column goes before an alias of the same name.
        grouped = (field for field in rows.fields if field.value.sql in keys)
        scope = replace(rows.nested(outputs).nested(grouped), ungrouped=rows)
        for column in disputed_names(having, rows, scope):
            _refuse_key_around(column, rows, keys)
        tests.append(condition(having.this, scope))
    return f"{sql} HAVING {' AND '.join(tests)}" if tests else sql


def _group_by(node: exp.Select, rows: NameScope, outputs: tuple[ScopeColumn, ...]) -> tuple[str, list[str]]:
    """The clause, and the SQL of each key in it."""
    group = node.args["group"]
    allow_only(group, "expressions", "all", "rollup", "cube", "grouping_sets")
    if group.args.get("all"):
        # DuckDB's own ALL leaves out constants, and so gives a row where Spark finds no group.
        keys = list(map(_key, _unaggregated(node, rows, outputs)))
        return f" GROUP BY {', '.join(keys) or '()'}", keys
    keys, with_aliases = [], rows.then(outputs)

    def key(node: Node) -> str:
        if type(node) in _LISTS:
            return f"{_LISTS[type(node)]} ({', '.join(map(key, node.expressions))})"
        node = node.this if type(node) is exp.Paren else node
        keys.append(_key(by_position(node, outputs) or translate(node, with_aliases)))
        return keys[-1]

    listed = ", ".join(map(key, group.expressions))
    if sets := group.args.get("grouping_sets"):  # Hive's form, which lists the columns first.
        columns, keys = set(keys), []
        listed = ", ".join(map(key, sets))
        if len(sets) > 1 or set(keys) != columns:
            raise UnsupportedSql("GROUPING SETS after a list of other columns")
    suffix = next((word for word in ("rollup", "cube") if group.args.get(word)), "")
    return f" GROUP BY {f'{suffix.upper()} ({listed})' if suffix else listed}", keys


def _key(value: Value) -> str:
    if value.type.holds("variant"):
        raise SqlError("Rows cannot be grouped by a variant.", cure="Cast it, as in `v:key::string`.")
    if value.type.holds("map"):  # Spark ignores the order of its entries.
        raise UnsupportedSql("GROUP BY a map")
    return value.sql


def _unaggregated(node: exp.Select, rows: NameScope, outputs: tuple[ScopeColumn, ...]) -> Iterator[Value]:
    position = 0
    for item in node.expressions:
        width = len(expand_star(item, rows) or [item])
        if not any(aggregates_in(item)):
            yield from (field.value for field in outputs[position : position + width])
        position += width


def _refuse_key_around(column: exp.Column, rows: NameScope, keys: list[str]) -> None:
    """Where HAVING repeats a grouping expression, Spark takes its names for columns, not for aliases."""
    node: Node = column
    while node.parent and not isinstance(node := node.parent, exp.Having):
        with suppress(SqlError, UnsupportedSql):
            if translate(node, rows).sql in keys:
                break
    if not isinstance(node, exp.Having):
        raise UnsupportedSql(f"HAVING `{text_of(node)}`, where '{column.name}' is also an alias")
