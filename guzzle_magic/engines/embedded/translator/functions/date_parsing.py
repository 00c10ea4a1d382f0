"""Text as a date or timestamp, by Java's patterns."""

from __future__ import annotations

import re
from dataclasses import replace

from guzzle_magic.engines.embedded.translator.values import Value, binding, fail, or_fail, refuse, reusing
from guzzle_magic.engines.embedded.translator.zones import instant, instant_in, is_zone
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.date_patterns import PatternField, PatternText, split_pattern, strftime_format
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import DATE, TIMESTAMP, TIMESTAMP_NTZ, Type

_Parts = list[PatternField | PatternText]

# The letters that give the same part of a date. A pattern may give each part once.
_KINDS = {"L": "M", "k": "H", "K": "h", "x": "X", "Z": "X", "V": "X", "z": "X"}
_YEARS = {"y": r"-?\d+", "yyy": r"-?\d{3,}", "yyyy": r"\d{4}|-\d{4,}|\+\d{5,}"}
_MONTHS = "january february march april may june july august september october november december"
# Java reads any digits for these, and only later checks their range.
_LIMITED = "DHhms"
_END = "\x01"
_ZONE_NAMES = ("V", "z")
_CITY = "(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[A-Za-z_/-]+"


def parsed(text: str, pattern: str, target: Type, *, or_null: bool) -> Value:
    parts = split_pattern(pattern)
    kinds = [_kind(field) for field in _fields(parts)]
    is_readable = kinds and all(field.regex for field in _fields(parts)) and not _runs_together(parts)
    is_repeated = len(set(kinds)) < len(kinds) or any({*pair} <= {*kinds} for pair in ("Hh", "Ha", "DM", "Dd"))
    # Java knows where a zone's name ends. Here it must be the last field, and takes the rest of the text.
    has_inner_zone = any(_is_zone_name(part) for part in [p for p in parts if isinstance(p, PatternField)][:-1])
    if not is_readable or is_repeated or has_inner_zone or ("X" in kinds and target == TIMESTAMP_NTZ):
        raise UnsupportedSql(f"parsing by the pattern '{pattern}'")

    def attempt(x: str) -> str:
        if "X" in kinds:
            return _by_fields(x, parts)
        local = _by_strptime(x, parts) if _suits_strptime(parts) else _by_fields(x, parts)
        return instant(local) if target == TIMESTAMP else local

    def strictly(x: str) -> str:
        return or_fail(attempt(x), x, fail(f"'{{}}' does not fit the pattern '{pattern}'.", quoting=x))

    result = reusing(text, attempt if or_null else strictly)
    return Value(f"CAST({result} AS DATE)" if target == DATE else result, target)


def _fields(parts: _Parts) -> list[PatternField]:
    return [part for part in parts if isinstance(part, PatternField) and part.letters not in "[]"]


def _kind(field: PatternField) -> str:
    return _KINDS.get(field.letters[0], field.letters[0])


def _is_zone_name(field: PatternField) -> bool:
    return field.letters.startswith(_ZONE_NAMES)


def _has_any_width(field: PatternField) -> bool:
    return field.letters in ("y", "yyy", "M", "L", "d", "D", "H", "h", "k", "K", "m", "s")


def _sketch(part: PatternField | PatternText) -> str:
    """`n` is a number, `?` one of any width, `y` a year, `S` a fraction and `0` a literal digit."""
    if isinstance(part, PatternText):
        return re.sub(r"\d", "0", re.sub(r"\D", " ", part.text))
    if part.letters == "X":  # Its minutes are optional, and so end as a fraction does.
        return " S"
    if _kind(part) in "aX" or part.letters.startswith(("MMM", "LLL")):
        return " "
    return "?" if _has_any_width(part) else part.letters[0] if re.match(r"yyyy|S|[][]", part.letters) else "n"


def _runs_together(parts: _Parts) -> bool:
    """Whether a number of no fixed width touches another, as in yyyyMd, or is optional.

    Java gives it all the digits that follow, and even a hyphen before them, where a regex would share them out.
    """
    sketches = ["".join(map(_sketch, parts))]
    while section := re.search(r"\[[^][]*]", sketches[-1]):  # Numbers also touch where a section is left out.
        if re.search("[?y]", section[0]):
            return True
        sketches.append(sketches[-1].replace(section[0], "|", 1))
    return any(re.search(r"[?y]n*(?:[][|]*[?yS0]|[][|]+n)|S[][|]*[^][| ]", sketch) for sketch in sketches)


def _widened(field: PatternField) -> str:
    """All that Java reads for the field, such as 005 for d, and -0001 or +10000 for yyyy."""
    return _YEARS.get(field.letters) or (f"0*(?:{field.regex})" if _has_any_width(field) else field.regex)


def _suits_strptime(parts: _Parts) -> bool:
    """Whether the pattern is of the usual sort, which strptime reads in a third of the time."""
    letters = [part.letters for part in parts if isinstance(part, PatternField)]
    is_known = all(re.fullmatch("yyyy|[MdHhms]+|a|S{1,6}", field) for field in letters)
    is_complete = "yyyy" in letters and ("a" in letters) == ("h" in "".join(letters))
    return is_known and is_complete and not re.search(r"\?\S|\S\?", "".join(map(_sketch, parts)))


def _by_strptime(x: str, parts: _Parts) -> str:
    def has_shape(shape: _Parts) -> str:
        pieces = (f"(?:{part.regex})" if isinstance(part, PatternField) else re.escape(part.text) for part in shape)
        return f"regexp_full_match({x}, {string('(?i)' + ''.join(pieces))})"

    def for_strptime(part: PatternField | PatternText) -> PatternField | PatternText:
        if isinstance(part, PatternText):
            return PatternText(part.text.upper())  # Java ignores the letter case.
        return PatternField("S", "%f") if _kind(part) == "S" else part

    has_words = any(isinstance(part, PatternText) and part.text.upper() != part.text.lower() for part in parts)
    form = string(strftime_format([for_strptime(part) for part in parts]))
    rare = [replace(part, regex=_widened(part)) if isinstance(part, PatternField) else part for part in parts]
    # strptime is lenient about widths and spaces, so the shape is checked first.
    return (
        f"CASE WHEN {has_shape(parts)} THEN try_strptime({f'upper({x})' if has_words else x}, {form})"
        f" WHEN {has_shape(rare)} THEN {refuse('a date with extra leading zeros or a sign before its year')} END"
    )


def _by_fields(x: str, parts: _Parts) -> str:
    """A clock time, or an instant if the pattern has an offset."""
    fields = {_kind(field): field for field in _fields(parts)}
    # DuckDB's names ignore the letter case, and so cannot be the pattern's letters.
    names = {kind: f"f{n}" for n, kind in enumerate([*fields, _END])}

    def moment(found: str) -> str:
        def text(kind: str) -> str:
            return f"{found}.{names[kind]}"

        def number(kind: str, default: int = 0) -> str:
            if kind not in fields:
                return str(default)
            return f"if({text(kind)} = '', {default}, {_number(text(kind), fields[kind])})"

        year = number("y", 1970)
        day = f"make_date({year}, {number('M', 1)}, {number('d', 1)})"
        if "D" in fields:  # Day 366 of another year than a leap year is day 0, and so an error.
            day = f"make_date({year}, 1, if({number('D', 1)} > dayofyear(make_date({year}, 12, 31)), 0, 1))"
            day = f"({day} + {number('D', 1)} - 1)"
        minutes = f"({number('H')} % 24 + {number('h')} % 12 + {number('a')}) * 60 + {number('m')} - {number('X')}"
        micros = f"CAST(({minutes}) * 60 + {number('s')} AS BIGINT) * 1000000 + {number('S')}"
        tests = (f"regexp_full_match({text(kind)}, '|{_widened(fields[kind])}')" for kind in fields if kind in _LIMITED)
        is_valid = " AND ".join([f"{text(_END)} <> ''", *tests])
        local = f"CASE WHEN {is_valid} THEN TRY({day} + to_microseconds({micros})) END"
        if "X" not in fields:
            return local
        if _is_zone_name(fields["X"]):
            return binding([local, text("X")], _in_named_zone)
        return binding(local, lambda t: f"if({text('X')} = '', {instant(t)}, make_timestamptz(epoch_us({t})))")

    regex = string(f"(?i)^{_capturing(parts)}")
    return binding(f"regexp_extract({x} || {string(_END)}, {regex}, {[*names.values()]})", moment)


def _in_named_zone(clock_time: str, name: str) -> str:
    """Other names, such as CST, mean several zones, and Java's choice among them differs from DuckDB's."""
    is_city = f"regexp_full_match({name}, '{_CITY}') AND {is_zone(name)}"
    is_utc = f"{name} IN ('UTC', 'GMT', 'Z')"
    return (
        f"CASE WHEN {clock_time} IS NULL THEN NULL WHEN {is_utc} THEN make_timestamptz(epoch_us({clock_time}))"
        f" WHEN {is_city} THEN {instant_in(name, clock_time)} ELSE {refuse('this name of a time zone')} END"
    )


def _capturing(parts: _Parts) -> str:
    """A group for each field, and a last one for the end of the text.

    Java keeps an optional section that fits even if the rest then fails. So here the rest is optional too,
    which leaves nothing to go back for, and the last group tells whether the end was reached.
    """
    regex, depth, sections = "", 0, 0
    for part in parts:
        if isinstance(part, PatternText):
            regex += re.escape(part.text)
        elif part.letters == "[":
            regex, depth = f"{regex}(?:", depth + 1
        elif part.letters == "]":
            regex, depth = f"{regex})?" + "(?:" * (depth == 1), depth - 1
            sections += depth == 0
        else:
            regex += f"({_digits(part) if _kind(part) in _LIMITED else _widened(part)})"
    return f"{regex}({_END})$" + ")?" * sections


def _digits(field: PatternField) -> str:
    return r"\d+" if _has_any_width(field) else r"\d" * len(field.letters)


def _number(text: str, field: PatternField) -> str:
    if field.letters.startswith(("MMM", "LLL")):
        months = [month[: 3 if len(field.letters) == 3 else None] for month in _MONTHS.split()]
        return f"CAST(list_position({months}, lower({text})) AS INT)"
    if _is_zone_name(field):
        return "0"
    if _kind(field) == "X":  # In minutes.
        digits = f"TRY_CAST(rpad(replace({text}[2:], ':', ''), 4, '0') AS INT)"
        return f"if({text}[1] = '-', -1, 1) * ({digits} // 100 * 60 + {digits} % 100)"
    if _kind(field) == "S":  # Spark drops nanoseconds.
        return f"TRY_CAST(rpad({text}, 6, '0') AS INT)"
    if field.letters == "a":
        return f"if(upper({text}) = 'PM', 12, 0)"
    if field.letters == "yy":
        return f"2000 + TRY_CAST({text} AS INT)"
    number = f"TRY_CAST({text} AS INT)"
    return f"if({text}[1] = '-', nullif({number}, 0), {number})" if _kind(field) == "y" else number
