"""Java's date patterns, such as yyyy-MM-dd, which Spark and job files use."""

from __future__ import annotations

import re
from dataclasses import dataclass

from guzzle_magic.errors import UnsupportedSql


@dataclass(frozen=True)
class Field:
    strftime: str
    regex: str = ""
    """What Java accepts when it parses. Empty for a field that is only written."""


@dataclass(frozen=True)
class Text:
    text: str


_FIELDS = {
    "yyyy": Field("%Y", r"\d{4}"),
    "yy": Field("%y", r"\d{2}"),
    "MMMM": Field("%B", "[A-Za-z]{3,9}"),
    "MMM": Field("%b", "[A-Za-z]{3}"),
    "MM": Field("%m", r"\d{2}"),
    "M": Field("%-m", r"\d{1,2}"),
    "dd": Field("%d", r"\d{2}"),
    "d": Field("%-d", r"\d{1,2}"),
    "HH": Field("%H", r"\d{2}"),
    "H": Field("%-H", r"\d{1,2}"),
    "hh": Field("%I", r"\d{2}"),
    "h": Field("%-I", r"\d{1,2}"),
    "mm": Field("%M", r"\d{2}"),
    "m": Field("%-M", r"\d{1,2}"),
    "ss": Field("%S", r"\d{2}"),
    "s": Field("%-S", r"\d{1,2}"),
    "SSS": Field("%g", r"\d{1,3}"),
    "SSSSSS": Field("%f", r"\d{1,6}"),
    "a": Field("%p", "[AaPp][Mm]"),
    "EEEE": Field("%A"),
    "EEE": Field("%a"),
    "E": Field("%a"),
    "DDD": Field("%j"),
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
    return "".join(p.strftime if isinstance(p, Field) else p.text.replace("%", "%%") for p in parts)
