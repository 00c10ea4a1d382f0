"""Reads the SHOW and DESCRIBE statements that are answered from an endpoint's folders."""

from __future__ import annotations

import re
from dataclasses import dataclass

from guzzle_magic.sql.lexing import NAME, TABLE, without_comments

_LIKE = r"""(?:\s+(?:LIKE\s+)?['"](?P<pattern>[^'"\\]*)['"])?"""
_IN_DATABASE = rf"(?:\s+(?:IN|FROM)\s+(?P<database>{NAME}(?:\.{NAME})*))?"
_DESCRIBE = r"DESC(?:RIBE)?\s+"
_OTHER_SUBJECTS = "CATALOG|DATABASE|DETAIL|EXTENDED|FORMATTED|FUNCTION|HISTORY|NAMESPACE|PROCEDURE|SCHEMA"
_FORMS = {
    "databases": rf"SHOW\s+(?:DATABASES|SCHEMAS|NAMESPACES){_LIKE}",
    "tables": rf"SHOW\s+TABLES{_IN_DATABASE}{_LIKE}",
    "views": rf"SHOW\s+VIEWS{_IN_DATABASE}{_LIKE}",
    "columns": rf"SHOW\s+COLUMNS\s+(?:IN|FROM)\s+{TABLE}{_IN_DATABASE}",
    "query": rf"{_DESCRIBE}(?:QUERY\s+)?(?P<query>(?:SELECT|WITH|VALUES|FROM)\b.*)",
    "table": rf"{_DESCRIBE}(?:TABLE\s+)?+(?!(?:{_OTHER_SUBJECTS})\s){TABLE}(?:\s+(?P<column>{NAME}))?",
}


@dataclass(frozen=True)
class Inspection:
    subject: str
    options: dict[str, str]


def parse_inspection(statement: str) -> Inspection | None:
    code = without_comments(statement)
    for subject, pattern in _FORMS.items():
        if match := re.fullmatch(pattern, code, re.IGNORECASE | re.DOTALL):
            return Inspection(subject, {key: text for key, text in match.groupdict().items() if text is not None})
    return None
