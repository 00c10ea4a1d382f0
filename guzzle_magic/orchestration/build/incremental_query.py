"""Tells from a query's form whether its result over old and new rows follows from its result over each."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.functions import is_aggregate
from guzzle_magic.engines.embedded.translator.generators import GENERATORS
from guzzle_magic.sql.grammar import SPARK
from guzzle_magic.sql.parsing import Node, parse, table_references, text_of
from guzzle_magic.sql.volatility import volatile_call

_COMBINED_BY = {"sum": "sum", "count": "sum", "count_if": "sum", "min": "min", "max": "max"}
_SAME_IN_ANY_ORDER = ("count", "count_if", "min", "max")
_ROW_BY_ROW = {"expressions", "from_", "joins", "laterals", "where", "with_", "order", "hint"}
_CLAUSES = {"group": "GROUP BY below its last step", "sort": "SORT BY", "windows": "a window"}


class NeedsFullRebuild(Exception):
    """Its text is the reason, as a clause that follows "because"."""


def combining_functions(query: str, grown: exp.Table, column_names: Collection[str]) -> list[str | None] | None:
    """How the query's result over the new rows of `grown` joins its result over the old ones.

    None means that the rows are just added. For a query that aggregates, each column gets the function that combines
    two of its values, and the grouping columns get None. `column_names` are those of the tables that the query reads.
    """
    if name := volatile_call(query):
        raise NeedsFullRebuild(f"it calls {name}")
    tree = parse(query)
    *inner, last = _without_plain_wrappers(list(_selects_above(grown, tree)))
    aggregates = last.args.get("group") or any(map(_aggregates_in, last.expressions))
    for select in inner:
        _require_clauses(select, _ROW_BY_ROW)
    _require_clauses(last, {*_ROW_BY_ROW, "group"})
    _refuse_arbitrary_choices(tree, [*inner, last])
    if any(_aggregates_in(item) for select in inner for item in select.expressions):
        raise NeedsFullRebuild("it aggregates below its last step")
    return _combinations(last, {*column_names, *_inner_names(tree, last)}) if aggregates else None


def _selects_above(node: Node, tree: Node) -> Iterator[exp.Select]:
    """The steps that the table's rows pass through, from the innermost to the whole query."""
    while node is not tree:
        parent = node.parent
        if isinstance(node, exp.Table | exp.Subquery):
            _require_clauses(node, {"this", "db", "catalog", "alias"})
        if isinstance(parent, exp.Subquery) and node.arg_key == "this":
            node = parent
        elif isinstance(parent, exp.CTE):
            node = _only_use_of(parent, tree)
        elif isinstance(parent, exp.From | exp.Join) and node.arg_key == "this" and type(parent.parent) is exp.Select:
            _refuse_outer_joins(parent.parent, parent)
            yield (node := parent.parent)
        elif isinstance(parent, exp.SetOperation):
            raise NeedsFullRebuild(f"it has {parent.key.upper()}")
        else:
            raise NeedsFullRebuild("the new rows are read in a subquery")


def _only_use_of(cte: exp.CTE, tree: Node) -> exp.Table:
    name, stored = cte.alias.lower(), set(map(id, table_references(tree)))
    uses = [table for table in tree.find_all(exp.Table) if table.name.lower() == name and id(table) not in stored]
    namesakes = [other for other in tree.find_all(exp.CTE) if other.alias.lower() == name]
    if len(uses) != 1 or len(namesakes) != 1:
        raise NeedsFullRebuild(f"it does not read {cte.alias} exactly once")
    return uses[0]


def _refuse_outer_joins(select: exp.Select, source: Node) -> None:
    """A new row must not take the place of a row that had no partner, nor decide whether another table's row stays."""
    joins: list[exp.Join] = select.args.get("joins") or []
    if isinstance(source, exp.Join):
        if source.side in ("LEFT", "FULL") or source.kind in ("SEMI", "ANTI"):
            raise NeedsFullRebuild(f"the new rows are on the right of a {_words(source)} JOIN")
        joins = joins[(source.index or 0) + 1 :]
    for join in (join for join in joins if join.side in ("RIGHT", "FULL")):
        raise NeedsFullRebuild(f"the new rows are on the left of a {_words(join)} JOIN")


def _words(join: exp.Join) -> str:
    return f"{join.side} {join.kind}".strip()


def _without_plain_wrappers(selects: list[exp.Select]) -> list[exp.Select]:
    """Leaves out the last steps that are only `SELECT * FROM ...`."""
    while selects[1:] and _clauses(last := selects[-1]) <= {"expressions", "from_", "with_", "order"}:
        if [(type(item), _clauses(item)) for item in last.expressions] != [(exp.Star, set())]:
            break
        selects.pop()
    return selects


def _clauses(node: Node) -> set[str]:
    return {key for key, value in node.args.items() if value}


def _require_clauses(node: Node, allowed: Collection[str]) -> None:
    for key in sorted(_clauses(node).difference(allowed)):
        raise NeedsFullRebuild(f"it has {_CLAUSES.get(key, key.upper())}")


def _refuse_arbitrary_choices(tree: Node, steps: Sequence[exp.Select]) -> None:
    """A part that reads only unchanged tables must still give the rows that it gave last time."""
    for node in tree.walk():
        if isinstance(node, exp.Window):
            raise NeedsFullRebuild("it has a window function")
        if isinstance(node, exp.Limit | exp.Offset | exp.TableSample | exp.Pivot):
            raise NeedsFullRebuild(f"it has {node.key.upper()}")
        is_aside = _is_aggregate(node) and not any(node.parent_select is step for step in steps)
        if is_aside and node.name.lower() not in _SAME_IN_ANY_ORDER:
            raise NeedsFullRebuild(f"it has {node.name} in a subquery")


def _is_aggregate(node: Node) -> bool:
    name = node.name.lower() if isinstance(node, exp.Anonymous) else None
    return name is not None and name not in (*GENERATORS, "range") and is_aggregate(name)


def _aggregates_in(item: Node) -> bool:
    return any(map(_is_aggregate, item.walk(prune=lambda part: isinstance(part, exp.Query))))


def _combinations(select: exp.Select, source_names: Collection[str]) -> list[str | None]:
    items: list[Node] = select.expressions
    keys = [_key_of(key, items, source_names) for key in _grouping_expressions(select)]
    totals = {item.alias.lower() for item in items if _aggregates_in(item)}

    def combination(item: Node) -> str | None:
        if item.is_star or any(call.name.lower() in GENERATORS for call in item.find_all(exp.Anonymous)):
            raise NeedsFullRebuild(f"it groups with `{text_of(item)}`")
        value = item.unalias().unnest()
        uses_total = any(column.name.lower() in totals for column in value.find_all(exp.Column))
        if not _aggregates_in(item) and (not uses_total or any(item is key for key in keys)):
            return None
        call = value.this if isinstance(value, exp.Filter) else value
        if not (isinstance(call, exp.Anonymous) and call.name.lower() in _COMBINED_BY) or call.find(exp.Distinct):
            raise NeedsFullRebuild(f"`{text_of(value)}` is not a plain sum, count, min or max")
        return _COMBINED_BY[call.name.lower()]

    return list(map(combination, items))


def _grouping_expressions(select: exp.Select) -> list[Node]:
    if (group := select.args.get("group")) is None:
        return []
    if _clauses(group) - {"expressions", "all"} or group.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple):
        raise NeedsFullRebuild("it has grouping sets")
    return list(group.expressions)


def _key_of(key: Node, items: Sequence[Node], source_names: Collection[str]) -> Node:
    """The item of the select list that shows this grouping expression. Without one, stored groups look alike."""
    if key.is_int and 0 < int(key.name) <= len(items):
        return items[int(key.name) - 1]
    # A source's column goes before an alias of the same name.
    is_alias = isinstance(key, exp.Column) and not key.table and key.name.lower() not in source_names
    for item in items:
        if _spelling(item.unalias()) == _spelling(key) or (is_alias and item.alias.lower() == key.name.lower()):
            return item
    raise NeedsFullRebuild(f"it groups by `{text_of(key)}`, which is not among its columns")


def _spelling(node: Node) -> str:
    return node.sql(dialect=SPARK, normalize=True, comments=False)


def _inner_names(tree: Node, select: exp.Select) -> set[str]:
    """The names that the select's sources may give their columns."""
    outside = [*select.expressions, select.args.get("group"), select.args.get("order")]
    parts = tree.walk(prune=lambda node: any(node is part for part in outside))
    # A generator names its columns so, unless it is told otherwise.
    return {"col", "pos", "key", "value", *(part.name.lower() for part in parts if isinstance(part, exp.Identifier))}
