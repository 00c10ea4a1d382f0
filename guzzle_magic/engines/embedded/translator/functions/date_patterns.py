"""Dates and timestamps as text, by Java's patterns."""

from __future__ import annotations

from itertools import groupby

from guzzle_magic.engines.embedded.translator.casts import cast, has_usual_year
from guzzle_magic.engines.embedded.translator.functions.date_parsing import parsed
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, refuse, reusing
from guzzle_magic.engines.embedded.translator.zones import IS_UTC, SESSION, clock
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.date_patterns import PatternField, PatternText, split_pattern, strftime_format
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BIGINT, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ

_DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"
# The numbers that strftime lacks. Each is padded to as many digits as it has letters.
_NUMBERS = {
    "y": "year({0})",
    "Q": "quarter({0})",
    "q": "quarter({0})",
    "D": "dayofyear({0})",
    "k": "(hour({0}) + 23) % 24 + 1",
    "K": "hour({0}) % 12",
}
_WORDS = {
    **dict.fromkeys(("QQQ", "qqq"), "'Q' || quarter({0})"),
    **dict.fromkeys(("QQQQ", "qqqq"), "['1st', '2nd', '3rd', '4th'][quarter({0})] || ' quarter'"),
    **dict.fromkeys(("G", "GG", "GGG"), "if({0} IS NULL, NULL, 'AD')"),
    **dict.fromkeys("[]", "strftime({0}, '%Y')[:0]"),
    "VV": f"if({{0}} IS NULL, NULL, {SESSION})",
}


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
    if letters[0] == "z":
        if not IS_UTC.get():
            raise UnsupportedSql("writing the name of a time zone other than UTC")
        return f"if({moment} IS NULL, NULL, 'UTC')"
    if letters in _WORDS:
        return _WORDS[letters].format(clock(moment))
    if letters[0] in _NUMBERS:
        return f"printf('%0{len(letters)}d', {_NUMBERS[letters[0]].format(clock(moment))})"
    if letters[0] == "S":
        return f"strftime({clock(moment)}, '%f000')[:{len(letters)}]"
    offset = f"rpad(strftime({moment}, '%z'), 6, ':00')"
    offset = offset if letters in ("XXX", "xxx") else f"replace({offset}, ':', '')"
    if letters in ("X", "x"):
        offset = f"regexp_replace({offset}, '(...)00', '\\1')"
    return f"regexp_replace({offset}, '^.00(:?00)?$', 'Z')" if letters[0] == "X" else offset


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
    return parsed(call.arg(0, STRING), call.text(1), target, or_null=or_null)


@function("unix_timestamp", 0, 2)
@function("to_unix_timestamp", 1, 2)
def _unix_timestamp(call: SqlCall) -> Value:
    moment = call.values[0] if call.nodes else Value("now()", TIMESTAMP)
    if not moment.type.is_temporal:
        moment = parsed(call.arg(0, STRING), call.text(1, _DEFAULT_PATTERN), TIMESTAMP, or_null=False)
    return Value(f"({_epoch_micros(moment)} // 1000000)", BIGINT)


def _epoch_micros(moment: Value) -> str:
    """The functions that take a pattern read and give a timestamp_ntz as a time in UTC, whatever the session's zone."""
    return f"epoch_us({moment.sql if moment.type == TIMESTAMP_NTZ else cast(moment, TIMESTAMP).sql})"
