"""Aggregate and window functions."""

from __future__ import annotations

import re
from dataclasses import replace

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.arithmetic import calculate, interval_of
from guzzle_magic.engines.embedded.translator.casts import cast, implicit
from guzzle_magic.engines.embedded.translator.decimals import divide
from guzzle_magic.engines.embedded.translator.functions.numbers import number
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, sortable, typed, unscaled
from guzzle_magic.engines.embedded.translator.windows import order_by
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BIGINT, BINARY, BOOLEAN, DOUBLE, INT, MAX_PRECISION, STRING, is_interval

_DIGITS_OF_A_DOUBLE = 15


@function("count", 1, MANY, aggregate=True)
def _count(call: SqlCall) -> Value:
    if isinstance(call.nodes[0], exp.Star) and not call.distinct:
        return Value(call.aggregate("count", "*"), BIGINT)
    if len(call.nodes) == 1:
        return Value(call.aggregate("count", call.values[0].sql), BIGINT)
    complete = " AND ".join(f"{value.sql} IS NOT NULL" for value in call.values)
    return Value(call.aggregate("count", f"row({', '.join(v.sql for v in call.values)})", where=complete), BIGINT)


@function("count_if", 1, aggregate=True)
def _count_if(call: SqlCall) -> Value:
    return typed(f"coalesce({call.aggregate('count_if', call.arg(0, BOOLEAN))}, 0)", BIGINT)


@function("min max", 1, aggregate=True)
@function("min_by max_by", 2, 3, aggregate=True)
def _extreme(call: SqlCall) -> Value:
    if len(call.nodes) == 3:
        return _extremes(call)
    value, key = call.values[0], call.values[-1]
    if len(call.nodes) == 1 and not value.type.is_nested:
        return Value(call.aggregate(call.name, value.sql), value.type)
    return Value(call.aggregate(f"arg_{call.name[:3]}_null", value.sql, sortable(key)), value.type)


def _extremes(call: SqlCall) -> Value:
    value, key, wanted = call.values[0], call.values[1], call.integer(2)
    if not 1 <= wanted <= 100_000:
        raise call.unsupported()
    # Inside a list, a NULL value is kept.
    found = call.aggregate(f"arg_{call.name[:3]}", f"[{value.sql}]", sortable(key), str(wanted))
    return typed(f"flatten({found})", types.array(value.type))


@function("approx_count_distinct", 1, 2, aggregate=True)
def _approximate_count(call: SqlCall) -> Value:
    """The exact count is within any error that may be asked for. DuckDB's own estimate is not."""
    value, error = call.values[0], call.constant(1, 0.05)
    if value.type.is_nested or isinstance(error, str) or not 0 < error < 0.39:
        raise call.unsupported()
    return Value(replace(call, distinct=True).aggregate("count", value.sql), BIGINT)


@function("bit_and bit_or bit_xor", 1, aggregate=True)
def _bitwise(call: SqlCall) -> Value:
    if not call.values[0].type.is_integer:
        raise call.unsupported()
    return Value(call.aggregate(call.name, call.values[0].sql), call.values[0].type)


@function("bool_and every bool_or some any", 1, aggregate=True)
def _boolean(call: SqlCall) -> Value:
    name = "bool_and" if call.name in ("bool_and", "every") else "bool_or"
    return Value(call.aggregate(name, call.arg(0, BOOLEAN)), BOOLEAN)


@function("sum try_sum", 1, aggregate=True)
def _sum(call: SqlCall) -> Value:
    if is_interval(call.values[0].type):
        keyword = "TRY_CAST" if call.name.startswith("try_") else "CAST"
        return interval_of(call.aggregate("sum", call.values[0].sql), call.values[0].type, keyword)
    value = number(call.values[0])
    if value.type.is_decimal:
        result = types.decimal(min(value.type.precision + 10, MAX_PRECISION), value.type.scale)
    else:
        result = BIGINT if value.type.is_integer else DOUBLE
    total = call.aggregate("sum", call.arg(0, DOUBLE) if value.type.is_floating else value.sql)
    if call.name.startswith("try_") and value.type.precision > 28:
        raise call.unsupported()
    return (
        Value(f"TRY_CAST({total} AS BIGINT)", result)
        if call.name == "try_sum" and result == BIGINT
        else typed(total, result)
    )


@function("avg mean try_avg", 1, aggregate=True)
def _average(call: SqlCall) -> Value:
    if is_interval(call.values[0].type):
        return calculate("/", _sum(call), Value(f"nullif({call.aggregate('count', call.values[0].sql)}, 0)", BIGINT))
    value = number(call.values[0])
    if not value.type.is_decimal:
        return Value(call.aggregate("avg", call.arg(0, DOUBLE)), DOUBLE)
    precision, scale = (min(n + 4, MAX_PRECISION) for n in (value.type.precision, value.type.scale))
    rows = Value(f"nullif({call.aggregate('count', value.sql)}, 0)", types.decimal(20, 0))
    if precision <= _DIGITS_OF_A_DOUBLE:  # Spark's optimizer then divides as doubles, which decides how ties round.
        mean = f"(CAST({unscaled(_sum(call))} AS DOUBLE) / {rows.sql} / 1e{value.type.scale})"
        return cast(Value(mean, DOUBLE), types.decimal(precision, scale))
    return divide(_sum(call), rows, types.decimal(precision, scale))


@function("first first_value last last_value any_value", 1, 2, aggregate=True)
def _first_or_last(call: SqlCall) -> Value:
    value, name = call.values[0], "last" if call.name.startswith("last") else "first"
    ignore_nulls = call.ignore_nulls or call.constant(1, False)
    if call.over and not call.only_where:
        return Value(f"({name}_value({value.sql}{' IGNORE NULLS' if ignore_nulls else ''}){call.over})", value.type)
    return Value(call.aggregate(name, value.sql, where=f"{value.sql} IS NOT NULL" if ignore_nulls else ""), value.type)


@function("collect_list array_agg collect_set", 1, aggregate=True)
def _collect(call: SqlCall) -> Value:
    value = call.values[0]
    items = call.aggregate("list", value.sql, where=f"{value.sql} IS NOT NULL")
    if call.name == "collect_set" or call.distinct:  # Spark promises no order, and DuckDB's changes from run to run.
        items = f"list_sort(list_distinct({items}))"
    return typed(f"coalesce({items}, [])", types.array(value.type))


@function("listagg string_agg", 1, 2, aggregate=True, ordered=True)
def _listagg(call: SqlCall) -> Value:
    if call.values[0].type == BINARY or (call.within and call.over):
        raise call.unsupported()
    order = order_by(call.within, call.scope, call.translate) if call.within else ""
    if call.distinct and not order:  # As for collect_set.
        order = f"ORDER BY {call.arg(0, STRING)}"
    return Value(call.aggregate("string_agg", call.arg(0, STRING), string(call.text(1)), order=order), STRING)


@function("grouping", 1, aggregate=True)
@function("grouping_id", 0, MANY, aggregate=True)
def _grouping(call: SqlCall) -> Value:
    keys = [value.sql for value in call.values] or call.scope.grouping_keys
    if not call.scope.grouping_keys:
        raise SqlError(f"{call.name} needs GROUPING SETS, ROLLUP or CUBE.")
    return typed(f"grouping({', '.join(keys)})", types.TINYINT if call.name == "grouping" else BIGINT)


def _over(call: SqlCall) -> str:
    if "ORDER BY" not in call.over:
        raise SqlError(f"{call.name} needs OVER (ORDER BY ...).")
    if call.name != "nth_value" and re.search(r"(?i) (ROWS|RANGE) BETWEEN ", call.over):
        raise UnsupportedSql(f"{call.name} with a window frame")
    return call.over


@function("row_number", 0, aggregate=True)
@function("rank dense_rank", 0, MANY, aggregate=True)
@function("ntile", 1, aggregate=True)
def _ranking(call: SqlCall) -> Value:
    return typed(f"{call.name}({call.integer(0) if call.name == 'ntile' else ''}){_over(call)}", INT)


@function("cume_dist", 0, aggregate=True)
@function("percent_rank", 0, MANY, aggregate=True)
def _relative_rank(call: SqlCall) -> Value:
    return Value(f"({call.name}(){_over(call)})", DOUBLE)


@function("nth_value", 2, aggregate=True)
def _nth_value(call: SqlCall) -> Value:
    if call.integer(1) < 1:
        raise SqlError("nth_value counts from 1.")
    arguments = f"{call.values[0].sql}, {call.integer(1)}{' IGNORE NULLS' if call.ignore_nulls else ''}"
    return Value(f"(nth_value({arguments}){_over(call)})", call.values[0].type)


@function("lag lead", 1, 3, aggregate=True)
def _neighbour(call: SqlCall) -> Value:
    value = call.values[0]
    default = implicit(call.values[2], value.type).sql if len(call.nodes) == 3 else "NULL"
    arguments = f"{value.sql}, {call.integer(1, 1)}, {default}{' IGNORE NULLS' if call.ignore_nulls else ''}"
    return Value(f"({call.name}({arguments}){_over(call)})", value.type)
