"""Dates and timestamps as text, by Java's patterns."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import groupby

from guzzle_magic.engines.embedded.translator.casts import cast, has_usual_year
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, or_fail, refuse, reusing
from guzzle_magic.engines.embedded.translator.zones import clock, instant
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.date_patterns import PatternField, PatternText, split_pattern, strftime_format
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BIGINT, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type

_DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"


@function("date_format", 2)
def _date_format(call: SqlCall) -> Value:
    return formatted(call.arg(0, TIMESTAMP), call.text(1))


@function("from_unixtime", 1, 2)
def _from_unixtime(call: SqlCall) -> Value:
    return formatted(f"make_timestamptz({call.arg(0, BIGINT)} * 1000000)", call.text(1, _DEFAULT_PATTERN))


def formatted(moment: str, pattern: str) -> Value:
    runs = groupby(split_pattern(pattern), lambda part: isinstance(part, PatternText) or bool(part.strftime))
    pieces = [piece for is_plain, run in runs for piece in ([list(run)] if is_plain else run)]

    def text(x: str) -> str:
        written = (
            _written(x, p.letters)
            if isinstance(p, PatternField)
            else f"strftime({clock(x)}, {string(strftime_format(p))})"
            for p in pieces
            if not isinstance(p, PatternText)
        )
        problem = refuse("date patterns for years before 1 or after 9999")
        return f"CASE WHEN NOT {has_usual_year(clock(x))} THEN {problem} ELSE {' || '.join(written)} END"

    if not pieces:
        raise UnsupportedSql("an empty date pattern")
    return Value(reusing(moment, text), STRING)


def _written(moment: str, letters: str) -> str:
    if letters == "y":
        return f"CAST(year({clock(moment)}) AS VARCHAR)"
    if letters[0] == "Q":
        return f"'{('', '0', 'Q')[len(letters) - 1]}' || quarter({clock(moment)})"
    if letters[0] == "S":
        return f"strftime({clock(moment)}, '%f000')[:{len(letters)}]"
    offset = f"rpad(strftime({moment}, '%z'), 6, ':00')"
    offset = offset if len(letters) == 3 else f"replace({offset}, ':', '')"
    return f"regexp_replace({offset}, '^.00:?00$', 'Z')" if letters[0] == "X" else offset


@function("to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", 1, 2)
def _to_moment(call: SqlCall) -> Value:
    target = DATE if call.name.endswith("date") else TIMESTAMP_NTZ if call.name.endswith("ntz") else TIMESTAMP
    or_null = call.name.startswith("try_")
    if len(call.nodes) == 1:
        return Value(cast(call.values[0], target, or_null=or_null).sql, target)
    if call.values[0].type.is_temporal:
        if target == TIMESTAMP_NTZ:
            return Value(f"make_timestamp({_epoch_micros(call.values[0])})", target)
        return cast(Value(f"make_timestamptz({_epoch_micros(call.values[0])})", TIMESTAMP), target)
    if call.values[0].type != STRING and target != DATE:
        raise call.unsupported()
    return _parsed(call.arg(0, STRING), call.text(1), target, or_null)


@function("unix_timestamp", 0, 2)
@function("to_unix_timestamp", 1, 2)
def _unix_timestamp(call: SqlCall) -> Value:
    moment = call.values[0] if call.nodes else Value("now()", TIMESTAMP)
    if not moment.type.is_temporal:
        moment = _parsed(call.arg(0, STRING), call.text(1, _DEFAULT_PATTERN), TIMESTAMP, False)
    return Value(f"({_epoch_micros(moment)} // 1000000)", BIGINT)


def _epoch_micros(moment: Value) -> str:
    """The functions that take a pattern read and give a timestamp_ntz as a time in UTC, whatever the session's zone."""
    return f"epoch_us({moment.sql if moment.type == TIMESTAMP_NTZ else cast(moment, TIMESTAMP).sql})"


def _parsed(text: str, pattern: str, target: Type, or_null: bool) -> Value:
    parts = split_pattern(pattern)
    offset = parts.pop() if parts and isinstance(parts[-1], PatternField) and parts[-1].letters[0] in "XxZ" else None
    fields = [part for part in parts if isinstance(part, PatternField)]
    kinds = [field.letters[0] for field in fields]
    is_parsable = all(field.regex and field.letters[0] not in "XxZ" for field in fields) and not _runs_together(parts)
    if has_nanoseconds := any(field.letters.startswith("S" * 7) for field in fields):
        is_parsable &= bool(re.search(r"[.,:]S+(?:X+|x+|Z|'Z')?$", pattern))  # Where `local` finds them.
    is_complete = "y" in kinds and ("h" in kinds) == ("a" in kinds) and len(set(kinds)) == len(kinds)
    if not (is_parsable and is_complete) or (offset and target == TIMESTAMP_NTZ):
        raise UnsupportedSql(f"parsing by the pattern '{pattern}'")
    # DuckDB's strptime is lenient about widths and spaces, so the shape is checked first.
    shape = _shape(parts)
    form = strftime_format([_for_parsing(part) for part in parts])
    has_words = any(isinstance(part, PatternText) and part.text.upper() != part.text.lower() for part in parts)

    def local(x: str) -> str:
        if has_nanoseconds:
            x = rf"regexp_replace({x}, '(\D\d{{6}})\d+([zZ]?)$', '\1\2')"  # Spark drops nanoseconds.
        moment = f"try_strptime({f'upper({x})' if has_words else x}, {string(form)})"
        if "%y" in form:  # Java's two-digit years all lie in 2000 to 2099.
            return f"({moment} + to_years(if(year({moment}) < 2000, 100, 0)))"
        return moment

    def attempt(x: str) -> str:
        ending = f"(?:{offset.regex})" if isinstance(offset, PatternField) else ""
        is_usual, is_rare = (
            f"regexp_full_match({x}, {string(f'(?i){each}{ending}')})" for each in (shape, _rare_shape(parts))
        )
        refusal = refuse("a date with extra leading zeros or a sign before its year")
        if not isinstance(offset, PatternField):
            moment = f"CASE WHEN {is_usual} THEN {local(x)} WHEN {is_rare} THEN {refusal} END"
            return instant(moment) if target == TIMESTAMP else moment
        pieces = f"regexp_extract({x}, {string(f'(?i)^({shape})({offset.regex})$')}, ['clock', 'offset'])"
        moment = binding(
            pieces, lambda p: f"make_timestamptz(epoch_us({local(f'{p}.clock')}) - {_micros(f'{p}.offset')})"
        )
        return f"coalesce({moment}, CASE WHEN {is_rare} AND NOT {is_usual} THEN {refusal} END)"

    def strictly(x: str) -> str:
        return or_fail(attempt(x), x, fail(f"'{{}}' does not fit the pattern '{pattern}'.", quoting=x))

    result = reusing(text, attempt if or_null else strictly)
    return Value(f"CAST({result} AS DATE)" if target == DATE else result, target)


def _runs_together(parts: list[PatternField | PatternText]) -> bool:
    """Whether a number of no fixed width touches another, as in yyyyMd. Java and DuckDB split those differently."""

    def sketch(part: PatternField | PatternText) -> str:
        if isinstance(part, PatternText):
            return re.sub(r"\d", "0", re.sub(r"\D", " ", part.text))
        if part.letters in ("a", "MMM", "MMMM"):
            return " "
        return "?" if _has_any_width(part) else part.letters

    return bool(re.search(r"\?\S|\S\?|S[^S ]|yyyy\S*[S0]", "".join(map(sketch, parts))))


def _shape(parts: list[PatternField | PatternText]) -> str:
    return "".join(f"(?:{part.regex})" if isinstance(part, PatternField) else re.escape(part.text) for part in parts)


def _rare_shape(parts: list[PatternField | PatternText]) -> str:
    """Java also reads 005 by the pattern d, and -0001 or +10000 by yyyy. DuckDB does not."""

    def widened(field: PatternField) -> PatternField:
        if field.letters == "yyyy":
            return replace(field, regex=r"\d{4}|-\d{4,}|\+\d{5,}")
        return replace(field, regex=f"0*(?:{field.regex})") if _has_any_width(field) else field

    return _shape([widened(part) if isinstance(part, PatternField) else part for part in parts])


def _has_any_width(field: PatternField) -> bool:
    return field.strftime.startswith("%-")


def _for_parsing(part: PatternField | PatternText) -> PatternField | PatternText:
    if isinstance(part, PatternText):
        return PatternText(part.text.upper())  # Java ignores the letter case.
    return PatternField("S", "%f") if part.letters[0] == "S" else part


def _micros(offset: str) -> str:
    minutes = f"coalesce(TRY_CAST({offset}[2:3] AS BIGINT) * 60 + TRY_CAST({offset}[-2:] AS BIGINT), 0)"
    return f"if({offset}[1] = '-', -1, 1) * {minutes} * 60000000"
