"""Numbers as text and back, by a format."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.functions.date_patterns import formatted
from guzzle_magic.engines.embedded.translator.functions.encodings import BASE64
from guzzle_magic.engines.embedded.translator.functions.numbers import rounded
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.functions.strings import java_length
from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, or_fail, refuse, reusing, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import as_decimal
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BINARY, MAX_PRECISION, STRING, TIMESTAMP

_FORMAT = re.compile(r"(S|MI|)(\$?)((?:[09]+(?:,[09]+)*)?)(?:\.([09]+))?(S|MI|PR|)")
# What each sign gives for a negative number, and for any other.
_SIGNS = {"": ("", ""), "S": ("-", "+"), "MI": ("-", " "), "PR": (">", "  ")}
# Spark casts these to a decimal first.
_AS_DECIMAL = {types.FLOAT: types.decimal(14, 7), types.DOUBLE: types.decimal(30, 15), STRING: types.decimal(38, 18)}


@dataclass(frozen=True)
class _Format:
    """Such as `S$9,999.00`. A group that starts with 0 has all its digits, and one that starts with 9 may not."""

    sign_before: str
    currency: str
    whole: str
    fraction: str
    sign_after: str

    @classmethod
    def of(cls, text: str) -> _Format:
        match = _FORMAT.fullmatch(text.upper().replace("G", ",").replace("D", "."))
        if not match or (match[1] and match[5]) or not (match[3] or match[4]) or len(text) > MAX_PRECISION:
            raise UnsupportedSql(f"the number format '{text}'")
        return cls(*match.groups(""))

    @property
    def digits(self) -> int:
        return len(self.whole.replace(",", ""))


@function("to_char to_varchar", 2)
def _to_char(call: SqlCall) -> Value:
    value, text = call.values[0], call.text(1)
    if value.type.is_temporal:
        return formatted(call.arg(0, TIMESTAMP), text)
    if value.type == BINARY and (sql := {"hex": "hex({0})", "base64": BASE64, "utf-8": "decode({0})"}.get(text)):
        return Value(formula(sql, value.sql), STRING)
    form, value = _Format.of(text), cast(value, _AS_DECIMAL.get(value.type, value.type))
    if not (value.type.is_integer or value.type.is_decimal):
        raise call.unsupported()
    return Value(reusing(value.sql, lambda x: _written(Value(x, value.type), form)), STRING)


def _written(value: Value, form: _Format) -> str:
    plain = cast(Value(f"abs({typed(value.sql, as_decimal(value.type)).sql})", as_decimal(value.type)), STRING).sql

    def sign(negative: str, other: str) -> str:
        return f"if({value.sql} < 0, '{negative}', '{other}')"

    def text(whole: str, fraction: str) -> str:
        overflows = f"length({whole}) > {form.digits} OR length({fraction}) > {len(form.fraction)}"
        whole = f"if({overflows}, '{'#' * form.digits}', lpad({whole}, {form.digits}, ' '))"
        before = sign(*(("<", "") if form.sign_after == "PR" else _SIGNS[form.sign_before]))
        sql = f"{before} || '{form.currency}' || {_grouped(whole, form.whole)}"
        sql = rf"regexp_replace({sql}, '^([-+<])( +)', '\2\1')"  # A sign stands next to the digits.
        if form.fraction:
            digits = f"if({overflows}, '{'#' * len(form.fraction)}', rpad({fraction}, {len(form.fraction)}, '0'))"
            sql = f"regexp_replace({sql}, ' $', '0') || '.' || {digits}"
        sql = f"{sql} || {sign(*_SIGNS[form.sign_after])}"
        return rf"regexp_replace({sql}, '( +)([-+>])$', '\2\1')" if form.sign_after else f"({sql})"

    return binding([f"ltrim(split_part({plain}, '.', 1), '0')", f"rtrim(split_part({plain}, '.', 2), '0')"], text)


def _grouped(padded: str, groups: str) -> str:
    """The digits in the format's groups, with a comma only after a digit."""
    pieces, start = [], 1
    for group in groups.split(","):
        piece = f"substring({padded}, {start}, {len(group)})"
        pieces.append(f"replace({piece}, ' ', '0')" if group.startswith("0") else piece)
        start += len(group)
    joined = " || ',' || ".join(pieces)
    return rf"regexp_replace({joined}, '(\D),', '\1 ', 'g')"


@function("to_number try_to_number", 2)
def _to_number(call: SqlCall) -> Value:
    form = _Format.of(call.text(1))
    result = types.decimal(form.digits + len(form.fraction), len(form.fraction))
    *leading, last = map(len, form.whole.split(","))
    if ("0" in form.whole) == ("9" in form.whole):
        raise call.unsupported()
    whole = ",".join(rf"\d{{{len(group)}}}" for group in form.whole.split(","))
    if "9" in form.whole:
        sizes = [*leading, last]
        shorter = (
            ",".join([rf"\d{{1,{size}}}", *(rf"\d{{{s}}}" for s in sizes[n + 1 :])]) for n, size in enumerate(sizes)
        )
        whole = f"(?:{'|'.join(shorter)})"
    fraction = rf"(?:\.\d{{1,{len(form.fraction)}}})?" if form.fraction else ""
    digits, signs = f"{re.escape(form.currency)}{whole}{fraction}", {"S": "[+-]?", "MI": "-?"}
    shape = signs.get(form.sign_before, "") + digits + signs.get(form.sign_after, "")
    shape += f"|<{digits}>" if form.sign_after == "PR" else ""

    def number(x: str) -> str:
        plain = f"if(regexp_matches({x}, '[-<]'), '-', '') || regexp_replace({x}, '[^\\d.]', '', 'g')"
        # Spark also allows blanks and missing digits in some places.
        is_doubtful = rf"regexp_full_match({x}, '[-+<>$\d\s,.]*') AND regexp_matches({x}, '\s|^\D*([.,]|$)|[.,](\D|$)')"
        sql = (
            f"CASE WHEN regexp_full_match({x}, {string(shape)}) THEN {typed(plain, result).sql}"
            f" WHEN {is_doubtful} THEN {refuse('to_number of text with blanks or missing digits')} END"
        )
        problem = fail(f"'{{}}' does not fit the format '{call.text(1)}'.", quoting=x)
        return sql if call.name.startswith("try_") else or_fail(sql, x, problem)

    return Value(reusing(call.arg(0, STRING), number), result)


@function("format_number", 2)
def _format_number(call: SqlCall) -> Value:
    if call.values[1].type != STRING:
        return _with_places(call, call.integer(1))
    pattern = re.fullmatch(r"(#+,##[#0]|#+0?|0)(?:\.(?=.)(0*)(#*))?", call.text(1))
    if not pattern:
        raise UnsupportedSql(f"the number format '{call.text(1)}'")
    whole, zeros, optional = pattern.groups("")
    sql = _with_places(call, len(zeros + optional)).sql
    if optional:
        sql = f"rtrim(regexp_replace({sql}, '0{{0,{len(optional)}}}$', ''), '.')"
    if zeros and "0" not in whole:
        sql = rf"regexp_replace({sql}, '^(-?)0', '\1')"
    return Value(sql if "," in whole else f"replace({sql}, ',', '')", STRING)


def _with_places(call: SqlCall, places: int) -> Value:
    value = call.values[0]
    if not value.type.is_numeric or not 0 <= places <= 15:
        raise call.unsupported()
    if value.type.is_floating:
        problem = refuse("format_number of more than 15 digits")
        sql = f"CASE WHEN abs({{0}}) >= 1e{15 - places} THEN {problem} ELSE format('{{{{:,.{places}f}}}}', {{0}}) END"
        return Value(formula(sql, cast(value, types.DOUBLE).sql), STRING)

    def grouped(x: str) -> str:
        near = cast(rounded(Value(x, value.type), places, to_even=True), STRING).sql
        whole = f"format('{{:,}}', abs(CAST(split_part({near}, '.', 1) AS HUGEINT)))"
        fraction = f" || '.' || rpad(split_part({near}, '.', 2), {places}, '0')" if places else ""
        return f"(if({x} < 0, '-', '') || {whole}{fraction})"

    return Value(reusing(value.sql, grouped), STRING)


@function("format_string printf", 1, MANY)
def _format_string(call: SqlCall) -> Value:
    arguments, pieces = iter(call.values[1:]), []
    for match in re.finditer(r"%(-|0?)([1-9]\d*)?([sd])|%\.(\d)f|%.?|[^%]+", call.text(0)):
        flag, width, kind, places = match.groups("")
        if match[0] == "%%" or match[0][0] != "%":
            pieces.append(string(match[0].replace("%%", "%")))
            continue
        value = next(arguments, None)
        if places and value and value.type == types.DOUBLE:
            pieces.append(reusing(value.sql, partial(_fixed_point, places=int(places))))
            continue
        is_text = value and kind == "s" and flag != "0" and value.type.kind in ("string", "boolean")
        if value is None or not kind or not (is_text or (value.type.is_integer and (kind == "d" or flag != "0"))):
            raise UnsupportedSql(f"{match[0]} in {call.name} of these values")
        text = f"coalesce(CAST({value.sql} AS VARCHAR), 'null')"
        if width:
            size = java_length("{0}")
            filler = f"repeat(if({{0}} = 'null', ' ', '{'0' if flag == '0' else ' '}'), {width} - {size})"
            padded = {"-": f"{{0}} || {filler}", "": f"{filler} || {{0}}"}.get(flag)
            text = formula(padded or f"if({{0}}[1] = '-', '-', '') || {filler} || ltrim({{0}}, '-')", text)
        pieces.append(text)
    return Value(f"({' || '.join(pieces or [string('')])})", STRING)


def _fixed_point(x: str, places: int) -> str:
    """Java rounds the shortest spelling, and cuts the word null to as many letters as there are places."""
    digits = cast(cast(Value(f"abs({x})", types.DOUBLE), types.decimal(MAX_PRECISION, places)), STRING).sql
    word, problem = cast(Value(x, types.DOUBLE), STRING).sql, refuse("%f of so large a number")
    return (
        f"CASE WHEN {x} IS NULL THEN '{'null'[:places]}' WHEN NOT isfinite({x}) THEN {word}"
        f" WHEN abs({x}) >= 1e21 THEN {problem} ELSE if(signbit({x}), '-', '') || {digits} END"
    )
