"""CAST and TRY_CAST with Spark's results. DuckDB's own casts round, and accept other spellings."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.translation.coercion import can_store, common_type
from guzzle_magic.sql.translation.values import Value, duckdb_type, fail, identifier, reusing, typed
from guzzle_magic.sql.types import BINARY, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, VOID, Type

_BLANK = r"[\x00-\x20]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_DAY = r"\+?(\d{4,6})(?:-(\d\d?)(?:-(\d\d?)%s)?)?"
_CLOCK = r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?\s*([Z+-].*|[A-Za-z].*)?)?)?)?"


def cast(value: Value, target: Type, *, or_null: bool = False) -> Value:
    source = value.type
    if source == target:
        return value
    if source == VOID:
        sql = typed(value.sql, target).sql
    elif source == STRING and target != BINARY:
        sql = reusing(value.sql, lambda x: _parse(x, target) if or_null else _parse_or_fail(x, target))
    elif target == STRING:
        sql = _text(value)
    else:
        sql = _convert(value, target, "TRY_CAST" if or_null else "CAST")
    return Value(sql, target)


def implicit(value: Value, target: Type) -> Value:
    """The cast that Spark adds when a function wants another type."""
    if not can_store(value.type, target) and (value.type != STRING or target.is_nested):
        raise SqlError(f"Expected {target}, found {value.type}.", cure="Add a CAST.")
    return cast(value, target)


def unify(values: list[Value]) -> list[Value]:
    target = common_type([value.type for value in values])
    return [cast(value, target) for value in values]


def _parse_or_fail(x: str, target: Type) -> str:
    problem = fail(f"'{{}}' cannot be cast to {target}. Use try_cast to get NULL instead.", quoting=x)
    return f"coalesce({_parse(x, target)}, CASE WHEN {x} IS NOT NULL THEN {problem} END)"


def _parse(x: str, target: Type) -> str:
    """Text as a value, or NULL. The usual spelling is tested first, without a regex."""
    to = duckdb_type(target)
    direct = f"TRY_CAST({x} AS {to})"
    trimmed = f"regexp_replace({x}, '^{_BLANK}+|{_BLANK}+$', '', 'g')"
    if target.is_integer:
        return (
            f"CASE WHEN CAST({direct} AS VARCHAR) = {x} THEN {direct}"
            f" WHEN regexp_full_match({trimmed}, '[+-]?\\d+') THEN TRY_CAST({trimmed} AS {to}) END"
        )
    if target.is_numeric:
        spelling = _NUMBER if target.is_decimal else f"{_NUMBER}[dDfF]?|[+-]?(?i:inf|infinity)|(?i:nan)"
        bare = f"regexp_replace({trimmed}, '([\\d.])[dDfF]$', '\\1')"
        usual = f"{x} >= '-' AND {x} < ':' AND NOT contains({x}, '_') AND NOT ends_with({x}, 'e')"
        return (
            f"coalesce(CASE WHEN {usual} THEN {direct} END,"
            f" CASE WHEN regexp_full_match({trimmed}, '{spelling}') THEN TRY_CAST({bare} AS {to}) END)"
        )
    if target == BOOLEAN:
        return (
            f"CASE WHEN lower({trimmed}) IN ('t', 'true', 'y', 'yes', '1') THEN true"
            f" WHEN lower({trimmed}) IN ('f', 'false', 'n', 'no', '0') THEN false END"
        )
    if target == DATE:
        pattern = _DAY % "(?:[ T].*)?"
        day = f"TRY(make_date({', '.join(_part(trimmed, pattern, n, 1) for n in (1, 2, 3))}))"
        return (
            f"CASE WHEN {x} LIKE '____-__-__' AND {x} >= '1' THEN {direct}"
            f" WHEN regexp_full_match({trimmed}, '{pattern}') THEN {day} END"
        )
    if target.is_temporal:
        return _parse_timestamp(x, trimmed, target)
    raise SqlError(f"A string cannot be cast to {target}.")


def _part(text: str, pattern: str, group: int, default: int) -> str:
    return f"coalesce(TRY_CAST(regexp_extract({text}, '^{pattern}$', {group}) AS INTEGER), {default})"


def _parse_timestamp(x: str, trimmed: str, target: Type) -> str:
    usual = f"({x} LIKE '____-__-__ __:__:__' OR {x} LIKE '____-__-__T__:__:__') AND NOT ends_with({x}, '24:00:00')"
    local = "TRY(make_timestamp(p.y::INT, {}, {}, {}, {}, {}) + to_microseconds({}))".format(
        *(f"coalesce(TRY_CAST(p.{n} AS INT), {d})" for n, d in zip("mdhis", (1, 1, 0, 0, 0), strict=True)),
        "rpad(p.f, 6, '0')::BIGINT",
    )
    local = f"CASE WHEN p.y <> '' AND coalesce(TRY_CAST(p.h AS INT), 0) < 24 AND p.s <> '60' THEN {local} END"
    if target == TIMESTAMP:
        offset = r"[+-]\d\d?(:\d\d)?|[+-]\d{4}"
        minutes = "TRY_CAST(regexp_extract(p.z, '^.(?:\\d\\d?:|\\d\\d)(\\d\\d)$', 1) AS INT)"
        hours = "regexp_extract(p.z, '\\d\\d?')::INT"
        shift = f"to_minutes(if(p.z[1] = '-', -1, 1) * ({hours} * 60 + coalesce({minutes}, 0)))"
        local = (
            f"CASE WHEN p.z = '' THEN CAST({local} AS TIMESTAMPTZ)"
            f" WHEN regexp_full_match(p.z, '{offset}') THEN timezone('UTC', {local} - {shift})"
            f" ELSE TRY(timezone(if(p.z = 'Z', 'UTC', p.z), {local})) END"
        )
    fields = f"regexp_extract({trimmed}, '^{_DAY % _CLOCK}$', ['y', 'm', 'd', 'h', 'i', 's', 'f', 'z'])"
    plain = cast(Value(f"TRY_CAST({x} AS TIMESTAMP)", types.TIMESTAMP_NTZ), target).sql
    iso = r"[1-9]\d{3}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|[+-](0\d|1[0-7]):[0-5]\d)?)?"
    is_iso = f"regexp_full_match({x}, '{iso}')" if target == TIMESTAMP else "false"
    return (
        f"CASE WHEN {usual} THEN {plain} WHEN {is_iso} THEN TRY_CAST({x} AS {duckdb_type(target)})"
        f" ELSE list_transform([{fields}], lambda p: {local})[1] END"
    )


def _text(value: Value) -> str:
    source, x = value.type, value.sql
    if source.is_floating:
        return reusing(x, _floating_text)
    if source == TIMESTAMP:
        return f"CAST(CAST({x} AS TIMESTAMP) AS VARCHAR)"
    if source == BINARY:
        return f"decode({x})"
    if source.is_decimal and source.precision == source.scale:
        return f"regexp_replace(CAST({x} AS VARCHAR), '^(-?)\\.', '\\10.')"
    if source.is_numeric or source.is_temporal or source == BOOLEAN:
        return f"CAST({x} AS VARCHAR)"
    raise UnsupportedSql(f"a cast from {source} to string")


def _floating_text(x: str) -> str:
    """Java's spelling: plain from 0.001 to 10 million, otherwise like 1.5E10."""
    digits = f"trim(replace(split_part(CAST(abs({x}) AS VARCHAR), 'e', 1), '.', ''), '0')"
    exponent = f"split_part(printf('%.14e', CAST(CAST({x} AS VARCHAR) AS DOUBLE)), 'e', 2)::INT"
    return (
        f"CASE WHEN isnan({x}) THEN 'NaN' WHEN isinf({x}) THEN if({x} > 0, 'Infinity', '-Infinity')"
        f" WHEN {x} = 0 OR (abs({x}) >= 0.001 AND abs({x}) < 1e7) THEN CAST({x} AS VARCHAR)"
        f" ELSE if({x} < 0, '-', '') || {digits}[1] || '.' || coalesce(nullif({digits}[2:], ''), '0')"
        f" || 'E' || {exponent} END"
    )


def _convert(value: Value, target: Type, keyword: str) -> str:
    source, x, to = value.type, value.sql, duckdb_type(target)
    if source.is_numeric and target.is_integer and not source.is_integer:
        return f"{keyword}(trunc({x}) AS {to})"
    if source.is_floating and target.is_decimal:
        # Spark rounds the shortest decimal spelling, not the binary value.
        return f"{keyword}(CAST(CAST({x} AS DOUBLE) AS VARCHAR) AS {to})"
    if source.is_decimal and source.precision > 15 and target.is_floating:
        return f"CAST(CAST({x} AS VARCHAR) AS {to})"
    if all(type_.is_numeric or type_ == BOOLEAN for type_ in (source, target)):
        return f"{keyword}({x} AS {to})"
    if source == types.TIMESTAMP_NTZ and target == TIMESTAMP:
        # The setting is folded into the plan, and UTC then skips the calendar library.
        return f"if(current_setting('TimeZone') = 'UTC', make_timestamptz(epoch_us({x})), CAST({x} AS {to}))"
    if source.is_temporal and target.is_temporal:
        return f"CAST({x} AS {to})"
    if source == TIMESTAMP and target.is_numeric:
        seconds = f"floor(epoch({x}))" if target.is_integer else f"(epoch_us({x}) / 1000000)"
        return _convert(Value(seconds, DOUBLE), target, keyword)
    if source.is_integer and target == TIMESTAMP:
        return f"make_timestamptz(CAST({x} AS BIGINT) * 1000000)"
    if source == STRING:
        return f"encode({x})"
    if source.is_nested and source.kind == target.kind and len(source.children) == len(target.children):
        return _convert_children(value, target, or_null=keyword == "TRY_CAST")
    raise UnsupportedSql(f"a cast from {source} to {target}")


def _convert_children(value: Value, target: Type, *, or_null: bool) -> str:
    source = value.type
    if source.kind == "map":
        entries = Value(f"map_entries({value.sql})", types.array(types.struct(source.children)))
        wanted = types.array(types.struct(target.children))
        return f"map_from_entries({cast(entries, wanted, or_null=or_null).sql})"
    if source.kind == "array":
        name = f"e{len(value.sql)}"
        element = cast(Value(name, source.element), target.element, or_null=or_null)
        return f"list_transform({value.sql}, lambda {name}: {element.sql})"

    def by_position(x: str) -> str:
        fields = (
            f"{identifier(new.name)} := "
            + cast(replace(value, sql=f"({x}).{identifier(old.name)}", type=old.type), new.type, or_null=or_null).sql
            for old, new in zip(source.children, target.children, strict=True)
        )
        return f"CASE WHEN {x} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"

    return reusing(value.sql, by_position)
