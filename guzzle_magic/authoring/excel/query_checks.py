"""Finds what a sheet's query gets wrong although it parses: its tables, functions, joins and grouping."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.functions import all_functions
from guzzle_magic.engines.embedded.translator.generators import GENERATORS
from guzzle_magic.engines.embedded.translator.select_lists import aggregates_in
from guzzle_magic.errors import UnsupportedSql, nearest
from guzzle_magic.orchestration.offline_home import lacks_values
from guzzle_magic.sql.column_origins import STARTING_WITH_A_UNIT
from guzzle_magic.sql.parsing import Node, text_of


@dataclass(frozen=True)
class Finding:
    word: str
    """By which its cell is found."""
    what: str
    cure: str
    is_certain: bool = False
    """Otherwise the query may be right, and this is a warning."""


def unknown_functions(query: Node, shared: Collection[str]) -> Iterator[Finding]:
    known = {*all_functions(), *GENERATORS, "range", *shared}
    for name in dict.fromkeys(call.name.lower() for call in query.find_all(exp.Anonymous)):
        if name not in known and not lacks_values(name):
            cure = nearest(name, known, otherwise="The job runs only on a Spark that has it.")
            yield Finding(name, f"The function '{name}' is not known here.", cure)


def joins_without_conditions(query: Node) -> Iterator[Finding]:
    """`FROM a, b` and CROSS JOIN say that they pair every row. A plain JOIN has more likely lost its ON."""
    for join in query.find_all(exp.Join):
        on = join.args.get("on")
        is_missing = isinstance(on, exp.Boolean) and "text" not in on.meta  # The parser supplies ON TRUE.
        if is_missing and isinstance(join.this, exp.Table) and isinstance(join.this.this, exp.Identifier):
            what = f"The join of {join.this.name} has no ON, so it pairs every row with every row."
            yield Finding(join.this.name, what, "Add ON, or write CROSS JOIN.")


def ungrouped_columns(query: Node) -> Iterator[Finding]:
    if not isinstance(query, exp.Select):
        return
    group = query.args.get("group")
    keys = list(group.expressions) if group else []
    with suppress(UnsupportedSql):  # An unknown function may be an aggregate.
        aggregates = [call for item in query.expressions for call in aggregates_in(item) if not _is_windowed(call)]
        if not (aggregates or group) or (group and (group.args.get("all") or lacks_values(group.sql()))):
            return
        grouped = {column.name.lower() for column in group.find_all(exp.Column)} if group else set()
        places = {int(key.name) for key in keys if isinstance(key, exp.Literal) and key.is_int}
        for place, item in enumerate(query.expressions, 1):
            if place not in places and item.alias.lower() not in grouped:
                for column in _plain_columns(item, aggregates):
                    if grouped.isdisjoint(part.name.lower() for part in column.parts):
                        what = f"'{text_of(column)}' is neither aggregated nor in the Group By."
                        yield Finding(text_of(column), what, "Add it there, or aggregate it.", is_certain=True)
            grouped |= {item.alias.lower()}  # A later column may use this one by its alias.


def _is_windowed(call: Node) -> bool:
    window = call.find_ancestor(exp.Window)
    return window is not None and window.this.find(exp.Anonymous) is call


def ambiguous_columns(query: Node, columns_of: Callable[[str], Sequence[str] | None]) -> Iterator[Finding]:
    joins = query.args.get("joins") if isinstance(query, exp.Select) and not query.args.get("with_") else None
    if not joins or any(join.method for join in joins):
        return
    sources = [query.args["from_"].this, *(join.this for join in joins if join.kind not in ("SEMI", "ANTI"))]
    tables = [source for source in sources if isinstance(source, exp.Table)]
    stored = [{name.lower() for name in columns_of(".".join(p.name for p in table.parts)) or ()} for table in tables]
    counts = Counter(name for names in stored for name in names)
    counts.subtract(name.name.lower() for join in joins for name in join.args.get("using") or ())
    for part in filter(None, [*query.expressions, query.args.get("where"), joins[-1].args.get("on")]):
        for column in _plain_columns(part, ()):
            if not column.table and counts[name := column.name.lower()] > 1:
                spellings = (
                    f"{t.alias_or_name}.{name}" for t, names in zip(tables, stored, strict=True) if name in names
                )
                what = f"More than one table has the column '{column.name}'."
                yield Finding(column.name, what, f"Write {' or '.join(spellings)}.", is_certain=True)


def _plain_columns(node: Node, skipped: Collection[Node]) -> Iterator[exp.Column]:
    """The columns outside subqueries, filters of aggregates and the skipped calls."""
    if isinstance(node, exp.Query | exp.Filter) or any(node is call for call in skipped):
        return
    if isinstance(node, exp.Column) and not node.is_star and not lacks_values(node.sql()):
        yield node
    has_unit = isinstance(node, exp.Anonymous) and node.name.lower() in STARTING_WITH_A_UNIT
    for child in node.expressions[-2:] if has_unit else node.iter_expressions():
        yield from _plain_columns(child, skipped)
