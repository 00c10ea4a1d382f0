"""Text as a value, or NULL, in the spellings that Spark's CAST accepts.

Every loaded cell passes through here, so the usual spelling is tested first, without a regex.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime

from guzzle_magic.engines.embedded.translator.values import binding, refuse
from guzzle_magic.engines.embedded.translator.zones import REGION, SESSION, instant, instant_in, is_zone
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql.duckdb_quoting import duckdb_type, string
from guzzle_magic.sql.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    INT,
    MAX_PRECISION,
    SMALLINT,
    TIMESTAMP,
    TINYINT,
    Type,
    is_interval,
)

_BLANKS = r"[\x00-\x20\x7f]*"
_JAVA_BLANKS = r"[\x00-\x20]*"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DAY = r"([+-]?\d{4,7})(?:-(\d\d?)(?:-(\d\d?)%s)?)?"
_CLOCK = r"(?:[ T]([01]?\d|2[0-3])(?::(\d\d?)(?::([0-5]?\d)(?:\.(\d*))?\s*(?:%s)?)?)?)?"
_ZONE = rf"(?:UTC|GMT|UT)?([+-])(0\d|1[0-7]|\d\b)(?::?([0-5]?\d)(?::([0-5]\d))?)?|({REGION}|Z)"
_ISO = r"[1-9]\d{3}-\d\d-\d\d[ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?"
# Java reads a decimal in any script. These are the fullwidth, Arabic, Persian and Devanagari digits.
_OTHER_DIGITS = "".join(chr(zero + n) for zero in (0xFF10, 0x660, 0x6F0, 0x966) for n in range(10))
_BITS = {TINYINT: 8, SMALLINT: 16, INT: 32, BIGINT: 64}


def parse(x: str, target: Type) -> str:
    to = duckdb_type(target)
    direct = f"TRY_CAST({x} AS {to})"
    if target.is_integer:
        digits = _trimmed(x, r"[+-]?\d+")
        return f"CASE WHEN CAST({direct} AS VARCHAR) = {x} THEN {direct} ELSE TRY_CAST({digits} AS {to}) END"
    if target.is_numeric:
        usual = f"{x} >= '-' AND {x} < ':' AND NOT contains({x}, '_')"
        if target.is_floating:
            usual += f" AND NOT ends_with({x}, 'e') AND ({x} > '.' OR {x} < '-:')"  # Not -nan.
            return f"coalesce(CASE WHEN {usual} THEN {direct} END, {_floating(x, to)})"
        number = _trimmed(ascii_digits(x), _NUMBER, _JAVA_BLANKS)
        # Spark counts the digits that an exponent adds even to zero.
        exponent = f"TRY_CAST(regexp_extract({x}, '^\\s*[+-]?[0.]+[eE]\\+?(\\d+)', 1) AS DOUBLE)"
        is_too_long = f"{exponent} - length(regexp_extract({x}, '[.](0*)', 1)) >= {MAX_PRECISION}"
        other = f"CASE WHEN {is_too_long} THEN NULL ELSE {decimal_from(number, target, 'TRY_CAST')} END"
        usual += f" AND NOT contains({x}, 'e') AND NOT contains({x}, 'E')"
        return f"coalesce(CASE WHEN {usual} THEN {direct} END, {other})"
    if target == BOOLEAN:
        word = f"lower({_trimmed(x, '[[:alnum:]]+')})"
        return (
            f"CASE WHEN {word} IN ('t', 'true', 'y', 'yes', '1') THEN true"
            f" WHEN {word} IN ('f', 'false', 'n', 'no', '0') THEN false END"
        )
    if target == DATE:
        fields = f"regexp_extract({x}, '^{_BLANKS}{_DAY % '(?s:[ T].*)?'}{_BLANKS}$', ['y', 'm', 'd'])"
        day = binding(fields, lambda p: f"TRY(make_date({_day(p)}))")
        return f"coalesce(CASE WHEN {x} LIKE '____-__-__' AND {x} >= '1' THEN {direct} END, {day})"
    if target.is_temporal:
        return _timestamp(x, target)
    if is_interval(target):
        raise UnsupportedSql(f"a cast from string to {target}")
    raise SqlError(f"A string cannot be cast to {target}.")


def parse_literal(text: str, target: Type) -> str | None:
    """A constant for an integer, date or time in its usual spelling, which lets DuckDB skip files by it."""
    if target.is_temporal and re.match(r"(?i)\s*(epoch|now|today|tomorrow|yesterday)\b", text):
        raise UnsupportedSql(f"'{text}' as a {target}")  # Spark reads these words in a literal, but not in a column.
    if target.is_integer and re.fullmatch(r"-?[0-9]{1,19}", text):
        limit = 2 ** (_BITS[target] - 1)
        return f"CAST({string(text)} AS {duckdb_type(target)})" if -limit <= int(text) < limit else None
    if target.is_temporal and re.fullmatch(r"\d{4}-\d\d-\d\d( [0-2]\d:\d\d:\d\d(\.\d{1,6})?)?", text, re.ASCII):
        with suppress(ValueError):
            constant = f"TIMESTAMP {string(str(datetime.fromisoformat(text)))}"
            if " 24:" not in text:
                return instant(constant) if target == TIMESTAMP else f"CAST({constant} AS {duckdb_type(target)})"
    if target == TIMESTAMP and re.fullmatch(rf"{_ISO}\+00:00", text, re.ASCII):
        with suppress(ValueError):
            return f"TIMESTAMPTZ {string(str(datetime.fromisoformat(text)))}"
    return None


def ascii_digits(x: str) -> str:
    return f"translate({x}, '{_OTHER_DIGITS}', '{'0123456789' * 4}')"


def decimal_from(number: str, target: Type, keyword: str) -> str:
    # DuckDB wants the digits before an exponent to fit the type too.
    return f"{keyword}({keyword}({number} AS DECIMAL({MAX_PRECISION},{target.scale})) AS {duckdb_type(target)})"


def _trimmed(x: str, spelling: str, blanks: str = _BLANKS) -> str:
    """The text without the blanks around it, or '' where it has another spelling."""
    return f"regexp_extract({x}, '^{blanks}({spelling}){blanks}$', 1)"


def _floating(x: str, to: str) -> str:
    spelling = f"^{_JAVA_BLANKS}(?:({_NUMBER})[dDfF]?|([+-]?(?:(?i:inf|infinity)|NaN)|(?i:nan))){_JAVA_BLANKS}$"
    number = f"TRY_CAST(regexp_replace(regexp_extract({x}, '{spelling}'), '{spelling}', '\\1\\2') AS {to})"
    is_hexadecimal = f"regexp_matches({x}, '^\\s*[+-]?0[xX][[:xdigit:].]+[pP][+-]?\\d')"
    return f"CASE WHEN {is_hexadecimal} THEN {refuse('hexadecimal floating-point text')} ELSE {number} END"


def _field(p: str, name: str, default: int = 0) -> str:
    return f"coalesce(TRY_CAST({p}.{name} AS INT), {default})"


def _day(p: str) -> str:
    return f"TRY_CAST({p}.y AS INT), {_field(p, 'm', 1)}, {_field(p, 'd', 1)}"


def _timestamp(x: str, target: Type) -> str:
    usual = (
        f"(({x} LIKE '____-__-__ __:__:__' OR {x} LIKE '____-__-__T__:__:__')"
        f" AND {x} >= '1' AND NOT contains({x}, '  ')"
        f" AND NOT ends_with({x}, '24:00:00') AND NOT ends_with({x}, 'Z')) OR regexp_full_match({x}, '{_ISO}')"
    )
    plain = f"TRY_CAST({x} AS TIMESTAMP)"
    if target != TIMESTAMP:
        return f"CASE WHEN {usual} THEN {plain} ELSE {_any_timestamp(x, target)} END"
    has_offset = f"regexp_full_match({x}, '{_ISO}(Z|[+-](0\\d|1[0-7]):[0-5]\\d)')"
    dated = f"regexp_replace({x}, '^{_BLANKS}T?(\\d\\d?:)', current_date || ' \\1')"  # A time alone is today's.
    return (
        f"CASE WHEN {usual} THEN {instant(plain)} WHEN {has_offset} THEN TRY_CAST({x} AS TIMESTAMPTZ)"
        f" ELSE {_any_timestamp(dated, target)} END"
    )


def _any_timestamp(x: str, target: Type) -> str:
    def build(p: str) -> str:
        time = ", ".join(_field(p, name) for name in "his")
        local = f"TRY(make_timestamp({_day(p)}, {time}) + to_microseconds(rpad({p}.f, 6, '0')::BIGINT))"
        is_known = f"{p}.z IN ('', 'Z') OR {is_zone(f'{p}.z')}"
        if target == TIMESTAMP:
            zone = f"CASE WHEN {p}.z = 'Z' OR {p}.o <> '' THEN 'UTC' WHEN {p}.z = '' THEN {SESSION} ELSE {p}.z END"
            seconds = f"{_field(p, 'oh')} * 3600 + {_field(p, 'oi')} * 60 + {_field(p, 'os')}"
            shifted = f"{local} - to_seconds(if({p}.o = '-', -1, 1) * ({seconds}))"
            local = binding(zone, lambda name: instant_in(name, shifted))
        return f"CASE WHEN {is_known} THEN {local} END"

    names = ["y", "m", "d", "h", "i", "s", "f", "o", "oh", "oi", "os", "z"]
    return binding(f"regexp_extract({x}, '^{_BLANKS}{_DAY % (_CLOCK % _ZONE)}{_BLANKS}$', {names})", build)
