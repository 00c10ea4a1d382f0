"""How a function's rule is declared, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import implicit
from guzzle_magic.engines.embedded.translator.scopes import NameScope, ScopeColumn, Translate
from guzzle_magic.engines.embedded.translator.values import Value, reusing, typed
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import Type, is_interval

MANY = 10_000
# They know how a variant is held, or pass it on without looking inside.
_TAKING_VARIANTS = (
    *("variant_get", "try_variant_get", "is_variant_null", "to_json", "typeof", "isnull", "isnotnull", "count"),
    *("coalesce", "nvl", "ifnull", "if", "array", "struct", "named_struct", "[]", "get", "element_at", "size"),
    *("transform", "filter", "exists", "map_keys", "first", "last", "any_value", "collect_list", "lag", "lead"),
    *("variant_explode", "variant_explode_outer", "to_variant_object", "cast-to-variant"),
    *(name + outer for name in ("explode", "posexplode", "inline") for outer in ("", "_outer")),
)


@dataclass(frozen=True)
class SqlCall:
    name: str
    nodes: Sequence[Node]
    scope: NameScope
    translate: Translate
    distinct: bool = False
    ignore_nulls: bool = False
    only_where: str = ""
    over: str = ""
    within: exp.Order | None = None

    @cached_property
    def values(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.nodes))]

    def value(self, index: int) -> Value:
        """One argument, for a function whose others may be lambdas or keywords."""
        value = self.translate(node := self.nodes[index], self.scope)
        if value.type.holds("variant") and (self.distinct or self.name not in _TAKING_VARIANTS):
            raise UnsupportedSql(f"{self.name} of a variant, without a CAST")
        # It may fail in the rows that FILTER drops. Spark skips those, unless there is DISTINCT or a window.
        skips_rows = self.only_where and not (self.distinct or self.over)
        if skips_rows and not isinstance(node, exp.Column) and node.find(exp.Column):
            return Value(f"CASE WHEN {self.only_where} THEN {value.sql} END", value.type)
        return value

    def nested(self, index: int, *kinds: str) -> Value:
        """An argument that must be an array, or of one of the given kinds."""
        value = self.values[index] if "values" in vars(self) else self.value(index)
        if value.type.kind not in (kinds or ("array",)):
            raise UnsupportedSql(f"{self.name} of {value.type}")
        return value

    def arg(self, index: int, type_: Type, default: str = "NULL") -> str:
        """An argument as SQL of the given type, cast as Spark would cast it."""
        return implicit(self.values[index], type_).sql if index < len(self.nodes) else default

    def constant(self, index: int, default: Any = None) -> Any:
        if index >= len(self.nodes):
            return default
        if self.values[index].constant is None or is_interval(self.values[index].type):
            raise UnsupportedSql(f"{self.name} with anything but a literal as argument {index + 1}")
        return self.values[index].constant

    def text(self, index: int, default: str = "") -> str:
        """An argument that must be a string literal."""
        if not isinstance(text := self.constant(index, default), str):
            raise self.unsupported()
        return text

    def integer(self, index: int, default: int = 0) -> int:
        """An argument that must be an integer literal."""
        if type(number := self.constant(index, default)) is not int:
            raise self.unsupported()
        return number

    def options(self, index: int, *understood: str) -> dict[str, str]:
        """An argument like `map('sep', ';')`, with its keys in lower case."""
        if index >= len(self.nodes):
            return {}
        node = self.nodes[index]
        is_map = isinstance(node, exp.Anonymous) and node.name.lower() == "map"
        if not is_map or len(node.expressions) % 2 or not all(item.is_string for item in node.expressions):
            raise UnsupportedSql(f"{self.name} with options that are not literals")
        texts = [item.name for item in node.expressions]
        for key in texts[::2]:
            if key.lower() not in understood:
                raise UnsupportedSql(f"{self.name} with the option {key}")
        return dict(zip(map(str.lower, texts[::2]), texts[1::2], strict=True))

    def require_utf8(self, index: int) -> None:
        if self.text(index).lower() != "utf-8":
            raise UnsupportedSql(f"{self.name} with the character set {self.text(index)}")

    def invoke(self, index: int, *arguments: Value) -> Value:
        """The body of a lambda argument, given its parameters. Those that it does not declare are dropped."""
        node = self.nodes[index]
        if not isinstance(node, exp.Lambda) or len(node.expressions) > len(arguments) or node.find(exp.Query):
            raise UnsupportedSql(f"this form of {self.name}")
        parameters = (ScopeColumn(name.name, value) for name, value in zip(node.expressions, arguments, strict=False))
        return self.translate(node.this, replace(self.scope.nested(parameters), depth=self.scope.depth + 1))

    def variable(self, hint: str) -> str:
        """A name for a DuckDB lambda's parameter, which no enclosing call uses."""
        return f"{hint}{self.scope.depth}"

    def aggregate(self, function: str, *arguments: str, where: str = "", order: str = "") -> str:
        """A DuckDB aggregate with this call's DISTINCT, FILTER and OVER."""
        conditions = " AND ".join(filter(None, (self.only_where, where)))
        only = f" FILTER (WHERE {conditions})" if conditions else ""
        inside = f"{'DISTINCT ' if self.distinct else ''}{', '.join(arguments)} {order}".strip()
        return f"({function}({inside}){only}{self.over})"

    def unsupported(self) -> UnsupportedSql:
        return UnsupportedSql(f"{self.name}({', '.join(str(value.type) for value in self.values)})")


Rule = Callable[[SqlCall], Value]


@dataclass(frozen=True)
class Function:
    rule: Rule
    fewest: int
    most: int
    is_aggregate: bool
    takes_order: bool

    def apply(self, call: SqlCall) -> Value:
        if not self.fewest <= len(call.nodes) <= self.most:
            raise UnsupportedSql(f"{call.name} with {len(call.nodes)} arguments")
        if not self.is_aggregate and (call.distinct or call.ignore_nulls or call.only_where or call.over):
            raise SqlError(f"{call.name} is not an aggregate or window function.")
        if call.within and not self.takes_order:
            raise SqlError(f"{call.name} does not take WITHIN GROUP.")
        return self.rule(call)


FUNCTIONS: dict[str, Function] = {}
"""The rules of the function modules that have been imported so far."""


def function(
    names: str, fewest: int, most: int | None = None, *, aggregate: bool = False, ordered: bool = False
) -> Callable[[Rule], Rule]:
    """Registers a rule under each of the space-separated names."""

    def register(rule: Rule) -> Rule:
        entry = Function(rule, fewest, most or fewest, aggregate, ordered)
        FUNCTIONS.update(dict.fromkeys(names.split(), entry))
        return rule

    return register


def formula(sql: str, *operands: str) -> str:
    """Fills in SQL in which `{0}` stands for the first operand, however often it is mentioned."""
    if "lambda" in sql or any(sql.count(f"{{{n}}}") > 1 for n in range(len(operands))):
        return reusing(operands, sql.format)
    return sql.format(*operands)


def template(names: str, sql: str, takes: Sequence[Type], gives: Type, defaults: Sequence[str] = ()) -> None:
    """Registers a formula of fixed types. `defaults` stand for last arguments that are left out."""
    fewest = len(takes) - len(defaults)

    def rule(call: SqlCall) -> Value:
        return typed(formula(sql, *map(call.arg, range(len(takes)), takes, [""] * fewest + [*defaults])), gives)

    function(names, fewest, len(takes))(rule)
