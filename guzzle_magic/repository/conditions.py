"""Parts of a WHERE clause, in SQL that SQLite, PostgreSQL and Spark all take."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

MOST_LISTED_VALUES = 500


class Condition:
    def __init__(self, sql: str, *values: object) -> None:
        """Each `?` stands for one of the values."""
        self.sql, self.values = sql, values


def every(*conditions: Condition) -> Condition:
    sql = " AND ".join(f"({condition.sql})" for condition in conditions) or "true"
    return Condition(sql, *(value for condition in conditions for value in condition.values))


def equal(**values: object) -> Condition:
    return every(*(Condition(f"{column} = ?", value) for column, value in values.items()))


def among(column: str, values: Collection[object]) -> Condition:
    return Condition(f"{column} IN ({', '.join('?' * len(values)) or 'NULL'})", *values)


def between(column: str, lowest: object | None, highest: object | None) -> Condition:
    bounds = {">=": lowest, "<=": highest}
    return every(*(Condition(f"{column} {sign} ?", bound) for sign, bound in bounds.items() if bound is not None))


def unindexed(column: str) -> str:
    """The same value, in a form that keeps SQLite, which has no statistics, from choosing the column's index."""
    return f"coalesce({column}, {column})"


def in_parts(values: Iterable[Any]) -> list[list[Any]]:
    """Lists that are short enough for any database's IN."""
    listed = list(values)
    return [listed[start : start + MOST_LISTED_VALUES] for start in range(0, len(listed), MOST_LISTED_VALUES)]
