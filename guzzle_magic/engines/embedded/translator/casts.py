"""CAST and TRY_CAST with Spark's results. DuckDB's own casts round, and accept other spellings."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.engines.embedded.translator import from_text
from guzzle_magic.engines.embedded.translator.intervals import SIZES, interval_text
from guzzle_magic.engines.embedded.translator.values import Value, each, fail, or_fail, refuse, reusing, sortable, typed
from guzzle_magic.engines.embedded.translator.zones import clock, instant
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import as_decimal, can_store, common_type
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier
from guzzle_magic.sql.types import (
    BINARY,
    BOOLEAN,
    DOUBLE,
    FLOAT,
    STRING,
    TIMESTAMP,
    VOID,
    Type,
    counts_months,
    fields_of,
    is_interval,
)


def cast(value: Value, target: Type, *, or_null: bool = False) -> Value:
    source = value.type
    if source == target:
        return value
    if source == VOID:
        sql = typed(value.sql, target).sql
    elif source == STRING and target != BINARY:
        sql = _parse(value, target, or_null)
    elif target == STRING:
        sql = _text(value)
    else:
        sql = _convert(value, target, "TRY_CAST" if or_null else "CAST")
    return Value(sql, target)


def implicit(value: Value, target: Type) -> Value:
    """The cast that Spark adds when a function wants another type."""
    if is_interval(value.type) or (value.type, target) == (STRING, BOOLEAN):
        raise UnsupportedSql(f"{value.type} where {target} is expected, without a CAST")
    if not can_store(value.type, target) and (value.type != STRING or target.is_nested):
        raise SqlError(f"Expected {target}, found {value.type}.", cure="Add a CAST.")
    return cast(value, target)


def unify(values: list[Value]) -> list[Value]:
    target = common_type([value.type for value in values])
    return [cast(value, target) for value in values]


def decimal_operand(value: Value, other: Type) -> Value:
    """An integer literal meets a decimal with only the digits that it has."""
    if value.type.is_integer and value.type != types.TINYINT and value.constant is not None:
        return replace(cast(value, types.decimal(len(str(abs(value.constant))), 0)), constant=value.constant)
    return cast(value, other if value.type == VOID else as_decimal(value.type))


def compare(operator: str, a: Value, b: Value) -> Value:
    if any(v.type.is_decimal for v in (a, b)) and any(v.type.is_integer for v in (a, b)):
        a, b = decimal_operand(a, b.type), decimal_operand(b, a.type)
    a, b = unify([a, b])
    return Value(f"({sortable(a)} {operator} {sortable(b)})", BOOLEAN)


def _parse(value: Value, target: Type, or_null: bool) -> str:
    def strictly(x: str) -> str:
        problem = fail(f"'{{}}' cannot be cast to {target}. Use try_cast to get NULL instead.", quoting=x)
        return or_fail(from_text.parse(x, target), x, problem)

    if value.constant is not None and (constant := from_text.parse_literal(value.constant, target)):
        return constant
    return reusing(value.sql, lambda x: from_text.parse(x, target) if or_null else strictly(x))


def _text(value: Value) -> str:
    source, x = value.type, value.sql
    if source.is_floating:
        return reusing(x, _floating_text)
    if source.is_temporal:
        return reusing(clock(x) if source == TIMESTAMP else x, _time_text)
    if source == BINARY:
        problem = refuse("strings that are not UTF-8")
        return reusing(
            x, lambda b: f"CASE WHEN encode(decode({b}, 'replace')) <> {b} THEN {problem} ELSE decode({b}) END"
        )
    if source.is_decimal and source.precision == source.scale:
        return f"regexp_replace(CAST({x} AS VARCHAR), '^(-?)\\.', '\\10.')"
    if source.is_numeric or source == BOOLEAN:
        return f"CAST({x} AS VARCHAR)"
    if source.is_nested:
        return reusing(x, lambda nested: _nested_text(nested, source))
    if is_interval(source):
        return reusing(x, lambda amount: interval_text(amount, source))
    raise UnsupportedSql(f"a cast from {source} to string")


def _time_text(x: str) -> str:
    year = f"printf(if(year({x}) = 0, '%04d', '%+05d'), year({x}))"
    far = f"{year} || regexp_replace(CAST({x} AS VARCHAR), '^\\d+| .BC.', '', 'g')"
    return f"CASE WHEN {has_usual_year(x)} THEN CAST({x} AS VARCHAR) ELSE {far} END"


def has_usual_year(x: str) -> str:
    return f"({x} >= DATE '0001-01-01' AND {x} < DATE '10000-01-01')"


def _floating_text(x: str) -> str:
    """Java's spelling: plain from 0.001 to 10 million, otherwise like 1.5E10."""
    text = f"CAST(abs({x}) AS VARCHAR)"
    digits = f"trim(replace(split_part({text}, 'e', 1), '.', ''), '0')"
    exponent = f"coalesce(TRY_CAST(split_part({text}, 'e', 2) AS INT), if(abs({x}) < 1, -4, instr({text}, '.') - 2))"
    return (
        f"CASE WHEN isnan({x}) THEN 'NaN' WHEN isinf({x}) THEN if({x} > 0, 'Infinity', '-Infinity')"
        f" WHEN {x} = 0 OR (abs({x}) >= 0.001 AND abs({x}) < 1e7) THEN CAST({x} AS VARCHAR)"
        f" ELSE if({x} < 0, '-', '') || {digits}[1] || '.' || coalesce(nullif({digits}[2:], ''), '0')"
        f" || 'E' || {exponent} END"
    )


def _nested_text(x: str, source: Type) -> str:
    def text(sql: str, type_: Type) -> str:
        return f"coalesce({cast(Value(sql, type_), STRING).sql}, 'null')"

    def children(item: str, separator: str) -> str:
        return f" || '{separator}' || ".join(text(f"({item}).{identifier(c.name)}", c.type) for c in source.children)

    if source.kind == "array":
        return f"('[' || array_to_string({each(x, lambda item: text(item, source.element))}, ', ') || ']')"
    if source.kind == "map":
        entries = each(f"map_entries({x})", lambda entry: children(entry, " -> "))
        return f"('{{' || array_to_string({entries}, ', ') || '}}')"
    return f"CASE WHEN {x} IS NOT NULL THEN '{{' || {children(x, ', ')} || '}}' END"


def _convert(value: Value, target: Type, keyword: str) -> str:
    source, x, to = value.type, value.sql, duckdb_type(target)
    if source.is_numeric and target.is_integer and not source.is_integer:
        return f"{keyword}(trunc({x}) AS {to})"
    if source.is_floating and target.is_decimal:
        # Spark rounds the shortest decimal spelling, not the binary value.
        text = reusing(x, lambda y: f"CASE WHEN isfinite({y}) THEN CAST(CAST({y} AS DOUBLE) AS VARCHAR) END")
        return from_text.decimal_from(text, target, keyword)
    if source.is_decimal and target.is_floating and source.precision > (15 if target == DOUBLE else 7):
        return f"CAST(CAST({x} AS VARCHAR) AS {to})"
    if source == DOUBLE and target == FLOAT:
        return reusing(x, lambda y: f"coalesce(TRY_CAST({y} AS FLOAT), CAST({y} * 'inf'::DOUBLE AS FLOAT))")
    if all(type_.is_numeric or type_ == BOOLEAN for type_ in (source, target)):
        return f"{keyword}({x} AS {to})"
    if source == STRING:
        return f"encode({x})"
    if source.is_nested and source.kind == target.kind and len(source.children) == len(target.children):
        return _convert_children(value, target, or_null=keyword == "TRY_CAST")
    return _convert_time(value, target, keyword)


def _convert_time(value: Value, target: Type, keyword: str) -> str:
    source, x, to = value.type, value.sql, duckdb_type(target)
    if source.is_temporal and target.is_temporal:
        return instant(f"CAST({x} AS TIMESTAMP)") if target == TIMESTAMP else f"CAST({x} AS {to})"
    if source == TIMESTAMP and target.is_numeric:
        seconds = f"(epoch_us({x}) * 0.000001::DECIMAL(7,6))"
        if target.is_integer:
            return f"{keyword}(floor({seconds}) AS {to})"
        return cast(Value(f"(epoch_us({x}) / 1000000)", DOUBLE), target, or_null=keyword == "TRY_CAST").sql
    if source.is_numeric and target == TIMESTAMP and keyword == "CAST" and source != FLOAT:
        micros = f"CAST({x} AS HUGEINT) * 1000000" if source.is_integer else f"trunc({x} * 1000000::HUGEINT)"
        return f"make_timestamptz(CAST({micros} AS BIGINT))"
    if is_interval(source) and is_interval(target) and counts_months(source) == counts_months(target):
        unit = fields_of(target)[-1]
        is_finer = unit == "second" or SIZES[unit] < SIZES[fields_of(source)[-1]]
        return x if is_finer else f"({x} // {SIZES[unit]} * {SIZES[unit]})"
    if source.is_integer and is_interval(target) and keyword == "CAST":
        return f"CAST(CAST({x} AS {'INT' if counts_months(target) else to}) * {SIZES[fields_of(target)[-1]]} AS {to})"
    if is_interval(source) and target.is_integer:
        return f"{keyword}({x} // {SIZES[fields_of(source)[-1]]} AS {to})"
    raise UnsupportedSql(f"a cast from {source} to {target}")


def _convert_children(value: Value, target: Type, *, or_null: bool) -> str:
    source = value.type
    if source.kind == "map":
        entries = Value(f"map_entries({value.sql})", types.array(types.struct(source.children)))
        wanted = types.array(types.struct(target.children))
        return f"map_from_entries({cast(entries, wanted, or_null=or_null).sql})"
    if source.kind == "array":
        return each(value.sql, lambda item: cast(Value(item, source.element), target.element, or_null=or_null).sql)

    def by_position(x: str) -> str:
        fields = (
            f"{identifier(new.name)} := "
            + cast(Value(f"({x}).{identifier(old.name)}", old.type), new.type, or_null=or_null).sql
            for old, new in zip(source.children, target.children, strict=True)
        )
        return f"CASE WHEN {x} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"

    return reusing(value.sql, by_position)
