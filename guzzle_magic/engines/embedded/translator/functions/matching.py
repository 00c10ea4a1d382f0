"""LIKE and regular expressions."""

from __future__ import annotations

import re

from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, formula, function
from guzzle_magic.engines.embedded.translator.functions.strings import LOWER, java_length
from guzzle_magic.engines.embedded.translator.regexes import LAST_BREAK, Regex, java_regex
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, fail, reusing, typed
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BOOLEAN, INT, STRING


@function("like ilike", 2, 3)
def _like(call: SqlCall) -> Value:
    escape, pattern = call.text(2, "\\"), call.values[1].constant
    text, wanted = call.arg(0, STRING), call.arg(1, STRING)
    if call.name == "ilike":
        text, wanted = formula(LOWER, text), formula(LOWER, wanted)
    sound = f"(?s)(?:[^{re.escape(escape)}]|{re.escape(escape)}[%_{re.escape(escape)}])*"
    mistake = f"In a LIKE pattern, {escape} must stand before %, _ or itself."
    if not isinstance(pattern, str):
        problem = fail(mistake)
        wanted = reusing(
            wanted, lambda x: f"CASE WHEN NOT regexp_full_match({x}, {string(sound)}) THEN {problem} ELSE {x} END"
        )
    elif escape not in pattern:
        # Without ESCAPE, DuckDB turns simple patterns into prefix and substring tests.
        return Value(f"({text} LIKE {wanted})", BOOLEAN)
    elif not re.fullmatch(sound, pattern):
        raise SqlError(mistake)
    return Value(f"({text} LIKE {wanted} ESCAPE {string(escape)})", BOOLEAN)


@function("rlike regexp regexp_like", 2)
def _rlike(call: SqlCall) -> Value:
    return Value(f"regexp_matches({call.arg(0, STRING)}, {string(java_regex(call.text(1)).for_testing)})", BOOLEAN)


def _for_one_match(regex: Regex) -> str:
    """The pattern with its whole match as group 1, and its own groups after that."""
    if regex.is_only_for_testing or (regex.ends_anchored and regex.has_alternatives):
        raise regex.unsupported()
    return string(f"({regex.body})" + (rf"{LAST_BREAK}\z" if regex.ends_anchored else ""))


def _for_all_matches(regex: Regex) -> str:
    # Java and RE2 find different empty matches.
    if regex.may_be_empty or regex.ends_anchored:
        raise regex.unsupported()
    return _for_one_match(regex)


def _group(call: SqlCall, regex: Regex) -> int:
    if not 0 <= (group := call.integer(2, 1)) <= regex.groups:
        raise UnsupportedSql(f"group {group} of '{regex.source}', which has no such group (0 is the whole match)")
    return group + 1


@function("regexp_extract", 2, 3)
def _extract(call: SqlCall) -> Value:
    regex = java_regex(call.text(1))
    return Value(f"regexp_extract({call.arg(0, STRING)}, {_for_one_match(regex)}, {_group(call, regex)})", STRING)


@function("regexp_extract_all", 2, 3)
def _extract_all(call: SqlCall) -> Value:
    regex = java_regex(call.text(1))
    found = f"regexp_extract_all({call.arg(0, STRING)}, {_for_all_matches(regex)}, {_group(call, regex)})"
    return Value(each(found, lambda item: f"coalesce({item}, '')"), types.array(STRING))


@function("regexp_count", 2)
def _count(call: SqlCall) -> Value:
    return typed(f"len(regexp_extract_all({call.arg(0, STRING)}, {_for_all_matches(java_regex(call.text(1)))}))", INT)


@function("regexp_substr", 2)
def _substr(call: SqlCall) -> Value:
    pattern = _for_one_match(java_regex(call.text(1)))
    return Value(f"nullif(regexp_extract({call.arg(0, STRING)}, {pattern}, 1), '')", STRING)


@function("regexp_instr", 2)
def _instr(call: SqlCall) -> Value:
    text, regex = call.arg(0, STRING), java_regex(call.text(1))
    before = f"regexp_extract({{0}}, {string('^((?s:.*?))')} || {{1}}, 1)"
    position = (
        f"CASE WHEN regexp_matches({{0}}, {{1}}) THEN {java_length(before)} + 1 WHEN {{0}} IS NOT NULL THEN 0 END"
    )
    pattern = _for_one_match(regex)
    return typed(reusing(text, lambda x: position.format(x, pattern)), INT)


@function("regexp_replace", 3)
def _replace(call: SqlCall) -> Value:
    regex, replacement = java_regex(call.text(1)), call.text(2)
    matches_once = regex.body.startswith("^") and not regex.has_alternatives
    if regex.is_only_for_testing:
        raise regex.unsupported()
    if regex.may_be_empty and not matches_once and (replacement or re.search(r"[*?}]\?|\|", regex.body)):
        raise regex.unsupported()

    def in_re2(match: re.Match[str]) -> str:
        if match[1] and int(match[1]) <= regex.groups and not (match[1] == "0" and regex.ends_anchored):
            return "\\" + match[1]
        if match[2] is None:
            raise call.unsupported()
        return match[2].replace("\\", "\\\\")

    pattern, replacement = regex.body, re.sub(r"(?s)\$(\d)|\\(.)|[$\\]", in_re2, replacement)
    if regex.ends_anchored:  # The line break that stands in for `$` is put back.
        pattern, replacement = rf"{pattern}({LAST_BREAK})\z", rf"{replacement}\{regex.groups + 1}"
    return Value(f"regexp_replace({call.arg(0, STRING)}, {string(pattern)}, {string(replacement)}, 'g')", STRING)


def _pieces(text: str, regex: Regex, limit: int = -1) -> str:
    """The text split at each match, into at most `limit` pieces if that is positive."""
    if "^" in re.sub(r"\[\^|:\^", "", regex.body) or r"\A" in regex.body or limit > 1_000:
        raise regex.unsupported()  # DuckDB would find it again at the start of each piece.
    pieces = f"string_split_regex({text}, {_for_all_matches(regex)})"
    if limit <= 0:
        return pieces
    used = string(f"^(?:(?s:.*?)(?:{regex.body})){{{limit - 1}}}")
    rest = f"regexp_replace({text}, {used}, '')"
    return formula(f"if(len({{0}}) > {limit}, {{0}}[:{limit - 1}] || [{{1}}], {{0}})", pieces, rest)


@function("split", 2, 3)
def _split(call: SqlCall) -> Value:
    text, limit, regex = call.arg(0, STRING), call.integer(2, -1), java_regex(call.text(1))
    if not regex.source and limit <= 0:
        return Value(formula("if({0} = '', [''], string_split({0}, ''))", text), types.array(STRING))
    return Value(_pieces(text, regex, limit), types.array(STRING))


@function("str_to_map", 1, 3)
def _str_to_map(call: SqlCall) -> Value:
    def entry(pair: str) -> str:
        return binding(_pieces(pair, java_regex(call.text(2, ":")), 2), "{{key: {0}[1], value: {0}[2]}}".format)

    pairs = _pieces(call.arg(0, STRING), java_regex(call.text(1, ",")))
    return Value(f"map_from_entries({each(pairs, entry)})", types.mapping(STRING, STRING))
