"""Writing and reading one line of CSV."""

from __future__ import annotations

import re
from functools import partial

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.from_text import ascii_digits
from guzzle_magic.engines.embedded.translator.functions.formats import (
    TIME_OPTIONS,
    Options,
    read_time,
    reading_options,
    schema_argument,
    written,
)
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, refuse, reusing, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.duckdb_quoting import identifier, string
from guzzle_magic.sql.types import BINARY, BOOLEAN, STRING, Type, is_interval

_DIALECT_OPTIONS = ("sep", "delimiter", "escape", "nullvalue")
_QUOTED = r'"\r\n'
_BLANK = r"[\x00-\x20]"


def _dialect(options: Options) -> tuple[str, str]:
    """The separator and the escape."""
    separator, escape = options.get("sep", options.get("delimiter", ",")), options.get("escape", "\\")
    if not re.fullmatch(r"[,;|:~^\t\x01]", separator) or escape not in ('"', "\\"):
        raise UnsupportedSql(f"CSV with the separator '{separator}' and the escape '{escape}'")
    return separator, escape


@function("to_csv", 1, 2)
def _to_csv(call: SqlCall) -> Value:
    row, options = call.nested(0, "struct"), call.options(1, "sep", "delimiter", "escape", *TIME_OPTIONS.values())
    separator, escape = _dialect(options)
    if any(c.type.is_nested or c.type == BINARY or is_interval(c.type) for c in row.type.children):
        raise call.unsupported()

    def quoted(text: str, is_first: bool) -> str:
        """Blanks at the end are dropped, but they still count when Spark decides on quotes."""
        start = f"regexp_replace({text}, '^{_BLANK}+', '')"
        is_special = f"regexp_matches({start}, {string(f'^$|[{_QUOTED}{re.escape(separator)}]')})"
        is_comment = f" OR starts_with({text}, '#')" if is_first else ""
        marks, replacement = string(f'["{re.escape(escape)}]'), string(re.escape(escape) + r"\0")
        trimmed = f"regexp_replace({start}, '{_BLANK}+$', '')"
        escaped = f"regexp_replace({trimmed}, {marks}, {replacement}, 'g')"
        return f"""if({is_special}{is_comment}, '"' || {escaped} || '"', {trimmed})"""

    def line(x: str) -> str:
        texts = (written(member(Value(x, row.type), column.name), options) for column in row.type.children)
        cells = (binding(text, partial(quoted, is_first=n == 0)) for n, text in enumerate(texts))
        joined = f" || {string(separator)} || ".join(f"coalesce({cell}, '')" for cell in cells)
        return f"CASE WHEN {x} IS NOT NULL THEN nullif({joined}, '') END"

    return Value(reusing(row.sql, line), STRING)


@function("from_csv", 2, 3)
def _from_csv(call: SqlCall) -> Value:
    type_, options = schema_argument(call), reading_options(call, *_DIALECT_OPTIONS)
    if type_.kind != "struct":
        raise call.unsupported()

    def row(cells: str) -> str:
        fields = (
            f"{identifier(column.name)} := {_read(f'{cells}[{n}]', column.type, options)}"
            for n, column in enumerate(type_.children, 1)
        )
        return f"CASE WHEN {cells} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"

    return typed(binding(_cells(call.arg(0, STRING), options), row), type_)


def _cells(line: str, options: Options) -> str:
    separator, escape = _dialect(options)
    mark = re.escape(separator)
    blank = "".join(rf"\x{code:02x}" for code in range(0x21) if chr(code) != separator)
    enclosed = (r'"(?:[^"\\]|\\.)*"+' if escape == "\\" else '"(?:[^"]|"")*"') + f"[{blank}]*"
    # Where text follows a closing quote, Spark keeps the quotes and reads on to the separator.
    overrun = r'"[^"\\]*"' + ("+" if escape == "\\" else "") + rf'[^"\\\x00-\x20{mark}][^{mark}]*'
    unclosed = rf'"[^"\\]*{mark}$'  # With the separator that is added to the line below.
    cell = string(f"(?s)({enclosed}|{overrun}|{unclosed}|[^{mark}]*)(?:{mark}|$)")
    escaped = r'\\(["\\])' if escape == "\\" else '"(")'

    def content(text: str) -> str:
        inside = f"""regexp_replace(regexp_extract({text}, '(?s)^"(.*)"', 1), '{escaped}', '\\1', 'g')"""
        sql = (
            f"""CASE WHEN NOT starts_with({text}, '"') THEN nullif({text}, '')"""
            f" WHEN regexp_full_match({text}, {string(f'(?s){enclosed}')}) THEN {inside}"
            f" WHEN regexp_full_match({text}, {string(overrun)}) THEN {text}"
            f""" WHEN {text} = '"{separator}' THEN '"'"""
            f" WHEN regexp_full_match({text}, {string(unclosed)}) THEN {text}[2:-2]"
            f" ELSE {refuse('CSV with stray quotes')} END"
        )
        return f"nullif({sql}, {string(options.get('nullvalue', ''))})"

    return each(f"regexp_extract_all({line} || {string(separator)}, {cell}, 1)", content)


def _read(text: str, type_: Type, options: Options) -> str:
    """Java's own parsers read the numbers, and accept other spellings than a cast does."""
    if type_ == STRING:
        return text
    if type_.is_temporal:
        return read_time(text, type_, options)
    if type_ == BOOLEAN:
        return f"CASE lower({text}) WHEN 'true' THEN true WHEN 'false' THEN false END"
    if not type_.is_numeric:
        raise UnsupportedSql(f"from_csv to {type_}")
    is_number, digits = rf"NOT regexp_matches({text}, '[\x00-\x20\x7f]')", ascii_digits(text)
    if type_.is_floating:
        is_number, digits = rf"{text} IN ('Inf', '-Inf') OR regexp_matches({text}, '\d|NaN|Infinity')", text
    elif type_.is_decimal:  # Zero fits whatever its exponent.
        digits = rf"regexp_replace(replace({text}, ',', ''), '^([+-]?[0.]+)[eE]\+?\d+$', '\1')"
    number = binding(digits, lambda x: cast(Value(x, STRING), type_, or_null=True).sql)
    return f"CASE WHEN {is_number} THEN {number} END"
