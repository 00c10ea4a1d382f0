"""Follows a query's columns back to the stored columns that they come from.

It needs no types, and asks for a table's columns only where the SQL alone cannot tell.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.parsing import Node, parse, text_of
from guzzle_magic.sql.pivots import pivot_columns, pivot_keys, unpivot_rows, unpivot_value_names
from guzzle_magic.sql.quoting import literal

Origin = tuple[str, str]
"""A table as the query names it, and one of its columns in lower case."""
Origins = frozenset[Origin]
ANY_COLUMN = "*"

_ROW_CLAUSES = ("where", "group", "having", "qualify", "order", "sort", "cluster", "distribute", "windows")
STARTING_WITH_A_UNIT = ("dateadd", "date_add", "datediff", "date_diff", "timestampadd", "timestampdiff", "timediff")


@dataclass(frozen=True)
class Derived:
    name: str
    origins: Origins
    sql: str


@dataclass(frozen=True)
class Output:
    """The columns of a table or query."""

    columns: Sequence[Derived] = ()
    unlisted: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Tables whose columns come through as they are, all but the given ones, but are not known by name."""
    otherwise: Origins | None = None
    """What any other name stands for, where a pivot or a table function makes up columns."""

    @classmethod
    def of_table(cls, table: str) -> Output:
        return cls(unlisted={table: frozenset()})

    @property
    def is_complete(self) -> bool:
        return not self.unlisted and self.otherwise is None

    @property
    def everything(self) -> Origins:
        whole_tables = frozenset((table, ANY_COLUMN) for table in self.unlisted)
        return whole_tables.union(self.otherwise or (), *(column.origins for column in self.columns))

    def listed(self, name: str) -> list[Origins]:
        return [column.origins for column in self.columns if column.name.lower() == name]

    def guessed(self, name: str) -> list[Origins]:
        found = [frozenset({(table, name)}) for table, left_out in self.unlisted.items() if name not in left_out]
        return found if self.otherwise is None else [*found, self.otherwise]


@dataclass
class _Scope:
    ctes: Mapping[str, Output]
    outer: _Scope | None = None
    sources: dict[str, Output] = field(default_factory=dict)
    aliases: dict[str, Origins] = field(default_factory=dict)
    is_past_select_list: bool = False


class Tracer:
    def __init__(self, columns_of: Callable[[str], Sequence[str] | None], *, checks_names: bool = False) -> None:
        self._columns_of, self._checks_names = columns_of, checks_names
        self.named: set[Origin] = set()
        """Every stored column that the SQL needs by name."""
        self.steering: set[Origin] = set()
        """Those that decide which rows there are: in joins, filters and grouping."""
        self.unknown: dict[str, list[str]] = {}
        """Names that match no column, each with those that it could have matched."""

    def query(self, sql: str) -> Output:
        return self._query(parse(sql), _Scope({}))

    def expression(self, sql: str, rows: Output, alias: str = "") -> Origins:
        return self._origins(parse(f"SELECT {sql}\n").expressions, _Scope({}, sources={alias.lower(): rows}))

    def expanded(self, rows: Output) -> Output:
        """The same columns, listed as far as their tables are known."""
        columns, unlisted = list(rows.columns), {}
        for table, left_out in rows.unlisted.items():
            if (names := self._columns_of(table)) is None:
                unlisted[table] = left_out
            columns += (
                Derived(n, frozenset({(table, n.lower())}), n) for n in names or () if n.lower() not in left_out
            )
        return Output(columns, unlisted, rows.otherwise)

    def _query(self, node: Node, outer: _Scope) -> Output:
        scope = _Scope(self._with(node, outer), outer)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, scope)
        if isinstance(node, exp.Subquery) or (isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery)):
            return self._query(node.this, scope)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = ".".join(part.name for part in node.parts)
            return scope.ctes.get(name.lower()) or Output.of_table(name)
        return Output(otherwise=self._origins(node.iter_expressions(), scope))

    def _with(self, node: Node, outer: _Scope) -> Mapping[str, Output]:
        if (with_ := node.args.get("with_")) is None:
            return outer.ctes
        scope = _Scope(ctes := dict(outer.ctes), outer)
        for cte in with_.expressions:
            is_recursive = with_.args.get("recursive") and isinstance(cte.this, exp.Union)
            for body in (cte.this.left, cte.this) if is_recursive else (cte.this,):
                ctes[cte.alias.lower()] = self._renamed(self._query(body, scope), cte.alias_column_names)
        return ctes

    def _set_operation(self, node: exp.SetOperation, scope: _Scope) -> Output:
        branches, first = [], node
        while isinstance(first, exp.SetOperation) and (first is node or not first.args.get("with_")):
            branches.append(first)  # A long chain of unions is as deep as it is long.
            first = first.this
        left = self._query(first, scope)
        for branch in reversed(branches):
            right = self._query(branch.right, scope)
            if isinstance(branch, exp.Except):
                self.steering |= right.everything
            else:
                left = _stacked(left, right)
        return left

    def _select(self, node: exp.Select, scope: _Scope) -> Output:
        from_, joins = node.args.get("from_"), list(node.args.get("joins") or ())
        if from_:
            joins = [*self._add_source(from_.this, scope), *joins]
        hidden, shared = [], set()
        for join in joins:
            joins += self._add_source(join.this, scope)
            if join.kind in ("SEMI", "ANTI"):
                hidden.append(list(scope.sources)[-1])
        for lateral in node.args.get("laterals") or ():
            self._add_source(lateral, scope)
        for join in joins:
            self.steering |= self._origins([join.args.get("on")], scope)
            for name in (identifier.name.lower() for identifier in join.args.get("using") or ()):
                shared.add(name)
                for rows in map(self.expanded, scope.sources.values()):
                    self.steering.update(*(rows.listed(name) or rows.guessed(name)))
        self.named |= self.steering
        for alias in hidden:
            del scope.sources[alias]
        for join in joins:
            self._pivot(join, scope, list(scope.sources))

        parts = [part for item in node.expressions for part in self._selected(item, scope, shared)]
        scope.is_past_select_list = True
        for clause in filter(None, map(node.args.get, _ROW_CLAUSES)):
            self.steering |= self._origins(clause if isinstance(clause, list) else [clause], scope)
        output = _side_by_side(parts)
        for key in node.args["group"].expressions if node.args.get("group") else ():
            if isinstance(key, exp.Literal) and key.is_int:
                self.steering.update(*(column.origins for column in output.columns[int(key.name) - 1 : int(key.name)]))
        return output

    def _add_source(self, node: Node, scope: _Scope) -> list[exp.Join]:
        """Returns the joins that are nested in it."""
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table) and not node.alias:
            return self._add_source(node.this, scope)
        rows = self._renamed(self._query(node, scope), node.alias_column_names)
        alias = (node.alias_or_name or (node.this.alias if isinstance(node, exp.Lateral) else "")).lower()
        scope.sources[alias if alias not in scope.sources else f"{alias} {len(scope.sources)}"] = rows
        self._pivot(node, scope, list(scope.sources)[-1:])
        return list(node.args.get("joins") or ())

    def _pivot(self, node: Node, scope: _Scope, aliases: list[str]) -> None:
        """Puts the result of the node's PIVOT and UNPIVOT clauses in place of the sources with these aliases."""
        for clause in node.args.get("pivots") or ():
            before = _Scope(scope.ctes, sources={alias: scope.sources.pop(alias) for alias in aliases})
            used = {column.name.lower() for column in clause.find_all(exp.Column)}
            kept = _side_by_side(list(self._starred(before.sources.values(), used, set())))
            try:
                rows = replace(kept, columns=[*kept.columns, *self._pivoted_columns(clause, before)])
            except UnsupportedSql:  # Only Spark knows their names.
                rows = replace(kept, otherwise=self._origins([clause], before))
            if not clause.unpivot:
                self.steering |= kept.everything  # It groups by them.
            aliases = [clause.alias.lower() or aliases[0]]
            scope.sources[aliases[0]] = rows

    def _pivoted_columns(self, clause: exp.Pivot, scope: _Scope) -> Iterator[Derived]:
        keys = pivot_keys(clause)
        if not clause.unpivot:
            for column in pivot_columns(clause):
                yield Derived(column.name, self._origins([column.aggregate, *keys], scope), text_of(column.aggregate))
            return
        rows = unpivot_rows(clause)
        yield Derived(keys[0].name, frozenset(), ", ".join(literal(row.label) for row in rows))
        for name, *columns in zip(unpivot_value_names(clause), *(row.columns for row in rows), strict=False):
            yield Derived(name, self._origins(columns, scope), ", ".join(map(text_of, columns)))

    def _renamed(self, rows: Output, names: Sequence[str]) -> Output:
        if not names:
            return rows
        if (rows := self.expanded(rows)).is_complete:
            return Output([replace(column, name=name) for column, name in zip(rows.columns, names, strict=False)])
        return Output([Derived(name, rows.everything, name) for name in names])

    def _selected(self, item: Node, scope: _Scope, shared: set[str]) -> Iterator[Output]:
        if isinstance(star := item.this if isinstance(item, exp.Column) else item, exp.Star):
            table = item.table.lower() if isinstance(item, exp.Column) else ""
            if table and table not in scope.sources:  # A struct's fields.
                yield Output(otherwise=self._look_up([table], scope))
            else:
                sources = [scope.sources[table]] if table else scope.sources.values()
                yield from self._starred(sources, {c.name.lower() for c in star.args.get("except_") or ()}, shared)
            return
        value = item.this if isinstance(item, exp.Alias | exp.Aliases) else item
        origins, sql = self._origins([value], scope), text_of(value)
        for name in [a.name for a in item.expressions] if isinstance(item, exp.Aliases) else [item.output_name or sql]:
            if value is not item:
                scope.aliases[name.lower()] = origins
            elif isinstance(value, exp.Column) and len(earlier := self._columns_named(name, scope)) == 1:
                sql = earlier[0].sql
            yield Output([Derived(name, origins, sql)])

    def _columns_named(self, name: str, scope: _Scope) -> list[Derived]:
        only = list(scope.sources.values()) if len(scope.sources) == 1 else []
        return [column for rows in only for column in rows.columns if column.name.lower() == name.lower()]

    def _starred(self, sources: Iterable[Output], left_out: set[str], shared: set[str]) -> Iterator[Output]:
        expanded = [self.expanded(rows) for rows in sources]
        joined: dict[str, Derived] = {}
        for column in (column for rows in expanded for column in rows.columns):
            if (name := column.name.lower()) in shared - left_out:
                first = joined.setdefault(name, column)
                joined[name] = replace(first, origins=first.origins | column.origins)
        yield Output(list(joined.values()))
        for rows in expanded:
            columns = [column for column in rows.columns if column.name.lower() not in left_out | shared]
            yield Output(columns, {table: names | left_out for table, names in rows.unlisted.items()}, rows.otherwise)

    def _origins(self, nodes: Iterable[Node | None], scope: _Scope) -> Origins:
        found: set[Origin] = set()
        pending = [node for node in nodes if node is not None]
        while pending:
            node = pending.pop()
            if isinstance(node, exp.Column):
                if not node.is_star:
                    found |= self._look_up([part.name.lower() for part in node.parts], scope)
            elif isinstance(node, exp.Query):
                columns = self._query(node, scope).columns
                found.update(*(column.origins for column in columns if not isinstance(node.parent, exp.Exists)))
            elif isinstance(node, exp.Anonymous) and node.name.lower() in STARTING_WITH_A_UNIT:
                pending += node.expressions[-2:]
            else:
                pending += node.iter_expressions()
        return frozenset(found)

    def _look_up(self, parts: list[str], innermost: _Scope) -> Origins:
        scopes = list(_outwards(innermost))
        for scope in scopes:
            # What precedes a table's name is its database, and what follows a column's is a struct's field.
            for number, part in enumerate(parts[:-1]):
                if part in scope.sources:
                    return self._find(parts[number + 1], [_Scope({}, sources={part: scope.sources[part]})], parts)
        return self._find(parts[0], scopes, parts)

    def _find(self, name: str, scopes: list[_Scope], parts: list[str]) -> Origins:
        known: list[str] = []
        is_in_doubt = self._checks_names or sum(len(scope.sources) for scope in scopes) > 1
        for scope in scopes:
            alias = [scope.aliases[name]] if name in scope.aliases else []
            sources = [self.expanded(rows) if is_in_doubt or alias else rows for rows in scope.sources.values()]
            found = [origins for rows in sources for origins in rows.listed(name)]
            if not found and not (alias and scope.is_past_select_list):
                found = [origins for rows in sources for origins in rows.guessed(name)] + alias
            if found or alias:
                origins = frozenset().union(*(found or alias))
                self.named |= origins
                return origins
            known += (column.name for rows in sources for column in rows.columns)
        self.unknown[".".join(parts)] = known
        return frozenset()


def _side_by_side(parts: Sequence[Output]) -> Output:
    made_up = [part.otherwise for part in parts if part.otherwise is not None]
    return Output(
        [column for part in parts for column in part.columns],
        {table: left_out for part in parts for table, left_out in part.unlisted.items()},
        frozenset().union(*made_up) if made_up else None,
    )


def _stacked(top: Output, bottom: Output) -> Output:
    """A union pairs columns by place. Where places are unknown, any of the lower columns may be the one."""
    if top.is_complete and bottom.is_complete:
        pairs = zip(top.columns, bottom.columns, strict=False)
        return Output([replace(upper, origins=upper.origins | lower.origins) for upper, lower in pairs])
    if top.unlisted and bottom.unlisted and not (top.columns or bottom.columns):
        return replace(top, unlisted={**top.unlisted, **bottom.unlisted})  # Tables that are stacked whole are alike.
    columns = [replace(column, origins=column.origins | bottom.everything) for column in top.columns]
    return Output(columns, top.unlisted, None if top.is_complete else bottom.everything.union(top.otherwise or ()))


def _outwards(scope: _Scope | None) -> Iterator[_Scope]:
    while scope:
        yield scope
        scope = scope.outer
