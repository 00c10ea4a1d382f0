"""Finds the column that a name stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.values import Value, each
from guzzle_magic.errors import SqlError, UnknownColumn, UnsupportedSql, nearest
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import identifier, string
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import Schema

_KEYWORDS = re.compile(r"(?i)all|current_\w+|default|identifier|session(_user)?|system")
"""Words that our parser takes for a column, where Spark may not."""


@dataclass(frozen=True)
class Query:
    """DuckDB SQL whose columns, whatever their names, stand in the schema's order."""

    sql: str
    schema: Schema


@dataclass(frozen=True)
class ScopeColumn:
    name: str
    value: Value
    table: tuple[str, ...] = ()
    """The lower-cased alias, or the parts of the table's name."""
    needs_table: bool = False
    """One side's copy of a USING column, which `*` and the bare name pass over."""

    def belongs_to(self, table: Sequence[str]) -> bool:
        return self.table[-len(table) :] == tuple(part.lower() for part in table)


@dataclass(frozen=True)
class NameScope:
    fields: tuple[ScopeColumn, ...]
    subquery: Callable[[Node, NameScope], Query]
    outer: NameScope | None = None
    """Where names that are not found here are looked for."""
    ungrouped: NameScope | None = None
    """The scope of an aggregate's arguments, where this one shows the select list's aliases."""
    windows: Mapping[str, exp.Window] = field(default_factory=dict)
    grouping_keys: Sequence[str] = ()
    """The SQL of each column of the query's grouping sets."""
    depth: int = 0
    """How many lambdas enclose it."""

    def nested(self, fields: Iterable[ScopeColumn]) -> NameScope:
        return replace(self, fields=tuple(fields), outer=self, ungrouped=None)

    def then(self, fields: Iterable[ScopeColumn]) -> NameScope:
        """Adds fallback columns, which are tried after this scope's own and before an outer query's."""
        return replace(self, outer=replace(self, fields=tuple(fields)))

    def starred(self, table: Sequence[str]) -> list[ScopeColumn]:
        """The columns of `table.*`, or of `*` if no table is given. Spark lists a table's USING columns first."""
        fields = (f for f in self.fields if (f.belongs_to(table) if table else not f.needs_table))
        return sorted(fields, key=lambda field: not field.needs_table)

    def meanings(self, name: str) -> set[Value]:
        """What a bare name may stand for. More than one makes it ambiguous."""
        found = {f.value for f in self._by_name.get(name.lower(), ()) if not f.needs_table}
        return found or (self.outer.meanings(name) if self.outer else found)

    def resolve(self, parts: Sequence[str]) -> Value:
        if (value := self.look_up(parts)) is None:
            known = (f.name for f in self.fields if not f.name.startswith("_guzzle"))
            # Spark also has hidden columns such as _metadata, and names the result of `a + 1` its own way.
            is_plain = all(re.fullmatch(r"[^\W_]\w*", part) and "__" not in part for part in parts)
            kind = UnknownColumn if is_plain and not _KEYWORDS.fullmatch(parts[0]) else SqlError
            raise kind(f"There is no column '{'.'.join(parts)}'.", cure=nearest(parts[-1], known))
        return value

    def look_up(self, parts: Sequence[str]) -> Value | None:
        for qualifiers in reversed(range(len(parts))):
            table, name = parts[:qualifiers], parts[qualifiers]
            found = {
                f.value
                for f in self._by_name.get(name.lower(), ())
                if (f.belongs_to(table) if table else not f.needs_table)
            }
            if len(found) > 1:
                raise SqlError(f"The column '{name}' is ambiguous.", cure="Put its table's alias before it.")
            if found:
                value = found.pop()
                for part in parts[qualifiers + 1 :]:
                    value = member(value, part)
                return value
        return self.outer.look_up(parts) if self.outer else None

    @cached_property
    def _by_name(self) -> dict[str, list[ScopeColumn]]:
        index: dict[str, list[ScopeColumn]] = {}
        for one in self.fields:
            index.setdefault(one.name.lower(), []).append(one)
        return index


Translate = Callable[[Node, NameScope], Value]


def disputed_names(node: Node, one: NameScope, other: NameScope) -> Iterator[exp.Column]:
    """The unqualified names that mean different things in the two scopes."""
    for column in node.find_all(exp.Column):
        ours, theirs = one.meanings(column.name), other.meanings(column.name)
        if not column.table and ours and theirs and ours.isdisjoint(theirs):
            yield column


def member(value: Value, name: str) -> Value:
    """`value.name`: a struct's field, a map's entry, or that field of each struct in an array."""
    if value.type.kind == "struct":
        if (child := types.find(value.type.children, name)) is None:
            raise SqlError(
                f"The struct has no field '{name}'.", cure=nearest(name, (c.name for c in value.type.children))
            )
        return Value(f"({value.sql}).{identifier(child.name)}", child.type)
    if value.type.kind == "map" and value.type.children[0].type == types.STRING:
        return Value(f"({value.sql})[{string(name)}]", value.type.element)
    if value.type.kind == "array":
        of_each = member(Value("", value.type.element), name).type
        return Value(
            each(value.sql, lambda item: member(Value(item, value.type.element), name).sql), types.array(of_each)
        )
    raise SqlError(f"A value of type {value.type} has no field '{name}'.")


def allow_only(node: Node, *understood: str) -> None:
    """Refuses a node with a part that the rule at hand would otherwise ignore."""
    for part, content in node.args.items():
        if content and part not in understood:
            raise UnsupportedSql(f"{part.strip('_').replace('_', ' ').upper()} in {node.key.upper()}")
