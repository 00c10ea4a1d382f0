"""How a function's rule is declared, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.translation.casts import implicit
from guzzle_magic.sql.translation.scopes import Field, Scope
from guzzle_magic.sql.translation.values import Value, typed
from guzzle_magic.sql.types import Type

MANY = 10_000


@dataclass(frozen=True)
class Call:
    name: str
    nodes: Sequence[Node]
    scope: Scope
    translate: Callable[[Node, Scope], Value]
    distinct: bool = False
    ignore_nulls: bool = False
    only_where: str = ""
    over: str = ""

    @cached_property
    def values(self) -> list[Value]:
        return [self.translate(node, self.scope) for node in self.nodes]

    def arg(self, index: int, type_: Type, default: str = "NULL") -> str:
        """An argument as SQL of the given type, cast as Spark would cast it."""
        return implicit(self.values[index], type_).sql if index < len(self.nodes) else default

    def constant(self, index: int, default: Any = None) -> Any:
        if index >= len(self.nodes):
            return default
        if self.values[index].constant is None:
            raise UnsupportedSql(f"{self.name} with anything but a literal as argument {index + 1}")
        return self.values[index].constant

    def lambda_(self, index: int, *parameter_types: Type) -> tuple[str, Value]:
        """A lambda argument: the DuckDB lambda, and its result."""
        node = self.nodes[index]
        if not isinstance(node, exp.Lambda) or len(node.expressions) != len(parameter_types):
            raise UnsupportedSql(f"this form of {self.name}")
        names = [f"x{node.depth}_{n}" for n in range(len(parameter_types))]
        variables = zip(node.expressions, names, parameter_types, strict=True)
        body = self.translate(node.this, self.scope.nested(Field(v.name, Value(n, t)) for v, n, t in variables))
        return f"lambda {', '.join(names)}: {body.sql}", body

    def aggregate(self, function: str, *arguments: str, where: str = "") -> str:
        """A DuckDB aggregate with this call's DISTINCT, FILTER and OVER."""
        conditions = " AND ".join(filter(None, (self.only_where, where)))
        only = f" FILTER (WHERE {conditions})" if conditions else ""
        return f"({function}({'DISTINCT ' if self.distinct else ''}{', '.join(arguments)}){only}{self.over})"

    def unsupported(self) -> UnsupportedSql:
        return UnsupportedSql(f"{self.name}({', '.join(str(value.type) for value in self.values)})")


Rule = Callable[[Call], Value]


@dataclass(frozen=True)
class Function:
    rule: Rule
    fewest: int
    most: int
    is_aggregate: bool

    def apply(self, call: Call) -> Value:
        if not self.fewest <= len(call.nodes) <= self.most:
            raise UnsupportedSql(f"{call.name} with {len(call.nodes)} arguments")
        if not self.is_aggregate and (call.distinct or call.ignore_nulls or call.only_where or call.over):
            raise SqlError(f"{call.name} is not an aggregate or window function.")
        return self.rule(call)


FUNCTIONS: dict[str, Function] = {}


def rule_for(name: str) -> Function:
    if name not in FUNCTIONS:
        raise UnsupportedSql(f"the function {name}")
    return FUNCTIONS[name]


def function(names: str, fewest: int, most: int | None = None, *, aggregate: bool = False) -> Callable[[Rule], Rule]:
    """Registers a rule under each of the space-separated names."""

    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(names.split(), Function(rule, fewest, most or fewest, aggregate)))
        return rule

    return register


def template(names: str, sql: str, takes: Sequence[Type], gives: Type) -> None:
    """Registers a function of fixed types. `{0}` in the SQL stands for the first argument."""
    function(names, len(takes))(lambda call: typed(sql.format(*map(call.arg, range(len(takes)), takes)), gives))
