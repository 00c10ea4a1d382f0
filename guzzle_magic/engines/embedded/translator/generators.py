"""explode and its kin, which turn one row into several."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.expressions import translate
from guzzle_magic.engines.embedded.translator.scopes import NameScope, ScopeColumn, member
from guzzle_magic.engines.embedded.translator.values import Value, reusing
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import INT, Column

GENERATORS = tuple(name + outer for name in ("explode", "posexplode", "inline") for outer in ("", "_outer"))


def is_generator(node: Node) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in GENERATORS


def generator_in(item: Node) -> Node | None:
    """The generator that an item of a select list is, with or without aliases."""
    call = item.this if isinstance(item, exp.Alias | exp.Aliases) else item
    return call if is_generator(call) else None


@dataclass(frozen=True)
class GeneratorCall:
    item: Value
    """For a select list, where it gives each row's items in turn."""
    is_spread: bool
    """Whether each field of an item is a column."""

    def fields(self, item: Value, names: list[str], table: str) -> list[ScopeColumn]:
        columns = {c.name: member(item, c.name) for c in item.type.children} if self.is_spread else {"col": item}
        if names and len(names) != len(columns):
            raise SqlError(f"The generator gives {len(columns)} columns, but {len(names)} are named.")
        return [
            ScopeColumn(n, value, (table.lower(),)) for n, value in zip(names or columns, columns.values(), strict=True)
        ]


def generate(call: Node, scope: NameScope, *, outer: bool = False) -> GeneratorCall:
    name = call.name.lower()
    if not is_generator(call) or len(call.expressions) != 1:
        raise UnsupportedSql(f"the table function {name}")
    argument = call.expressions[0]
    is_array = isinstance(argument, exp.Anonymous) and argument.name.lower() == "array"
    if name == "explode" and is_array and len(argument.expressions) == 1:
        return GeneratorCall(translate(argument.expressions[0], scope), False)  # This only names a value.
    items = translate(argument, scope)
    is_spread = name.startswith("inline")
    if items.type.kind == "map" and not is_spread:
        items, is_spread = Value(f"map_entries({items.sql})", types.array(types.struct(items.type.children))), True
    if items.type.kind != "array" or (is_spread and items.type.element.kind != "struct"):
        raise SqlError(f"{name} cannot take {items.type}.")
    if name.startswith("pos"):
        items, is_spread = _numbered(items, is_spread), True
    sql = items.sql
    if outer or name.endswith("_outer"):
        sql = reusing(sql, lambda x: f"if(len({x}) > 0, {x}, [NULL])")
    return GeneratorCall(Value(f"unnest({sql})", items.type.element), is_spread)


def _numbered(items: Value, are_entries: bool) -> Value:
    element = items.type.element
    fields = "key := e.key, value := e.value" if are_entries else "col := e"
    columns = [Column("pos", INT), *(element.children if are_entries else [Column("col", element)])]
    sql = f"list_transform({items.sql}, lambda e, n: struct_pack(pos := CAST(n - 1 AS INT), {fields}))"
    return Value(sql, types.array(types.struct(columns)))
