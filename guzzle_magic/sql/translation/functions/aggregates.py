"""Aggregate and window functions."""

from __future__ import annotations

from sqlglot import exp

from guzzle_magic.errors import SqlError
from guzzle_magic.sql import types
from guzzle_magic.sql.translation.arithmetic import divide_decimals
from guzzle_magic.sql.translation.casts import implicit
from guzzle_magic.sql.translation.functions.numbers import number
from guzzle_magic.sql.translation.functions.registry import Call, function
from guzzle_magic.sql.translation.values import Value, typed
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DOUBLE, INT, MAX_PRECISION


@function("count", 1, aggregate=True)
def _count(call: Call) -> Value:
    counted = "*" if isinstance(call.nodes[0], exp.Star) else call.values[0].sql
    return Value(call.aggregate("count", counted), BIGINT)


@function("count_if", 1, aggregate=True)
def _count_if(call: Call) -> Value:
    return Value(call.aggregate("count", f"nullif({call.arg(0, BOOLEAN)}, false)"), BIGINT)


@function("min max", 1, aggregate=True)
@function("min_by max_by", 2, aggregate=True)
def _extreme(call: Call) -> Value:
    name = {"min_by": "arg_min_null", "max_by": "arg_max_null"}.get(call.name, call.name)
    return Value(call.aggregate(name, *(value.sql for value in call.values)), call.values[0].type)


@function("bool_and every bool_or some", 1, aggregate=True)
def _boolean(call: Call) -> Value:
    name = "bool_and" if call.name in ("bool_and", "every") else "bool_or"
    return Value(call.aggregate(name, call.arg(0, BOOLEAN)), BOOLEAN)


@function("sum", 1, aggregate=True)
def _sum(call: Call) -> Value:
    value = number(call.values[0])
    if value.type.is_decimal:
        result = types.decimal(min(value.type.precision + 10, MAX_PRECISION), value.type.scale)
    else:
        result = BIGINT if value.type.is_integer else DOUBLE
    return typed(call.aggregate("sum", value.sql), result)


@function("avg mean", 1, aggregate=True)
def _average(call: Call) -> Value:
    value = number(call.values[0])
    if not value.type.is_decimal:
        return Value(call.aggregate("avg", call.arg(0, DOUBLE)), DOUBLE)
    precision, scale = (min(n + 4, MAX_PRECISION) for n in (value.type.precision, value.type.scale))
    rows = Value(call.aggregate("count", value.sql), types.decimal(20, 0))
    return divide_decimals(_sum(call), rows, types.decimal(precision, scale))


@function("first first_value last last_value any_value", 1, 2, aggregate=True)
def _first_or_last(call: Call) -> Value:
    value, name = call.values[0], "last" if call.name.startswith("last") else "first"
    ignore_nulls = call.ignore_nulls or call.constant(1, False)
    if call.over and not call.only_where:
        return Value(f"({name}_value({value.sql}{' IGNORE NULLS' if ignore_nulls else ''}){call.over})", value.type)
    return Value(call.aggregate(name, value.sql, where=f"{value.sql} IS NOT NULL" if ignore_nulls else ""), value.type)


@function("collect_list array_agg", 1, aggregate=True)
def _collect(call: Call) -> Value:
    value = call.values[0]
    items = call.aggregate("list", value.sql, where=f"{value.sql} IS NOT NULL")
    return typed(f"coalesce({items}, [])", types.array(value.type))


def _over(call: Call) -> str:
    if "ORDER BY" not in call.over:
        raise SqlError(f"{call.name} needs OVER (ORDER BY ...).")
    return call.over


@function("row_number rank dense_rank", 0, aggregate=True)
@function("ntile", 1, aggregate=True)
def _ranking(call: Call) -> Value:
    return typed(f"{call.name}({call.arg(0, INT, '')}){_over(call)}", INT)


@function("lag lead", 1, 3, aggregate=True)
def _neighbour(call: Call) -> Value:
    value = call.values[0]
    default = implicit(call.values[2], value.type).sql if len(call.nodes) == 3 else "NULL"
    arguments = f"{value.sql}, {int(call.constant(1, 1))}, {default}{' IGNORE NULLS' if call.ignore_nulls else ''}"
    return Value(f"({call.name}({arguments}){_over(call)})", value.type)
