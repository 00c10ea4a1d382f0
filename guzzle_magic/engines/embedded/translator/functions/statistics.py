"""Spread, correlation and percentiles."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import implicit
from guzzle_magic.engines.embedded.translator.functions.numbers import number
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    MONTH_INTERVAL,
    STRING,
    TIME_INTERVAL,
    Column,
    counts_months,
    is_interval,
)

_SPREADS = {"std": "stddev_samp", "stddev": "stddev_samp", "variance": "var_samp"}
# In terms of the number of pairs and of their population variances and covariance.
_OF_PAIRS = {
    "covar_pop": "{xy}",
    "covar_samp": "{xy} * {n} / nullif({n} - 1, 0)",
    "corr": "CASE WHEN {n} < 2 THEN NULL WHEN {xx} * {yy} = 0 THEN {zero} ELSE {xy} / sqrt({xx} * {yy}) END",
    "regr_sxx": "{xx} * {n}",
    "regr_syy": "{yy} * {n}",
    "regr_sxy": "{xy} * {n}",
    "regr_slope": "{xy} / nullif({xx}, 0)",
    "regr_intercept": "{y} - {xy} / nullif({xx}, 0) * {x}",
    "regr_r2": "CASE WHEN {xx} = 0 THEN NULL WHEN {yy} = 0 THEN 1 ELSE {xy} * {xy} / ({xx} * {yy}) END",
}


@function("std stddev stddev_samp stddev_pop variance var_samp var_pop", 1, aggregate=True)
def _spread(call: SqlCall) -> Value:
    return Value(call.aggregate(_SPREADS.get(call.name, call.name), _double(call.values[0])), DOUBLE)


def _double(value: Value) -> str:
    return implicit(number(value), DOUBLE).sql


@function(f"{' '.join(_OF_PAIRS)} regr_count regr_avgx regr_avgy", 2, aggregate=True)
def _of_pairs(call: SqlCall) -> Value:
    y, x = map(_double, call.values)
    paired = f"{x} IS NOT NULL AND {y} IS NOT NULL"
    if call.distinct or (call.name.startswith("regr_avg") and call.values[call.name == "regr_avgx"].type.is_decimal):
        raise call.unsupported()
    terms = {
        "n": call.aggregate("count", "*", where=paired),
        "xy": call.aggregate("covar_pop", y, x),
        "zero": fail("Division by zero: corr needs both columns to vary."),
        **{name: call.aggregate("avg", sql, where=paired) for name, sql in (("x", x), ("y", y))},
        **{name: call.aggregate("var_pop", sql, where=paired) for name, sql in (("xx", x), ("yy", y))},
    }
    sql = {**_OF_PAIRS, "regr_count": "{n}", "regr_avgx": "{x}", "regr_avgy": "{y}"}[call.name].format(**terms)
    return typed(sql, BIGINT if call.name == "regr_count" else DOUBLE)


def _sorted(call: SqlCall, sql: str, *, descending: bool = False) -> str:
    values = call.aggregate("list", sql, where=f"{sql} IS NOT NULL")
    return f"list_sort({values}, '{'DESC' if descending else 'ASC'}')"


@function("skewness kurtosis", 1, aggregate=True)
def _shape(call: SqlCall) -> Value:
    def from_moments(values: str, mean: str) -> str:
        m2, m3, m4 = (f"list_avg(list_transform({values}, lambda x: pow(x - {mean}, {n})))" for n in (2, 3, 4))
        shape = f"{m3} / pow({m2}, 1.5)" if call.name == "skewness" else f"{m4} / pow({m2}, 2) - 3"
        return f"CASE WHEN {values}[1] <> {values}[-1] THEN {shape} END"

    x = _double(call.values[0])
    return Value(binding([_sorted(call, x), call.aggregate("avg", x)], from_moments), DOUBLE)


def _ordered(call: SqlCall) -> tuple[Value, bool]:
    """What WITHIN GROUP orders by, and whether it descends."""
    if call.within is None or len(call.within.expressions) != 1:
        raise UnsupportedSql(f"this form of {call.name}")
    item = call.within.expressions[0]
    return call.translate(item.this, call.scope), bool(item.args.get("desc"))


def _fractions(call: SqlCall, index: int) -> tuple[list[str], bool]:
    """The percentages, and whether they came as an array."""
    node = call.nodes[index]
    is_array = isinstance(node, exp.Anonymous) and node.name.lower() == "array"
    fractions = [call.translate(item, call.scope).constant for item in (node.expressions if is_array else [node])]
    if not fractions or not all(isinstance(f, int | float | Decimal) and 0 <= f <= 1 for f in fractions):
        raise UnsupportedSql(f"{call.name} with anything but literals from 0 to 1")
    return [f"'{fraction}'::DOUBLE" for fraction in fractions], is_array


def _at_fractions(values: str, fractions: list[str], is_array: bool, at: Callable[[str, str], str]) -> str:
    def results(items: str) -> str:
        found = ", ".join(at(items, fraction) for fraction in fractions)
        return f"CASE WHEN len({items}) > 0 THEN {f'[{found}]' if is_array else found} END"

    return binding(values, results)


def _nearest_rank(values: str, fraction: str) -> str:
    return f"{values}[greatest(CAST(ceil(len({values}) * {fraction}) AS BIGINT), 1)]"


def _interpolated(values: str, fraction: str) -> str:
    place = f"((len({values}) - 1) * {fraction})"
    low, high = (f"{values}[CAST({side}({place}) AS BIGINT) + 1]" for side in ("floor", "ceil"))
    return f"if({low} = {high}, {low}, (ceil({place}) - {place}) * {low} + ({place} - floor({place})) * {high})"


@function("median", 1, aggregate=True)
@function("percentile", 2, aggregate=True)
@function("percentile_cont percentile_disc", 1, aggregate=True, ordered=True)
def _percentile(call: SqlCall) -> Value:
    value, descending = _ordered(call) if call.name.startswith("percentile_") else (call.values[0], False)
    fractions, is_array = (["0.5::DOUBLE"], False) if call.name == "median" else _fractions(call, len(call.nodes) - 1)
    at = _nearest_rank if call.name == "percentile_disc" else _interpolated
    if not is_interval(value.type):
        sql = _at_fractions(_sorted(call, _double(value), descending=descending), fractions, is_array, at)
        return Value(sql, types.array(DOUBLE) if is_array else DOUBLE)
    lengths = _sorted(call, typed(value.sql, DOUBLE).sql, descending=descending)
    sql = _at_fractions(lengths, fractions, is_array, lambda values, fraction: f"trunc({at(values, fraction)})")
    result = MONTH_INTERVAL if counts_months(value.type) else TIME_INTERVAL
    return typed(sql, types.array(result) if is_array else result)


@function("percentile_approx approx_percentile", 2, 3, aggregate=True)
def _approximate_percentile(call: SqlCall) -> Value:
    """The exact percentile is within any accuracy that may be asked for."""
    value = call.values[0]
    if not (value.type.is_numeric or value.type.is_temporal or is_interval(value.type)) or call.integer(2, 1) < 1:
        raise call.unsupported()
    fractions, is_array = _fractions(call, 1)
    sql = _at_fractions(_sorted(call, value.sql), fractions, is_array, _nearest_rank)
    return Value(sql, types.array(value.type) if is_array else value.type)


@function("approx_top_k", 1, 3, aggregate=True)
def _most_frequent(call: SqlCall) -> Value:
    value, wanted = call.values[0], call.integer(1, 5)
    is_countable = value.type.is_integer or value.type.is_temporal or value.type in (STRING, BOOLEAN)
    if not is_countable or call.distinct or not 1 <= wanted <= call.integer(2, 10_000) <= 1_000_000:
        raise call.unsupported()
    # Inside a list, NULL is counted too.
    counts = f"map_entries({call.aggregate('histogram', f'[{value.sql}]')})"
    ranked = f"list_sort(list_transform({counts}, lambda e: {{rank: -CAST(e.value AS BIGINT), item: e.key[1]}}))"
    items = f"list_transform({ranked}[:{wanted}], lambda e: {{item: e.item, count: -e.rank}})"
    return typed(
        f"coalesce({items}, [])", types.array(types.struct([Column("item", value.type), Column("count", BIGINT)]))
    )


@function("mode", 0, 2, aggregate=True, ordered=True)
def _mode(call: SqlCall) -> Value:
    value, descending = _ordered(call) if call.within or not call.nodes else (call.values[0], False)
    if value.type.is_nested or value.type.is_floating or call.distinct:
        raise UnsupportedSql(f"mode of {value.type}")

    def commonest(counts: str) -> str:
        tied = f"list_filter(map_entries({counts}), lambda e: e.value = list_max(map_values({counts})))"
        return f"list_{'max' if descending else 'min'}(list_transform({tied}, lambda e: e.key))"

    return typed(binding(call.aggregate("histogram", value.sql), commonest), value.type)
