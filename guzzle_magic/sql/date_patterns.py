"""Java's date patterns, such as yyyy-MM-dd, which Spark and job files use."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import accumulate

from guzzle_magic.errors import UnsupportedSql


@dataclass(frozen=True)
class PatternField:
    letters: str
    strftime: str = ""
    """Empty where strftime has no such field."""
    regex: str = ""
    """What Java accepts when it parses. Empty for a field that is only written."""


@dataclass(frozen=True)
class PatternText:
    text: str


_OFFSET = r"[+-](?:(?:0\d|1[0-7]):[0-5]\d|18:00)"
_COMPACT_OFFSET = r"[+-](?:(?:0\d|1[0-7])[0-5]\d|1800)"
_HOURS_OFFSET = r"[+-](?:0\d|1[0-8])"
_FIELDS = {
    field.letters: field
    for field in (
        PatternField("yyyy", "%Y", r"\d{4}"),
        PatternField("yy", "%y", r"\d{2}"),
        PatternField("y", regex=r"\d+"),
        PatternField("yyy", regex=r"\d{3,}"),
        *(PatternField(letter * width) for letter in "Qq" for width in (1, 2, 3, 4)),
        *(PatternField(letters) for letters in ("G", "GG", "GGG", "[", "]")),
        *(PatternField(letters, regex="(?s:.+)") for letters in ("VV", "z", "zz", "zzz")),
        *(PatternField(letter * 4, "%B", "[A-Z]{4,9}|May") for letter in "ML"),
        *(PatternField(letter * 3, "%b", "[A-Z]{3}") for letter in "ML"),
        *(PatternField(letter * 2, "%m", r"\d{2}") for letter in "ML"),
        *(PatternField(letter, "%-m", r"\d{1,2}") for letter in "ML"),
        PatternField("dd", "%d", r"\d{2}"),
        PatternField("d", "%-d", r"\d{1,2}"),
        PatternField("DDD", "%j", r"00[1-9]|0[1-9]\d|[1-3]\d\d"),
        PatternField("DD"),
        PatternField("D", "%-j", r"[1-9]\d{0,2}"),
        PatternField("EEEE", "%A"),
        *(PatternField("E" * width, "%a") for width in (1, 2, 3)),
        PatternField("HH", "%H", r"[01]\d|2[0-3]"),
        PatternField("H", "%-H", r"[01]?\d|2[0-3]"),
        PatternField("hh", "%I", r"0[1-9]|1[0-2]"),
        PatternField("h", "%-I", r"0?[1-9]|1[0-2]"),
        PatternField("kk", regex=r"0[1-9]|1\d|2[0-4]"),
        PatternField("k", regex=r"0?[1-9]|1\d|2[0-4]"),
        PatternField("KK", regex=r"0\d|1[01]"),
        PatternField("K", regex=r"0?\d|1[01]"),
        PatternField("a", "%p", "[AP]M"),
        PatternField("mm", "%M", r"[0-5]\d"),
        PatternField("m", "%-M", r"[0-5]?\d"),
        PatternField("ss", "%S", r"[0-5]\d"),
        PatternField("s", "%-S", r"[0-5]?\d"),
        *(PatternField("S" * width, {3: "%g", 6: "%f"}.get(width, ""), rf"\d{{1,{width}}}") for width in range(1, 10)),
        PatternField("XXX", regex=f"Z|{_OFFSET}"),
        PatternField("XX", regex=f"Z|{_COMPACT_OFFSET}"),
        PatternField("xxx", regex=_OFFSET),
        PatternField("xx", regex=_COMPACT_OFFSET),
        PatternField("X", regex=f"Z|{_COMPACT_OFFSET}|{_HOURS_OFFSET}"),
        PatternField("x"),
        *(PatternField("Z" * width, regex=_COMPACT_OFFSET) for width in (1, 2, 3)),
    )
}


def split_pattern(pattern: str) -> list[PatternField | PatternText]:
    parts: list[PatternField | PatternText] = []
    for match in re.finditer(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", pattern, re.DOTALL):
        if match[1] is not None:
            parts.append(PatternText(match[1].replace("''", "'") or "'"))
        elif match[0] in _FIELDS:
            parts.append(_FIELDS[match[0]])
        elif match[2] or match[0] in "{}#'":
            raise UnsupportedSql(f"'{match[0]}' in the date pattern '{pattern}'")
        else:
            parts.append(PatternText(match[0]))
    depths = [0, *accumulate((part == _FIELDS["["]) - (part == _FIELDS["]"]) for part in parts)]
    if min(depths) or depths[-1]:
        raise UnsupportedSql(f"the unpaired bracket in the date pattern '{pattern}'")
    return parts


def strftime_format(parts: list[PatternField | PatternText]) -> str:
    if lacking := [part.letters for part in parts if isinstance(part, PatternField) and not part.strftime]:
        raise UnsupportedSql(f"'{lacking[0]}' in this date pattern")
    return "".join(p.strftime if isinstance(p, PatternField) else p.text.replace("%", "%%") for p in parts)
