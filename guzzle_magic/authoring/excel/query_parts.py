"""Cuts a plain SELECT into mapping rows and clauses, keeping the text as it was written."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

from guzzle_magic.authoring.excel.layout import CLAUSES
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.sql.lexing import regions

_CLAUSE = re.compile(
    r"""(?<![.\w])(?: (?P<from_>from) | (?P<where>where) | (?P<group_by>group\s+by) | (?P<having>having)
      | (?P<order_by>order\s+by)
      | (?=(?P<join>(?:(?:natural|left|right|full|inner|cross|outer|semi|anti)\s+)*join\b))\w+
      )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_PLAIN = re.compile(
    r"\b(union|except|intersect|minus|distinct|limit|qualify|window|(sort|cluster|distribute)\s+by)\b", re.I
)
_NAME = r"(?:\w+|`[^`]+`)"


@dataclass(frozen=True)
class QueryParts:
    mappings: list[tuple[str, str]]
    """Each expression with the column that it fills."""
    clauses: dict[str, list[str]]


def split_query(sql: str) -> QueryParts | None:
    """Splits a query into a sheet's rows. Returns None if a sheet cannot express it."""
    sql = sql.strip().rstrip(";")
    outline = _outline(sql)
    if outline is None or not re.match(r"select\b", outline, re.IGNORECASE) or _NOT_PLAIN.search(outline):
        return None
    starts: list[tuple[str, int, int]] = []
    for match in _CLAUSE.finditer(outline):
        if not starts or match.start() >= starts[-1][2]:
            starts.append((str(match.lastgroup), *match.span(str(match.lastgroup))))
    names = [name for name, _, _ in starts]
    if names[:1] != ["from_"] or names != sorted(names, key=CLAUSES.index):
        return None
    clauses: dict[str, list[str]] = {}
    for (name, start, keyword_end), (_, end, _) in pairwise([*starts, ("", len(sql), 0)]):
        clauses.setdefault(name, []).append(sql[start if name == "join" else keyword_end : end].strip())
    cuts = [len("select") - 1, *(m.start() for m in re.finditer(",", outline[: starts[0][1]])), starts[0][1]]
    mappings = [_mapping(sql[start + 1 : end].strip()) for start, end in pairwise(cuts)]
    named = list(filter(None, mappings))
    return QueryParts(named, clauses) if len({name.lower() for _, name in named}) == len(mappings) else None


def _mapping(item: str) -> tuple[str, str] | None:
    if match := re.fullmatch(rf"(.+?)\s+as\s+({_NAME})", item, re.IGNORECASE | re.DOTALL):
        return match[1], match[2].strip("`")
    match = re.fullmatch(rf"(?:{_NAME}\.)*((?!\d){_NAME})", item)
    return (item, match[1].strip("`")) if match else None


def _outline(sql: str) -> str | None:
    """The SQL with quoted and parenthesized text blanked out. None if it has comments, which no cell can hold."""
    parts = list(regions(sql))
    if any(kind == "comment" for kind, _ in parts):
        return None
    code = "".join(text if kind == "code" else "?" * len(text) for kind, text in parts)
    outline, depth = [], 0
    for character in REFERENCE.sub(lambda match: "?" * len(match[0]), code):
        depth += character == "("
        outline.append("?" if depth else character)
        depth -= character == ")"
    return "".join(outline)
