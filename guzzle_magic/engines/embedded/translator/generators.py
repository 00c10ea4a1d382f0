"""explode and its kin, which turn one row into several."""

from __future__ import annotations

import math
from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import unify
from guzzle_magic.engines.embedded.translator.expressions import translate
from guzzle_magic.engines.embedded.translator.functions import SqlCall
from guzzle_magic.engines.embedded.translator.scopes import NameScope, ScopeColumn, member
from guzzle_magic.engines.embedded.translator.time_windows import WINDOW, windows_around
from guzzle_magic.engines.embedded.translator.values import Value, reusing, typed
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node
from guzzle_magic.sql.types import INT, VOID, Column

_EXPLODING = tuple(name + outer for name in ("explode", "posexplode", "inline") for outer in ("", "_outer"))
GENERATORS = (*_EXPLODING, "stack", "json_tuple", WINDOW)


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
    if not is_generator(call):
        raise UnsupportedSql(f"the table function {name}")
    arguments = SqlCall(name, [_without_name(name, node) for node in call.expressions], scope, translate)
    if name == "json_tuple":  # It always gives one row. Its module is loaded only when it is called.
        from guzzle_magic.engines.embedded.translator.functions.json import json_tuple

        return GeneratorCall(json_tuple(arguments), True)
    if name == "explode" and (only := _only_item(arguments)):  # This only names a value.
        return GeneratorCall(translate(only, scope), False)
    if name == WINDOW:
        items, is_spread = windows_around(arguments), False
    else:
        items, is_spread = (_stacked(arguments), True) if name == "stack" else _exploded(arguments)
    sql = items.sql
    if outer or name.endswith("_outer"):
        sql = reusing(sql, lambda x: f"if(len({x}) > 0, {x}, [NULL])")
    return GeneratorCall(Value(f"unnest({sql})", items.type.element), is_spread)


def _without_name(generator: str, argument: Node) -> Node:
    """`explode(collection => x)` is `explode(x)`."""
    parameter = "input" if generator.startswith("inline") else "collection"
    is_named = generator in _EXPLODING and isinstance(argument, exp.Kwarg) and argument.this.name == parameter
    return argument.expression if is_named else argument


def _only_item(call: SqlCall) -> Node | None:
    """The x of `explode(array(x))`."""
    match call.nodes:
        case [exp.Anonymous() as array] if array.name.lower() == "array" and len(array.expressions) == 1:
            return array.expressions[0]
    return None


def _exploded(call: SqlCall) -> tuple[Value, bool]:
    """The items, and whether each of their fields is a column."""
    if len(call.nodes) != 1:
        raise call.unsupported()
    items, is_spread = call.values[0], call.name.startswith("inline")
    if items.type.kind == "map" and not is_spread:
        items, is_spread = Value(f"map_entries({items.sql})", types.array(types.struct(items.type.children))), True
    if items.type.kind != "array" or (is_spread and items.type.element.kind != "struct"):
        raise SqlError(f"{call.name} cannot take {items.type}.")
    return (_numbered(items, is_spread), True) if call.name.startswith("pos") else (items, is_spread)


def _stacked(call: SqlCall) -> Value:
    """The values fill the rows one after another, and NULLs fill the rest."""
    height, values = call.integer(0), call.values[1:]
    if not values or not 1 <= height <= 10_000:
        raise call.unsupported()
    width = math.ceil(len(values) / height)
    values += [Value("NULL", VOID)] * (width * height - len(values))
    if any(len({value.type for value in values[n::width]} - {VOID}) > 1 for n in range(width)):
        raise SqlError("The values of a column of stack differ in type.", cure="Cast them to one type.")
    columns = [unify(values[n::width]) for n in range(width)]
    rows = (", ".join(f"col{n} := {cell.sql}" for n, cell in enumerate(row)) for row in zip(*columns, strict=True))
    row_type = types.struct(Column(f"col{n}", column[0].type) for n, column in enumerate(columns))
    return typed(f"[{', '.join(f'struct_pack({row})' for row in rows)}]", types.array(row_type))


def _numbered(items: Value, are_entries: bool) -> Value:
    element = items.type.element
    fields = "key := e.key, value := e.value" if are_entries else "col := e"
    columns = [Column("pos", INT), *(element.children if are_entries else [Column("col", element)])]
    sql = f"list_transform({items.sql}, lambda e, n: struct_pack(pos := CAST(n - 1 AS INT), {fields}))"
    return Value(sql, types.array(types.struct(columns)))
