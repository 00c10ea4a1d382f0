"""Tells each table that a query reads which of its columns and rows are wanted.

DuckDB pushes both down too, but only after it has bound every column and opened every file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import compare
from guzzle_magic.engines.embedded.translator.expressions import translate
from guzzle_magic.engines.embedded.translator.scopes import NameScope, Query, ScopeColumn
from guzzle_magic.engines.embedded.translator.values import Value, is_random
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.parsing import Node, TableName
from guzzle_magic.sql.types import VOID, Schema

_OPERATORS: dict[type[Node], str] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = str.maketrans("<>", "><")
_SLOT = re.compile("\0(\\d+)\0(?:\\) AS (t\\d+)\\([c\\d, ]+\\))?")
_READS_THE_CLOCK = re.compile(r"\b(?:now\(|current_date\b)")


@dataclass(frozen=True)
class Bound:
    """A filter on one column, as a test of the least and the greatest value in a file."""

    column: int
    condition: str
    """DuckDB SQL over `low` and `high`. It is false only if no value between them passes."""


@dataclass(frozen=True)
class Scan:
    """Rows whose SQL is written only once it is known what is wanted of them."""

    schema: Schema
    read: Callable[[Sequence[int], tuple[Bound, ...]], Query]
    """Gives those columns or all of them, of the rows within the bounds and perhaps others."""

    @cached_property
    def sql(self) -> str:
        return self.read(range(len(self.schema)), ()).sql


@dataclass
class Slot:
    """One mention of a table."""

    table: TableName
    bounds: list[Bound] = field(default_factory=list)


Origin = tuple[int, int]
"""The numbers of a slot and of its column."""


@dataclass(frozen=True)
class Template:
    """A translation whose tables are left as slots, so that it outlives their current files."""

    query: Query
    slots: Sequence[Slot]
    columns_used: Mapping[str, Sequence[int]]
    """By the alias of a slot."""
    origins: Sequence[Origin | None]
    """Of each column of the result."""

    def over(self, tables: Mapping[TableName, Query | Scan]) -> Scan:
        filled = cache(lambda bounds: Query(self._filled(tables, bounds), self.query.schema))
        return Scan(self.query.schema, lambda _, bounds: filled(bounds))

    def _filled(self, tables: Mapping[TableName, Query | Scan], outer_bounds: Sequence[Bound]) -> str:
        bounds = [list(slot.bounds) for slot in self.slots]
        for bound in outer_bounds:
            if origin := self.origins[bound.column]:
                bounds[origin[0]].append(replace(bound, column=origin[1]))

        def fill(found: re.Match[str]) -> str:
            number, alias = int(found[1]), found[2]
            table = tables[self.slots[number].table]
            every = range(len(table.schema))
            wanted = self.columns_used.get(alias, every)
            rows = table.read(wanted, tuple(bounds[number])) if isinstance(table, Scan) else table
            given = every if len(rows.schema) == len(every) else wanted
            return f"{rows.sql}) AS {alias}({', '.join(f'c{n}' for n in given)})" if alias else rows.sql

        return _SLOT.sub(fill, self.query.sql)


class Pushdown:
    """Follows columns and filters to their tables, while a query is translated."""

    def __init__(self, schemas: Mapping[TableName, Schema]) -> None:
        self._schemas = schemas
        self._slots: list[Slot] = []
        self._origins: dict[str, Origin] = {}
        # By a query's SQL, so that whatever wraps it, as LIMIT does, stops the filters from outside.
        self._passed_on: dict[str, Sequence[Origin | None]] = {}
        self._listed_aliases: set[str] = set()

    def slot(self, table: TableName) -> Query:
        number, schema = len(self._slots), self._schemas[table]
        self._slots.append(Slot(table))
        self._passed_on[f"(\0{number}\0)"] = [(number, column) for column in range(len(schema))]
        return Query(f"(\0{number}\0)", schema)

    def note_source(self, sql: str, fields: Sequence[ScopeColumn]) -> None:
        """`sql` stands in a FROM clause, with these columns."""
        pairs = zip(fields, self._passed_on.get(sql, ()), strict=False)
        self._origins.update({column.value.sql: origin for column, origin in pairs if origin})

    def note_cte(self, cte: exp.CTE, name: str, body: Query) -> None:
        mentions = (table for table in cte.root().find_all(exp.Table) if table.name.lower() == cte.alias.lower())
        if sum(not table.db and table.find_ancestor(exp.CTE) is not cte for table in mentions) == 1:
            self._passed_on[name] = self._passed_on.get(f"({body.sql})", ())

    def note_select(self, node: exp.Select, scope: NameScope, outputs: Sequence[ScopeColumn], sql: str) -> None:
        # An outer query's column is left out: a subquery's filter on it says nothing of that query's rows.
        own = {f.value.sql: self._origins[f.value.sql] for f in scope.fields if f.value.sql in self._origins}
        self._listed_aliases.update(column.partition(".")[0] for column in own)
        if where := node.args.get("where"):
            for column, condition in _bounds_in(where.this, scope):
                if origin := own.get(column.sql):
                    self._slots[origin[0]].bounds.append(Bound(origin[1], condition))
        if not (node.args.get("limit") or node.args.get("offset") or scope.grouping_keys or node.find(exp.Window)):
            self._passed_on[f"({sql})"] = [own.get(output.value.sql) for output in outputs]

    def template(self, query: Query) -> Template:
        used: dict[str, set[int]] = {alias: set() for alias in self._listed_aliases}
        for alias, column in re.findall(r"\b(t\d+)\.c(\d+)", query.sql):
            used.get(alias, set()).add(int(column))
        origins = self._passed_on.get(f"({query.sql})") or [None] * len(query.schema)
        columns_used = {alias: tuple(sorted(columns)) or (0,) for alias, columns in used.items()}
        return Template(query, self._slots, columns_used, origins)


def is_slot(sql: str) -> bool:
    return bool(re.fullmatch("\\(\0\\d+\0\\)", sql))


def _bounds_in(node: Node, scope: NameScope) -> Iterator[tuple[Value, str]]:
    """The columns that a condition compares with constants. No NULL passes, so outer joins need no care."""
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(node, exp.And):
        for term in node.flatten(unnest=False):
            yield from _bounds_in(term, scope)
    elif isinstance(node, exp.Between):
        yield from _bound(node.this, ">=", [node.args["low"]], scope)
        yield from _bound(node.this, "<=", [node.args["high"]], scope)
    elif isinstance(node, exp.In) and node.expressions:
        yield from _bound(node.this, "=", node.expressions, scope)
    elif operator := _OPERATORS.get(type(node)):
        yield from _bound(node.this, operator, [node.expression], scope)
        yield from _bound(node.expression, operator.translate(_MIRRORED), [node.this], scope)


def _bound(subject: Node, operator: str, others: Sequence[Node], scope: NameScope) -> Iterator[tuple[Value, str]]:
    """For a column that stands in this relation to any one of the others."""
    if not isinstance(subject, exp.Column) or any(other.find(exp.Column, exp.Query) for other in others):
        return
    column, constants = translate(subject, scope), [translate(other, scope) for other in others]
    if column.type.is_nested or any(is_random(c.sql) or _READS_THE_CLOCK.search(c.sql) for c in constants):
        return
    # A cast of the column, as from text to a number, may not keep its order.
    common = common_type([column.type, *(constant.type for constant in constants)])
    if common == VOID or not (common == column.type or (common.is_integer and column.type.is_integer)):
        return
    low, high = Value("low", column.type), Value("high", column.type)
    tests = {"=": [("<=", low), (">=", high)]}.get(operator) or [(operator, low if "<" in operator else high)]
    each = (" AND ".join(compare(test, end, constant).sql for test, end in tests) for constant in constants)
    yield column, " OR ".join(each)
