"""Reads CREATE TEMPORARY VIEW and DROP VIEW. The view's query may be in syntax that only Spark knows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from guzzle_magic.sql.lexing import NAME, masked

_COMMENT = r"(?:\s+COMMENT\s*'+)?"
_CREATE = re.compile(
    rf"\s*CREATE\s+(?P<replace>OR\s+REPLACE\s+)?TEMP(?:ORARY)?\s+VIEW\s+(?P<name>{NAME})"
    rf"\s*(?:\((?P<columns>\s*{NAME}{_COMMENT}(?:\s*,\s*{NAME}{_COMMENT})*)\s*\))?{_COMMENT}\s*\bAS\b(?P<query>[^;]*);*",
    re.IGNORECASE,
)
_DROP = re.compile(rf"\s*DROP\s+VIEW\s+(?P<if_exists>IF\s+EXISTS\s+)?(?P<name>{NAME})[\s;]*", re.IGNORECASE)


@dataclass(frozen=True)
class TemporaryView:
    name: str
    """In lower case."""
    query: str
    replaces: bool


def leading_view(script: str) -> tuple[TemporaryView | None, str]:
    """The view that the script's first statement defines, if it does, and the rest of the script."""
    if not (found := _CREATE.match(masked(script))):
        return None, script
    query = script[slice(*found.span("query"))]
    if columns := re.findall(rf"({NAME}){_COMMENT}", found["columns"] or "", re.IGNORECASE):
        query = f"SELECT * FROM ({query}\n) AS {found['name']}({', '.join(columns)})"
    return TemporaryView(found["name"].strip("`").lower(), query, bool(found["replace"])), script[found.end() :]


def dropped_view(statement: str) -> tuple[str, bool] | None:
    """Its name in lower case, and whether it may be missing."""
    found = _DROP.fullmatch(masked(statement))
    return (found["name"].strip("`").lower(), bool(found["if_exists"])) if found else None


def views_in(scripts: Iterable[str]) -> list[TemporaryView]:
    views: list[TemporaryView] = []
    for script in scripts:
        for start in re.finditer(r"(?i)\bCREATE\b", masked(script)):
            views += filter(None, leading_view(script[start.start() :])[:1])
    return views


def with_views(views: Iterable[TemporaryView], query: str) -> str:
    """One query in which the views are common table expressions, so that what it reads can be followed."""
    if not (definitions := ", ".join(f"`{view.name}` AS ({view.query}\n)" for view in views)):
        return query
    is_select = re.match(r"(?i)\s*SELECT\b", masked(query))
    return f"WITH {definitions} {query}" if is_select else f"WITH {definitions} SELECT * FROM ({query}\n)"
