"""Bytes as text and back, and the bits of integers."""

from __future__ import annotations

from guzzle_magic.engines.embedded.translator.casts import cast, implicit, unify
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.values import Value, fail, or_fail, refuse, signed, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.types import BIGINT, BINARY, BOOLEAN, INT, STRING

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
template("url_encode", "url_encode({0}).replace('%20', '+').replace('%2A', '*').replace('~', '%7E')", [STRING], STRING)


@function("make_valid_utf8", 1)
def _make_valid(call: SqlCall) -> Value:
    return Value(implicit(call.values[0], STRING).sql, STRING)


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
