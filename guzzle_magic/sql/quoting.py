"""Writes names and values into Spark SQL so that they stay names and values."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from guzzle_magic.errors import SqlError

_NAME_PART = r"""`(?:[^`]|``)+`|"(?:[^"]|"")+"|\[(?:[^\]]|\]\])+\]|[^\s.`"\[/\\;][^.`"/\\;]*"""


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def name_parts(table: str) -> tuple[str, ...]:
    """A part may be quoted as in any database. It need be only if it has a dot, a slash, a semicolon or quotes."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}", table):
        raise SqlError(f"'{table}' is not a table name.", cure="Write it as shop.orders, with odd parts in backticks.")
    parts = re.findall(_NAME_PART, table)
    return tuple(part[1:-1].replace(part[-1] * 2, part[-1]) if part[0] in '`"[' else part.strip() for part in parts)


def table_text(parts: Iterable[str]) -> str:
    """A table's name for Spark SQL, quoted only where it must be."""
    return ".".join(part if re.fullmatch(r"\w+", part) else quote(part) for part in parts)


def with_suffix(table: str, suffix: str) -> str:
    """The name of a table's companion."""
    return f"{table[:-1]}{suffix}`" if table.endswith("`") else f"{table}{suffix}"


def escape(text: str) -> str:
    """The text as it stands inside a string literal of either quote style."""
    # Spark expands ${...} before it parses, even in literals, so that pair is split.
    for special in "\\'\"":
        text = text.replace(special, "\\" + special)
    return text.replace("${", "$\\u007B")


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case float():
            return f"CAST('{value!r}' AS double)"
        case Decimal():
            return f"{value:f}"
        case datetime():
            return f"CAST('{value.isoformat(' ')}' AS {'timestamp' if value.tzinfo else 'timestamp_ntz'})"
        case date():
            return f"DATE '{value.isoformat()}'"
        case bytes():
            return f"X'{value.hex()}'"
        case _:
            return f"'{escape(str(value))}'"


def any_of(conditions: Iterable[str]) -> str:
    return _balanced("OR", list(conditions)) or "false"


def all_of(conditions: Iterable[str]) -> str:
    return _balanced("AND", [c for c in conditions if c != "true"]) or "true"


def _balanced(operator: str, terms: list[str]) -> str:
    # A chain of 500 terms would be 500 levels deep in every parser that reads it.
    if len(terms) <= 8:
        return f"({f' {operator} '.join(f'({term})' for term in terms)})" if terms else ""
    middle = len(terms) // 2
    return f"({_balanced(operator, terms[:middle])} {operator} {_balanced(operator, terms[middle:])})"
