"""Subtracts rows as EXCEPT ALL does, but compares only some columns and returns whole rows."""

from __future__ import annotations

from guzzle_magic.plugins.engines import Relation
from guzzle_magic.sql.conversions import cast_or_null, comparable
from guzzle_magic.sql.quoting import all_of, quote
from guzzle_magic.sql.types import Schema


def compared_values(compared: Schema, rows: Relation) -> str:
    """A query for the compared columns of the rows, to pass to `without_copies` as `copies`."""
    values = (comparable(cast_or_null(column, rows.schema), column.type) for column in compared)
    return f"SELECT {', '.join(f'{value} AS c{number}' for number, value in enumerate(values))} FROM {rows}"


def without_copies(rows: Relation, compared: Schema, copies: str) -> str:
    """A query for the rows that remain after each row of `copies` has removed one equal row."""
    values = [comparable(f"s.{quote(column.name)}", column.type) for column in compared]
    places = ", ".join(f"c{number}" for number in range(len(values)))
    number = f"row_number() OVER (PARTITION BY {', '.join(values)} ORDER BY {values[0]})"
    return f"""SELECT {", ".join(f"s.{quote(name)}" for name in rows.names)}
               FROM (SELECT *, {number} AS _guzzle_copy FROM {rows} s) s
               LEFT JOIN (SELECT {places}, count(*) AS copies FROM ({copies}) GROUP BY {places}) t
               ON {all_of(f"{value} <=> t.c{number}" for number, value in enumerate(values))}
               WHERE s._guzzle_copy > coalesce(t.copies, 0)"""
