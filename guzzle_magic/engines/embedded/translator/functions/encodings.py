"""Bytes as text and back, and the bits of integers."""

from __future__ import annotations

from string import ascii_uppercase, digits

from guzzle_magic.engines.embedded.translator.casts import cast, unify
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.values import (
    Value,
    binding,
    each,
    fail,
    or_fail,
    refuse,
    reusing,
    signed,
    typed,
)
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.types import BIGINT, BINARY, BOOLEAN, INT, SMALLINT, STRING, TINYINT

_IS_UTF8 = "(encode(decode({0}, 'replace')) = {0})"
_FROM_HEX = "CASE WHEN regexp_full_match({0}, '[[:xdigit:]]*') THEN unhex({0}) END"
# Spark breaks the lines as MIME does.
BASE64 = r"rtrim(regexp_replace(base64({0}), '.{{76}}', '\0' || e'\r\n', 'g'), e'\r\n')"
_FROM_BASE64 = (
    r"CASE WHEN regexp_full_match({0}, '(?:[A-Za-z0-9+/]{{4}})*(?:[A-Za-z0-9+/]{{2}}(?:==)?|[A-Za-z0-9+/]{{3}}=?)?')"
    " THEN from_base64(rpad({0}, CAST((length({0}) + 3) // 4 * 4 AS INT), '='))"
    f" WHEN {{0}} IS NOT NULL THEN {refuse('text that is not plain Base64')} END"
)

template("base64", BASE64, [BINARY], STRING)
template("unhex", _FROM_HEX, [STRING], BINARY)
template("bin", "bin({0})", [BIGINT], STRING)
template("is_valid_utf8", _IS_UTF8, [BINARY], BOOLEAN)
template("try_validate_utf8", f"CASE WHEN {_IS_UTF8} THEN decode({{0}}) END", [BINARY], STRING)
template("validate_utf8", "decode({0})", [BINARY], STRING)


def repaired_text(digits: str, *, joins_surrogates: bool = True) -> str:
    """Bytes in hexadecimal as text, with U+FFFD for each broken character. Java takes a surrogate for one."""
    more = "[89AB]."
    of_three = f"E0[AB].|E[1-9A-CEF]{more}|ED[89]."
    of_four = f"F0[9AB].|F[1-3]{more}|F48."
    whole = f"[0-7].|(?:C[2-9A-F]|D.|{of_three}|(?:{of_four}){more}){more}"
    broken = f"{of_three}|(?:{of_four})(?:{more})?" + (f"|ED[AB].(?:{more})?" if joins_surrogates else "")
    pieces = f"regexp_extract_all({digits}, '{whole}|{broken}|..')"
    letters = each(pieces, lambda piece: f"if(regexp_full_match({piece}, '{whole}'), {piece}, 'EFBFBD')")
    return f"decode(unhex(array_to_string({letters}, '')))"


@function("make_valid_utf8", 1)
def _make_valid(call: SqlCall) -> Value:
    if call.values[0].type == BINARY:
        return Value(repaired_text(f"hex({call.values[0].sql})", joins_surrogates=False), STRING)
    return Value(call.arg(0, STRING), STRING)


@function("conv", 3)
def _conv(call: SqlCall) -> Value:
    """Works in 64 bits without a sign, unless the new base is negative."""
    source, target = call.integer(1), call.integer(2)
    if not (2 <= source <= 36 and 2 <= abs(target) <= 36):
        return typed("NULL", STRING)
    alphabet, base = (digits + ascii_uppercase)[:source], abs(target)

    def converted(text: str, size: str) -> str:
        is_negative, is_high = f"starts_with({text}, '-')", f"{size} >= {2**63}"
        if target > 0:
            sign, number = "''", f"if({is_negative}, if({is_high}, {2**64 - 1}, ({2**64} - {size}) % {2**64}), {size})"
        else:
            sign, number = f"if({is_negative} OR {is_high}, '-', '')", f"if({is_high}, {2**64} - {size}, {size})"
        # to_base takes only 63 bits, so the last digit is written apart.
        most, last = (f"to_base(CAST({number} {operator} {base} AS BIGINT), {base})" for operator in ("//", "%"))
        problem = fail("'{}' is too large for conv.", quoting=text)
        return f"CASE WHEN {size} >= {2**64} THEN {problem} ELSE {sign} || ltrim({most}, '0') || {last} END"

    def read(text: str) -> str:
        leading = f"upper(regexp_extract({text}, '^-?([{alphabet}{alphabet.lower()}]*)', 1))"
        step = f"lambda total, digit: least(total * {source} + instr('{alphabet}', digit) - 1, {2**64})"
        return binding([text, f"list_reduce(string_split({leading}, ''), {step}, 0::HUGEINT)"], converted)

    return Value(reusing(f"nullif(trim({call.arg(0, STRING)}, ' '), '')", read), STRING)


@function("hex", 1)
def _hex(call: SqlCall) -> Value:
    value = call.values[0]
    return Value(f"hex({value.sql if value.type in (STRING, BINARY) else call.arg(0, BIGINT)})", STRING)


@function("unbase64", 1)
def _unbase64(call: SqlCall) -> Value:
    return Value(formula(_FROM_BASE64, rf"regexp_replace({call.arg(0, STRING)}, '\s', '', 'g')"), BINARY)


@function("encode", 2)
def _encode(call: SqlCall) -> Value:
    call.require_utf8(1)
    return Value(f"encode({call.arg(0, STRING)})", BINARY)


@function("to_binary try_to_binary", 1, 2)
def _to_binary(call: SqlCall) -> Value:
    form, text = call.text(1, "hex").lower(), call.arg(0, STRING)
    if form in ("utf-8", "utf8"):
        return Value(f"encode({text})", BINARY)
    if form != "hex":
        raise UnsupportedSql(f"{call.name} from {form}")
    strictly = or_fail(_FROM_HEX, "{0}", fail("'{}' is not hexadecimal.", quoting="{0}"))
    return Value(formula(strictly if call.name == "to_binary" else _FROM_HEX, text), BINARY)


@function("& | ^", 2)
@function("~", 1)
def _bitwise(call: SqlCall) -> Value:
    values = unify(call.values)
    if not values[0].type.is_integer:
        raise call.unsupported()
    sql = {"&": "({0} & {1})", "|": "({0} | {1})", "^": "xor({0}, {1})", "~": "(~ {0})"}[call.name]
    return Value(sql.format(*(value.sql for value in values)), values[0].type)


@function("shiftleft shiftright shiftrightunsigned", 2)
def _shift(call: SqlCall) -> Value:
    if not call.values[0].type.is_integer:
        raise call.unsupported()
    type_, bits = (BIGINT, 64) if call.values[0].type == BIGINT else (INT, 32)
    x, by = cast(call.values[0], type_).sql, f"({call.arg(1, INT)} & {bits - 1})"
    if call.name == "shiftright":
        return typed(f"{x} >> {by}", type_)
    unsigned = f"(CAST({x} AS HUGEINT) & {2**bits - 1})"
    return typed(
        signed(f"({unsigned} {'*' if call.name == 'shiftleft' else '//'} (1::HUGEINT << {by})) & {2**bits - 1}", bits),
        type_,
    )


@function("bit_count", 1)
def _bit_count(call: SqlCall) -> Value:
    if not call.values[0].type.is_integer:
        raise call.unsupported()
    return typed(f"bit_count({call.arg(0, BIGINT)})", INT)


@function("bit_get getbit", 2)
def _bit_get(call: SqlCall) -> Value:
    if not (bits := {TINYINT: 8, SMALLINT: 16, INT: 32, BIGINT: 64}.get(call.values[0].type)):
        raise call.unsupported()
    problem = fail(f"A {call.values[0].type} has no bit {{}}.", quoting="{1}")
    is_outside = f"{{0}} IS NOT NULL AND {{1}} NOT BETWEEN 0 AND {bits - 1}"
    sql = f"CASE WHEN {is_outside} THEN {problem} ELSE ({{0}} >> {{1}}) & 1 END"
    return typed(formula(sql, call.arg(0, BIGINT), call.arg(1, INT)), TINYINT)
