"""Tells code from literals and comments in SQL that is not yet fit to parse."""

from __future__ import annotations

import re
from collections.abc import Iterator

NAME = r"(?:\w+|`[^`]+`)"
TABLE = rf"(?P<table>{NAME}(?:\.{NAME}){{0,2}})"
"""Patterns for the statements that sqlglot cannot parse."""
# A ${...} reference is skipped whole, since it may hold quotes of its own.
_REFERENCE = r"\$\{[^{}]*\}"
_REGIONS = re.compile(
    rf"""(?P<reference>{_REFERENCE})
      | (?P<raw_string>\b[rR](?:'[^']*'|"[^"]*"))
      | (?P<string>'(?:{_REFERENCE}|[^'\\]|\\.)*+'|"(?:{_REFERENCE}|[^"\\]|\\.)*+")
      | (?P<identifier>`[^`]*`)
      | (?P<comment>--[^\n]*|/\*.*?\*/)""",
    re.VERBOSE | re.DOTALL,
)


def regions(sql: str) -> Iterator[tuple[str, str]]:
    """Cuts the text into (kind, text): code, string, raw_string, identifier or comment."""
    position = 0
    for match in _REGIONS.finditer(sql):
        if match.lastgroup and match.lastgroup != "reference":
            yield "code", sql[position : match.start()]
            yield match.lastgroup, match[0]
            position = match.end()
    yield "code", sql[position:]


def masked(sql: str) -> str:
    """The text at its full length, with spaces for its comments and quote marks for its strings."""
    fillers = {"comment": " ", "string": "'", "raw_string": "'"}
    return "".join(fillers[kind] * len(text) if kind in fillers else text for kind, text in regions(sql))


def without_comments(statement: str) -> str:
    return "".join(" " if kind == "comment" else text for kind, text in regions(statement)).strip(" \t\r\n;")


def about_column(rule: str, column: str) -> str:
    """A rule as an expression that can be embedded, with `@` standing for the column."""
    parts = (
        " " if kind == "comment" else text.replace("@", column) if kind == "code" else text
        for kind, text in regions(rule)
    )
    return f"({''.join(parts)})"
