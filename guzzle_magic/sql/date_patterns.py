"""Java's date patterns, such as yyyy-MM-dd, which Spark and job files use."""

from __future__ import annotations

import re
from dataclasses import dataclass

from guzzle_magic.errors import UnsupportedSql


@dataclass(frozen=True)
class Field:
    letters: str
    strftime: str = ""
    """Empty where strftime has no such field."""
    regex: str = ""
    """What Java accepts when it parses. Empty for a field that is only written."""


@dataclass(frozen=True)
class Text:
    text: str


_OFFSET = r"[+-](?:(?:0\d|1[0-7]):[0-5]\d|18:00)"
_COMPACT_OFFSET = r"[+-](?:(?:0\d|1[0-7])[0-5]\d|1800)"
_FIELDS = {
    field.letters: field
    for field in (
        Field("yyyy", "%Y", r"\d{4}"),
        Field("yy", "%y", r"\d{2}"),
        Field("y"),
        *(Field("Q" * width) for width in (1, 2, 3)),
        Field("MMMM", "%B", "[A-Z]{4,9}|May"),
        Field("MMM", "%b", "[A-Z]{3}"),
        Field("MM", "%m", r"\d{2}"),
        Field("M", "%-m", r"\d{1,2}"),
        Field("dd", "%d", r"\d{2}"),
        Field("d", "%-d", r"\d{1,2}"),
        Field("DDD", "%j"),
        Field("D", "%-j"),
        Field("EEEE", "%A"),
        *(Field("E" * width, "%a") for width in (1, 2, 3)),
        Field("HH", "%H", r"[01]\d|2[0-3]"),
        Field("H", "%-H", r"[01]?\d|2[0-3]"),
        Field("hh", "%I", r"0[1-9]|1[0-2]"),
        Field("h", "%-I", r"0?[1-9]|1[0-2]"),
        Field("a", "%p", "[AP]M"),
        Field("mm", "%M", r"[0-5]\d"),
        Field("m", "%-M", r"[0-5]?\d"),
        Field("ss", "%S", r"[0-5]\d"),
        Field("s", "%-S", r"[0-5]?\d"),
        *(Field("S" * width, {3: "%g", 6: "%f"}.get(width, ""), rf"\d{{1,{width}}}") for width in range(1, 10)),
        Field("XXX", regex=f"Z|{_OFFSET}"),
        Field("XX", regex=f"Z|{_COMPACT_OFFSET}"),
        Field("xxx", regex=_OFFSET),
        Field("xx", regex=_COMPACT_OFFSET),
        Field("Z", regex=_COMPACT_OFFSET),
    )
}


def split_pattern(pattern: str) -> list[Field | Text]:
    parts: list[Field | Text] = []
    for match in re.finditer(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", pattern, re.DOTALL):
        if match[1] is not None:
            parts.append(Text(match[1].replace("''", "'") or "'"))
        elif match[0] in _FIELDS:
            parts.append(_FIELDS[match[0]])
        elif match[2] or match[0] in "[]{}#'":
            raise UnsupportedSql(f"'{match[0]}' in the date pattern '{pattern}'")
        else:
            parts.append(Text(match[0]))
    return parts


def strftime_format(parts: list[Field | Text]) -> str:
    if lacking := [part.letters for part in parts if isinstance(part, Field) and not part.strftime]:
        raise UnsupportedSql(f"'{lacking[0]}' in this date pattern")
    return "".join(p.strftime if isinstance(p, Field) else p.text.replace("%", "%%") for p in parts)
