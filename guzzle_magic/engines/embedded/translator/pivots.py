"""PIVOT and UNPIVOT. Each gives a query over the FROM clause so far, and the columns of it that pass through."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import cast, compare, unify
from guzzle_magic.engines.embedded.translator.expressions import translate
from guzzle_magic.engines.embedded.translator.scopes import NameScope, Query, ScopeColumn
from guzzle_magic.engines.embedded.translator.select_lists import aggregates_in
from guzzle_magic.engines.embedded.translator.values import Value
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.parsing import Node, text_of
from guzzle_magic.sql.pivots import PivotColumn, pivot_columns, pivot_keys, unpivot_rows, unpivot_value_names
from guzzle_magic.sql.types import BOOLEAN, FLOAT, STRING, VOID, Column

_MATCHES = "_guzzle_matches"
_FIRST_AND_LAST = ("first", "first_value", "last", "last_value")
_SKIPPING_NULLS = ("avg", "collect_list", "collect_set", "count", "max", "mean", "min", "sum", *_FIRST_AND_LAST)


def pivot(node: exp.Pivot, rows: str, scope: NameScope) -> tuple[Query, list[ScopeColumn]]:
    """Groups by every column that the clause does not name."""
    if any(item.find(exp.Filter, exp.Window, exp.Query) or not any(aggregates_in(item)) for item in node.expressions):
        raise UnsupportedSql("anything but plain aggregates in PIVOT")
    keys = [translate(key, scope) for key in pivot_keys(node)]
    kept = _unnamed([*pivot_keys(node), *node.expressions], scope)
    if any(field.value.type.holds("map", "variant") for field in kept):
        raise UnsupportedSql("PIVOT beside a map or a variant")
    result_types = [translate(item.unalias(), scope).type for item in node.expressions]
    are_numbers = all(type_.is_numeric or type_ == BOOLEAN for type_ in result_types)
    columns = pivot_columns(node)
    tests = [_matches(keys, column, scope) for column in columns]
    if len(set(tests)) < len(node.fields[0].expressions):
        raise UnsupportedSql("a PIVOT that lists a value twice")
    cells = [_cell(column, test, scope, are_numbers) for column, test in zip(columns, tests, strict=True)]
    outputs = [*kept, *cells]
    sql = f"SELECT {', '.join(field.value.sql for field in outputs)} FROM {rows}"
    sql += f" GROUP BY {', '.join(field.value.sql for field in kept) or '()'}"
    return Query(sql, tuple(Column(field.name, field.value.type) for field in outputs)), kept


def _matches(keys: list[Value], column: PivotColumn, scope: NameScope) -> str:
    if len(keys) != len(column.values):
        raise SqlError(f"PIVOT has {len(keys)} columns after FOR, but '{column.name}' has {len(column.values)} values.")
    values = (translate(value, replace(scope, fields=(), outer=None)) for value in column.values)
    pairs = zip(keys, values, strict=True)
    return " AND ".join(compare("IS NOT DISTINCT FROM", key, cast(value, key.type)).sql for key, value in pairs)


def _cell(column: PivotColumn, matches: str, scope: NameScope, are_numbers: bool) -> ScopeColumn:
    """Spark has two plans, which differ where no row matches.

    If all the results are numbers, such a cell is NULL. Otherwise each aggregate sees the other rows as NULLs.
    """
    whole = exp.Paren(this=column.aggregate.copy())
    for call in list(aggregates_in(whole)):
        name = call.name.lower()
        if not are_numbers and (name not in _SKIPPING_NULLS or len(call.expressions) != 1):
            raise UnsupportedSql(f"`{text_of(call)}` in a PIVOT whose results are not all numbers")
        inner = exp.IgnoreNulls(this=call.copy()) if name in _FIRST_AND_LAST and not are_numbers else call.copy()
        call.replace(exp.Filter(this=inner, expression=exp.Where(this=exp.column(_MATCHES))))
    test = ScopeColumn(_MATCHES, Value(f"({matches})", BOOLEAN))
    value = translate(whole, replace(scope, fields=(*scope.fields, test)))
    sql = f"CASE WHEN bool_or({matches}) THEN {value.sql} END" if are_numbers else value.sql
    return ScopeColumn(column.name, Value(sql, value.type))


def unpivot(node: exp.Pivot, rows: str, scope: NameScope) -> tuple[Query, list[ScopeColumn]]:
    names, made = unpivot_value_names(node), unpivot_rows(node)
    if any(len(row.columns) != len(names) or not all(isinstance(c, exp.Column) for c in row.columns) for row in made):
        raise SqlError(f"Each item of UNPIVOT must name as many columns as it has values: {', '.join(names)}.")
    kept = _unnamed((column for row in made for column in row.columns), scope)
    columns = [Column(pivot_keys(node)[0].name, STRING)]
    lists = [[string(row.label) for row in made]]
    for number, name in enumerate(names):
        values = [translate(row.columns[number], scope) for row in made]
        kinds = {value.type for value in values} - {VOID}
        if len(kinds) > 1 and any(kind == FLOAT or kind.is_nested for kind in kinds):
            raise UnsupportedSql(f"UNPIVOT of {' and '.join(sorted(map(str, kinds)))}")  # It widens by older rules.
        if len(kinds) > 1 and STRING in kinds:
            raise SqlError(f"UNPIVOT mixes strings with other types in '{name}'.", cure="Cast them to one type.")
        values = unify(values)
        columns.append(Column(name, values[0].type))
        lists.append([value.sql for value in values])
    items = [*(field.value.sql for field in kept), *(f"unnest([{', '.join(one)}])" for one in lists)]
    sql = f"SELECT {', '.join(f'{item} AS c{n}' for n, item in enumerate(items))} FROM {rows}"
    if not node.args.get("include_nulls"):
        tests = (f"c{n} IS NOT NULL" for n in range(len(kept) + 1, len(items)))
        sql = f"SELECT * FROM ({sql}) WHERE {' OR '.join(tests)}"
    return Query(sql, (*(Column(field.name, field.value.type) for field in kept), *columns)), kept


def _unnamed(nodes: Iterable[Node], scope: NameScope) -> list[ScopeColumn]:
    """The columns that the nodes do not read, in whole or in part."""

    def read(column: exp.Column) -> Iterator[Value | None]:
        parts = [part.name for part in column.parts]
        return (scope.look_up(parts[:length]) for length in range(1, len(parts) + 1))

    named = {value for node in nodes for column in node.find_all(exp.Column) for value in read(column)}
    return [field for field in scope.fields if field.value not in named and not field.needs_table]
