"""Reads the statements about Spark's catalog, which an endpoint with a `path` answers from its folders or refuses."""

from __future__ import annotations

import re
from dataclasses import dataclass

from guzzle_magic.errors import SqlError
from guzzle_magic.sql.lexing import NAME, TABLE, masked, without_comments

_LIKE = r"""(?:\s+(?:LIKE\s+)?['"](?P<pattern>[^'"\\]*)['"])?"""
_IN_DATABASE = rf"(?:\s+(?:IN|FROM)\s+(?P<database>{NAME}(?:\.{NAME})*))?"
_DESCRIBE = r"DESC(?:RIBE)?\s+"
_DATABASE = "(?:DATABASE|SCHEMA|NAMESPACE)"
_OTHER_SUBJECTS = "CATALOG|DATABASE|DETAIL|EXTENDED|FORMATTED|FUNCTION|HISTORY|NAMESPACE|PROCEDURE|SCHEMA"
_FORMS = {
    "databases": rf"SHOW\s+(?:DATABASES|SCHEMAS|NAMESPACES){_LIKE}",
    "tables": rf"SHOW\s+TABLES{_IN_DATABASE}{_LIKE}",
    "views": rf"SHOW\s+VIEWS{_IN_DATABASE}{_LIKE}",
    "columns": rf"SHOW\s+COLUMNS\s+(?:IN|FROM)\s+{TABLE}{_IN_DATABASE}",
    "database": rf"{_DESCRIBE}{_DATABASE}\s+(?:EXTENDED\s+)?(?P<database>{NAME})",
    "query": rf"{_DESCRIBE}(?:QUERY\s+)?(?P<query>(?:SELECT|WITH|VALUES|FROM)\b.*)",
    "table": rf"{_DESCRIBE}(?:TABLE\s+)?+(?!(?:{_OTHER_SUBJECTS})\s){TABLE}(?:\s+(?P<column>{NAME}))?",
}
_TEMPORARY_VIEW = "Use CREATE TEMPORARY VIEW."
_FOR_A_CATALOG = {
    "USE": (r"USE\b", "Write database.table, or set the endpoint's `database`."),
    "DROP DATABASE": (rf"DROP\s+{_DATABASE}\b", "Drop its tables, and the database is gone."),
    "CREATE VIEW": (r"CREATE\s+(?:OR\s+REPLACE\s+)?VIEW\b", "Use a job with `operation: view`, or a temporary view."),
    "A global temporary view": (r"CREATE\s+(?:OR\s+REPLACE\s+)?GLOBAL\b", _TEMPORARY_VIEW),
    "CACHE TABLE with a query": (r"CACHE\s+(?:LAZY\s+)?TABLE\b.*\bSELECT\b", _TEMPORARY_VIEW),
    "RENAME TO": (rf"ALTER\s+TABLE\s+{TABLE}\s+RENAME\s+TO\b", "Use CREATE TABLE AS, and then DROP TABLE."),
    "SHOW TABLE EXTENDED": (r"SHOW\s+TABLE\s+EXTENDED\b", "Use SHOW TABLES and DESCRIBE DETAIL."),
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


def refuse_catalog_statement(statement: str) -> None:
    """Spark would run these against its own catalog, which knows none of the folders."""
    code = masked(statement).lstrip()
    for name, (pattern, cure) in _FOR_A_CATALOG.items():
        if re.match(pattern, code, re.IGNORECASE | re.DOTALL):
            raise SqlError(f"{name} needs a catalog, and this endpoint keeps its tables at a `path`.", cure=cure)
