"""Reads the forms of ALTER TABLE that drop, rename or retype columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from guzzle_magic.sql.lexing import NAME, TABLE, without_comments
from guzzle_magic.sql.parsing import TableName, parse_type
from guzzle_magic.sql.types import Type

_NAMES = rf"{NAME}(?:\s*,\s*{NAME})*"
_FORMS = (
    rf"DROP\s+COLUMNS?\b\s*(?P<if_exists>IF\s+EXISTS\b\s*)?(?P<names>\(\s*{_NAMES}\s*\)|{_NAMES})",
    rf"RENAME\s+COLUMN\s+(?P<names>{NAME})\s+TO\s+(?P<new_name>{NAME})",
    rf"(?:ALTER|CHANGE)\s+(?:COLUMN\s+)?(?P<names>{NAME})\s+TYPE\s+(?P<new_type>.+)",
)


@dataclass(frozen=True)
class ColumnChange:
    """With neither a new name nor a new type, the columns are dropped."""

    table: TableName
    names: Sequence[str]
    new_name: str | None = None
    new_type: Type | None = None
    if_exists: bool = False


def parse_column_change(statement: str) -> ColumnChange | None:
    code = without_comments(statement)
    for form in _FORMS:
        if match := re.fullmatch(rf"ALTER\s+TABLE\s+{TABLE}\s+{form}", code, re.IGNORECASE | re.DOTALL):
            parts = match.groupdict()
            return ColumnChange(
                TableName.parse(parts["table"]),
                [name.strip("`") for name in re.findall(NAME, parts["names"])],
                parts["new_name"].strip("`") if "new_name" in parts else None,
                parse_type(parts["new_type"]) if "new_type" in parts else None,
                bool(parts.get("if_exists")),
            )
    return None
