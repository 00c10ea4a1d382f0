"""Text, regular expressions and digests."""

from __future__ import annotations

import re

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.translation.casts import implicit, unify
from guzzle_magic.sql.translation.functions.registry import MANY, Call, function, template
from guzzle_magic.sql.translation.values import Value, reusing, string, typed
from guzzle_magic.sql.types import BIGINT, BINARY, BOOLEAN, INT, STRING

# RE2 has no look-around, back-references or possessive quantifiers, and reads these differently.
_ONLY_JAVA = re.compile(r"\(\?(?![:]|[ims]+[:)])|\\[1-9GhHRvVXZpPkce]|[*+?}]\+|&&|\[[^\]]*\[")

template("upper ucase", "upper(replace({0}, 'ß', 'SS'))", [STRING], STRING)
template("lower lcase", "lower({0})", [STRING], STRING)
template("contains", "contains({0}, {1})", [STRING, STRING], BOOLEAN)
template("startswith", "starts_with({0}, {1})", [STRING, STRING], BOOLEAN)
template("endswith", "ends_with({0}, {1})", [STRING, STRING], BOOLEAN)
template("instr", "instr({0}, {1})", [STRING, STRING], INT)
template("left", "left({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", [STRING, INT], STRING)
template("right", "right({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", [STRING, INT], STRING)
template("repeat", "repeat({0}, {1})", [STRING, INT], STRING)
template("translate", "translate({0}, {1}, {2})", [STRING, STRING, STRING], STRING)
template("uuid", "uuid()", [], STRING)


@function("length len char_length character_length", 1)
def _length(call: Call) -> Value:
    if call.values[0].type == BINARY:
        return typed(f"octet_length({call.values[0].sql})", INT)
    return typed(f"length({call.arg(0, STRING)})", INT)


@function("trim ltrim rtrim", 1, 2)
def _trim(call: Call) -> Value:
    # Without the second argument DuckDB also removes no-break spaces, which Spark keeps.
    characters = call.arg(0, STRING) if len(call.nodes) == 2 else "' '"
    return Value(f"{call.name}({call.arg(len(call.nodes) - 1, STRING)}, {characters})", STRING)


@function("replace", 2, 3)
def _replace(call: Call) -> Value:
    return Value(f"replace({call.arg(0, STRING)}, {call.arg(1, STRING)}, {call.arg(2, STRING, string(''))})", STRING)


@function("substring substr", 2, 3)
def _substring(call: Call) -> Value:
    if call.values[0].type == BINARY:
        raise call.unsupported()
    position, length = call.arg(1, INT), call.arg(2, BIGINT, str(2**31 - 1))

    def cut(x: str) -> str:
        start = (
            f"CASE WHEN {position} < 0 THEN length({x}) + {position} + 1 WHEN {position} = 0 THEN 1 ELSE {position} END"
        )
        return f"substring({x}, {start}, CASE WHEN {length} < 0 THEN 0 ELSE {length} END)"

    return Value(reusing(call.arg(0, STRING), cut), STRING)


@function("locate", 2)
def _locate(call: Call) -> Value:
    return typed(f"instr({call.arg(1, STRING)}, {call.arg(0, STRING)})", INT)


@function("lpad rpad", 2, 3)
def _pad(call: Call) -> Value:
    if call.values[0].type == BINARY or not call.constant(2, " "):
        raise call.unsupported()
    return Value(f"{call.name}({call.arg(0, STRING)}, {call.arg(1, INT)}, {call.arg(2, STRING, string(' '))})", STRING)


@function("concat", 1, MANY)
def _concat(call: Call) -> Value:
    if all(value.type == BINARY for value in call.values) or call.values[0].type.kind == "array":
        values = unify(call.values)
    else:
        values = [implicit(value, STRING) for value in call.values]
    return Value(f"({' || '.join(value.sql for value in values)})", values[0].type)


@function("concat_ws", 2, MANY)
def _concat_ws(call: Call) -> Value:
    separator = call.arg(0, STRING)
    if any(value.type.kind == "array" for value in call.values):
        lists = (
            implicit(v, types.array(STRING)).sql if v.type.kind == "array" else f"[{implicit(v, STRING).sql}]"
            for v in call.values[1:]
        )
        joined = f"coalesce(array_to_string(flatten([{', '.join(lists)}]), {string(call.constant(0))}), '')"
        return Value(joined, STRING)
    texts = (implicit(value, STRING).sql for value in call.values[1:])
    return Value(f"concat_ws({separator}, {', '.join(texts)})", STRING)


@function("like ilike", 2, 3)
def _like(call: Call) -> Value:
    escape = call.constant(2, "\\")
    pattern = call.values[1].constant
    # Without ESCAPE, DuckDB turns simple patterns into prefix and substring tests.
    suffix = "" if isinstance(pattern, str) and escape not in pattern else f" ESCAPE {string(escape)}"
    return Value(f"({call.arg(0, STRING)} {call.name.upper()} {call.arg(1, STRING)}{suffix})", BOOLEAN)


def _regex(call: Call, index: int) -> str:
    pattern = call.constant(index)
    if _ONLY_JAVA.search(re.sub(r"\\[^A-Za-z0-9]", "_", pattern)):
        raise UnsupportedSql(f"the regular expression '{pattern}'")
    return string(pattern)


@function("rlike regexp regexp_like", 2)
def _rlike(call: Call) -> Value:
    return Value(f"regexp_matches({call.arg(0, STRING)}, {_regex(call, 1)})", BOOLEAN)


@function("regexp_extract", 2, 3)
def _regexp_extract(call: Call) -> Value:
    return Value(f"regexp_extract({call.arg(0, STRING)}, {_regex(call, 1)}, {int(call.constant(2, 1))})", STRING)


@function("regexp_replace", 3)
def _regexp_replace(call: Call) -> Value:
    def in_re2(match: re.Match[str]) -> str:
        return "\\" + match[1] if match[1] else match[2].replace("\\", "\\\\")

    replacement = re.sub(r"\$(\d)|\\(.)", in_re2, call.constant(2))
    return Value(f"regexp_replace({call.arg(0, STRING)}, {_regex(call, 1)}, {string(replacement)}, 'g')", STRING)


@function("split", 2)
def _split(call: Call) -> Value:
    return Value(f"string_split_regex({call.arg(0, STRING)}, {_regex(call, 1)})", types.array(STRING))


@function("split_part", 3)
def _split_part(call: Call) -> Value:
    if not call.constant(1) or not call.constant(2):
        raise call.unsupported()
    parts = f"split_part({call.arg(0, STRING)}, {call.arg(1, STRING)}, {call.arg(2, INT)})"
    return Value(f"CASE WHEN {call.values[0].sql} IS NOT NULL THEN {parts} END", STRING)


@function("md5 sha sha1", 1)
@function("sha2", 2)
def _digest(call: Call) -> Value:
    if call.name == "sha2" and call.constant(1) not in (0, 256):
        raise UnsupportedSql(f"sha2 with {call.constant(1)} bits")
    name = {"md5": "md5", "sha2": "sha256"}.get(call.name, "sha1")
    return Value(f"{name}({call.arg(0, BINARY)})", STRING)
