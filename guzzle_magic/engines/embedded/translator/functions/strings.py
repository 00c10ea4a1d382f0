"""Text. Several of these functions also take bytes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from guzzle_magic.engines.embedded.translator.casts import implicit, unify
from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, formula, function, template
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, fail, refuse, reusing, typed
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import BIGINT, BINARY, BOOLEAN, INT, STRING, VOID

LOWER = (
    "CASE WHEN strlen({0}) = length({0}) THEN lower({0})"
    r" ELSE lower(regexp_replace(replace({0}, 'İ', 'i̇'),"
    r" '([\p{{Lu}}\p{{Ll}}]\pM*)Σ([.'':]*(?:[^\pL.'':]|$))', '\1ς\2', 'g')) END"
)
# DuckDB's reverse and its kin keep an accent with its letter, where Spark counts code points.
_REVERSED = "array_to_string(list_reverse(string_split({0}, '')), '')"
_OVERLAPS = (
    "list_bool_or(list_transform(range(1, length({1})),"
    " lambda n: starts_with({1}, {1}[n + 1:]) AND contains({0}, {1}[:n] || {1})))"
)

template("lower lcase", LOWER, [STRING], STRING)
template("instr", "instr({0}, {1})", [STRING, STRING], INT)
template("right", "right({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", [STRING, INT], STRING)
template("repeat", "repeat({0}, {1})", [STRING, INT], STRING)
template("space", "repeat(' ', {0})", [INT], STRING)
template("replace", "replace({0}, {1}, {2})", [STRING] * 3, STRING, ["''"])
template("translate", "translate({0}, {1}, {2})", [STRING] * 3, STRING)
template("btrim", "trim({0}, {1})", [STRING, STRING], STRING, ["' '"])
template("ascii", "ascii({0})", [STRING], INT)
template("chr char", "CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} % 256 AS INT)) END", [BIGINT], STRING)
template("quote", "'''' || replace({0}, '''', '\\''') || ''''", [STRING], STRING)
template("uuid", "uuid()", [], STRING)
template(
    "locate position",
    "CASE WHEN {2} IS NULL THEN 0 WHEN {0} || {1} IS NULL THEN NULL WHEN {2} < 1 THEN 0 WHEN {0} = '' THEN 1"
    " ELSE coalesce(nullif(instr(substring({1}, {2}), {0}), 0) + {2} - 1, 0) END",
    [STRING, STRING, INT],
    INT,
    ["1"],
)
template(
    "find_in_set",
    "CASE WHEN {0} || {1} IS NOT NULL THEN coalesce(list_position(string_split({1}, ','), {0}), 0) END",
    [STRING, STRING],
    INT,
)
template(
    "split_part",
    "CASE WHEN {0} || {1} || {2} IS NULL THEN NULL WHEN {2} = 0 THEN error('split_part counts from 1 or -1, not 0.')"
    " WHEN {1} = '' THEN if(abs({2}) = 1, {0}, '') ELSE split_part({0}, {1}, {2}) END",
    [STRING, STRING, INT],
    STRING,
)
template(
    "luhn_check",
    "CASE WHEN NOT regexp_full_match({0}, '\\d+') THEN false"
    " ELSE list_sum(list_transform(string_split(reverse({0}), ''),"
    " lambda d, n: CAST(if(n % 2 = 0, translate(d, '0123456789', '0246813579'), d) AS INT))) % 10 = 0 END",
    [STRING],
    BOOLEAN,
)


@cache
def _upper() -> str:
    """DuckDB maps one letter to one, where Java makes SS of ß and FI of the ligature."""
    blocks = (range(0xDF, 0x588), range(0x1E96, 0x1FFD), range(0xFB00, 0xFB18))
    growing = [letter for block in blocks for letter in map(chr, block) if len(letter.upper()) > 1]
    pairs = " ".join(letter + letter.upper() for letter in growing)
    replaced = f"list_reduce(string_split('{pairs}', ' '), lambda t, p: replace(t, p[1], p[2:]), {{0}})"
    return f"upper(CASE WHEN regexp_matches({{0}}, '[ßŉǰΐΰևẖ-ẚὐ-ῼﬀ-ﬗ]') THEN {replaced} ELSE {{0}} END)"


@function("upper ucase", 1)
def _upper_case(call: SqlCall) -> Value:
    return Value(formula(_upper(), call.arg(0, STRING)), STRING)


@function("initcap", 1)
def _initcap(call: SqlCall) -> Value:
    words = f"string_split({formula(LOWER, call.arg(0, STRING))}, ' ')"
    first = "if({0}[1] = 'ß', 'Ss', upper({0}[1]))"
    titled = (
        f"CASE WHEN regexp_matches({{0}}, '^[ŉǰΐΰևẖ-ẚὐ-ῼﬀ-ﬗǄ-ǌǱ-ǳ\u10d0-\u10ff]')"
        f" THEN {{1}} ELSE {first} || {{0}}[2:] END"
    )
    problem = refuse("initcap of a word that starts with a ligature")
    return Value(f"array_to_string({each(words, lambda word: titled.format(word, problem))}, ' ')", STRING)


@function("length len char_length character_length octet_length bit_length", 1)
def _length(call: SqlCall) -> Value:
    if call.values[0].type == BINARY:
        size = f"octet_length({call.values[0].sql})"
    else:
        size = f"{'strlen' if call.name in ('octet_length', 'bit_length') else 'length'}({call.arg(0, STRING)})"
    return typed(f"{size} * 8" if call.name == "bit_length" else size, INT)


@function("trim ltrim rtrim", 1, 2)
def _trim(call: SqlCall) -> Value:
    # Without the second argument DuckDB also removes no-break spaces, which Spark keeps.
    characters = call.arg(0, STRING) if len(call.nodes) == 2 else "' '"
    return Value(f"{call.name}({call.arg(len(call.nodes) - 1, STRING)}, {characters})", STRING)


@function("reverse", 1)
def _reverse(call: SqlCall) -> Value:
    value = call.values[0]
    if value.type.kind == "array":
        return Value(f"list_reverse({value.sql})", value.type)
    (text,), result = _of_text_or_bytes(call, 0)
    return result(_REVERSED.format(text))


def _spelled_out(sql: str) -> str:
    """Bytes as text of one character each, so that the functions for text serve them too."""
    letters = each(f"regexp_extract_all(hex({sql}), '..')", lambda byte: f"chr(CAST('0x1' || {byte} AS INT))")
    return f"array_to_string({letters}, '')"


def _as_bytes(sql: str) -> str:
    digits = each(f"regexp_extract_all({sql}, '.')", lambda letter: f"hex(unicode({letter}))[2:]")
    return f"unhex(array_to_string({digits}, ''))"


def _of_text_or_bytes(call: SqlCall, *indexes: int) -> tuple[list[str], Callable[[str], Value]]:
    """Those arguments as text, and what gives the result its type."""
    given = [n for n in indexes if n < len(call.nodes)]
    if all(call.values[n].type == BINARY for n in given):
        return [_spelled_out(call.values[n].sql) for n in given], lambda sql: Value(_as_bytes(sql), BINARY)
    if any(call.values[n].type == BINARY for n in given):
        raise call.unsupported()
    return [call.arg(n, STRING) for n in given], lambda sql: Value(sql, STRING)


@function("contains startswith endswith", 2)
def _contains(call: SqlCall) -> Value:
    texts, _ = _of_text_or_bytes(call, 0, 1)
    return Value(f"{call.name.replace('swith', 's_with')}({', '.join(texts)})", BOOLEAN)


def _cut(text: str, position: str, length: str) -> str:
    start = "CASE WHEN {1} < 0 THEN length({0}) + {1} WHEN {1} > 0 THEN {1} - 1 ELSE {1} END"
    cut = f"substring({{0}}, greatest({start}, 0) + 1, greatest(least({start}, 0) + {{2}}, 0))"
    return formula(f"CASE WHEN {{1}} + {{2}} IS NOT NULL THEN {cut} END", text, f"CAST({position} AS BIGINT)", length)


@function("substring substr", 2, 3)
def _substring(call: SqlCall) -> Value:
    (text,), result = _of_text_or_bytes(call, 0)
    numbers = [value.constant for value in call.values[1:]]
    if all(type(number) is int and 0 < number < 2**31 for number in numbers):
        return result(f"substring({text}, {', '.join(map(str, numbers))})")
    position = call.arg(1, INT)
    if call.values[0].type == BINARY:  # Spark's own arithmetic overflows there.
        position = formula(f"CASE WHEN {{0}} < {-(2**30)} THEN {refuse('so low a position')} ELSE {{0}} END", position)
    return result(_cut(text, position, call.arg(2, INT, str(2**31 - 1))))


@function("left", 2)
def _left(call: SqlCall) -> Value:
    (text,), result = _of_text_or_bytes(call, 0)
    return result(formula("left({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", text, call.arg(1, INT)))


@function("overlay", 3, 4)
def _overlay(call: SqlCall) -> Value:
    texts, result = _of_text_or_bytes(call, 0, 1)

    def laid_over(text: str, patch: str, position: str, length: str) -> str:
        after = f"{position} + CASE WHEN {length} < 0 THEN length({patch}) ELSE {length} END"
        return f"({_cut(text, '1', f'({position} - 1)')} || {patch} || {_cut(text, after, str(2**31 - 1))})"

    return result(binding([*texts, call.arg(2, INT), call.arg(3, INT, "-1")], laid_over))


@function("lpad rpad", 2, 3)
def _pad(call: SqlCall) -> Value:
    (text, *filler), result = _of_text_or_bytes(call, 0, 2)
    default, length = "' '", call.arg(1, INT)
    if call.values[0].type == BINARY:
        default = "chr(256)"
        length = formula(f"CASE WHEN {{0}} < 0 THEN {refuse('a negative length')} ELSE {{0}} END", length)
    padded = (
        f"CASE WHEN {{2}} = '' THEN left({{0}}, greatest({{1}}, 0) + {{1}} * 0)"
        f" ELSE {call.name}({{0}}, {{1}}, {{2}}) END"
    )
    return result(formula(padded, text, length, filler[0] if filler else default))


@function("concat", 0, MANY)
def _concat(call: SqlCall) -> Value:
    if not call.values:
        return Value("''", STRING)
    if call.values[0].type.kind == "array" or all(value.type == BINARY for value in call.values):
        values = unify(call.values)
    else:
        values = [implicit(value, STRING) for value in call.values]
    return Value(f"({' || '.join(value.sql for value in values)})", values[0].type)


def java_length(text: str) -> str:
    """Java counts a character outside the basic plane as two."""
    return f"length(regexp_replace({text}, '[^\\x00-\uffff]', '..', 'g'))"


def join_texts(texts: str, separator: str) -> str:
    """Leaves out NULLs. DuckDB's own function wants a constant separator."""
    rest = "list_reduce(list_filter({0}, lambda t: t IS NOT NULL), lambda s, t: s || {1} || t, '')"
    return formula(f"substring({rest}, length({{1}}) + 1)", texts, separator)


@function("concat_ws", 1, MANY)
def _concat_ws(call: SqlCall) -> Value:
    separator, parts = call.arg(0, STRING), call.values[1:]
    if parts and all(part.type.kind != "array" for part in parts):
        return Value(f"concat_ws({separator}, {', '.join(implicit(part, STRING).sql for part in parts)})", STRING)
    texts = types.array(STRING)
    lists = (implicit(v, texts).sql if v.type.kind == "array" else f"[{implicit(v, STRING).sql}]" for v in parts)
    return Value(join_texts(f"flatten(CAST([{', '.join(lists)}] AS VARCHAR[][]))", separator), STRING)


@function("substring_index", 3)
def _substring_index(call: SqlCall) -> Value:
    def kept(text: str, separator: str, count: str) -> str:
        parts = f"string_split({text}, {separator})"
        joined = join_texts(f"if({count} > 0, {parts}[:{count}], {parts}[{count}:])", separator)
        # Spark also counts occurrences that overlap.
        overlaps = f"length({separator}) > 1 AND " + formula(_OVERLAPS, text, separator)
        return (
            f"CASE WHEN {text} || {separator} || {count} IS NULL THEN NULL WHEN {separator} = '' OR {count} = 0 THEN ''"
            f" WHEN {overlaps} THEN {refuse('substring_index where separators overlap')} ELSE {joined} END"
        )

    return Value(reusing([call.arg(0, STRING), call.arg(1, STRING), call.arg(2, INT)], kept), STRING)


@function("elt", 2, MANY)
def _elt(call: SqlCall) -> Value:
    if any(value.type == BINARY for value in call.values):
        raise call.unsupported()
    branches = " ".join(f"WHEN {n} THEN {call.arg(n, STRING)}" for n in range(1, len(call.nodes)))
    index = call.arg(0, INT)
    problem = fail("elt has no argument {}.", quoting=index)
    return Value(f"CASE {index} {branches} ELSE CASE WHEN {index} IS NOT NULL THEN {problem} END END", STRING)


@function("mask", 1, 5)
def _mask(call: SqlCall) -> Value:
    marks: list[str | None] = ["X", "x", "n", None]
    for n in range(1, len(call.nodes)):
        marks[n - 1] = None if call.values[n].type == VOID else call.text(n)
    if any(mark is not None and len(mark) != 1 for mark in marks):
        raise call.unsupported()

    def masked(letter: str) -> str:
        upper, lower, digit, other = (string(mark) if mark else letter for mark in marks)
        kinds = zip(("Lu", "Ll", "Nd"), (upper, lower, digit), strict=True)
        branches = " ".join(f"WHEN regexp_matches({letter}, '\\p{{{kind}}}') THEN {mark}" for kind, mark in kinds)
        # Java sees a character outside the basic plane as two that are no letters.
        halves = f"{other} || {other}" if marks[3] else letter
        return f"CASE WHEN unicode({letter}) > 65535 THEN {halves} {branches} ELSE {other} END"

    letters = f"regexp_extract_all({call.arg(0, STRING)}, '(?s).')"
    return Value(f"array_to_string({each(letters, masked)}, '')", STRING)


@function("soundex", 1)
def _soundex(call: SqlCall) -> Value:
    def code(text: str) -> str:
        # A vowel (0) or any other character parts two equal sounds. H and W (7) do not.
        letters = f"upper(regexp_replace({text}, '[^A-Za-z]', 'A', 'g'))"
        sounds = f"translate({letters}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', '01230127022455012623017202')"
        heard = rf"regexp_replace({sounds}, '(.)7+', '\1', 'g')"
        runs = rf"regexp_replace({heard}, '(1)+|(2)+|(3)+|(4)+|(5)+|(6)+', '\1\2\3\4\5\6', 'g')"
        coded = f"rpad({letters}[1] || replace({runs}[2:], '0', ''), 4, '0')"
        return f"if(regexp_matches({text}, '^[A-Za-z]'), {coded}, {text})"

    return Value(reusing(call.arg(0, STRING), code), STRING)


@function("levenshtein", 2, 3)
def _levenshtein(call: SqlCall) -> Value:
    def distance(a: str, b: str) -> str:
        # DuckDB counts bytes, so each letter is first given one of its own.
        letters = f"array_to_string(list_distinct(string_split({a} || {b}, '')), '')"
        plain = "array_to_string(list_transform(range(1, 128), lambda n: chr(CAST(n AS INT))), '')"
        renamed = ", ".join(f"translate({text}, {letters}, {plain})" for text in (a, b))
        return (
            f"CASE WHEN strlen({a} || {b}) = length({a} || {b}) THEN levenshtein({a}, {b})"
            f" WHEN length({letters}) > 127 THEN {refuse('levenshtein over more than 127 different letters')}"
            f" ELSE levenshtein({renamed}) END"
        )

    result = reusing([call.arg(0, STRING), call.arg(1, STRING)], distance)
    if len(call.nodes) == 3:
        # Spark's compiled code gives NULL for a NULL threshold, and its interpreter counts that as 0.
        problem = refuse("levenshtein with a NULL threshold")
        within = f"CASE WHEN {{0}} > {{1}} THEN -1 WHEN {{0}} <= {{1}} THEN {{0}} WHEN {{0}} >= 0 THEN {problem} END"
        result = formula(within, result, call.arg(2, INT))
    return typed(result, INT)
