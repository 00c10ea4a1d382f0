"""Conditions that leave out the stored rows which a merge cannot touch. They may let others through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date

import sqlalchemy as sa

from guzzle_connectors.datastores.database.server import Server
from guzzle_magic.sql.quoting import any_of
from guzzle_magic.sql.reach import KeyRange, Reach
from guzzle_magic.sql.types import DATE, STRING

_LONG_LISTS = {"postgresql": 50_000, "sqlite": 50_000}
_ANY_LIST = 1000


def most_listed(server: Server) -> int:
    return _LONG_LISTS.get(server.kind, _ANY_LIST)


def conditions(server: Server, table: sa.Table, reach: Reach) -> Iterator[str]:
    for key in reach:
        column = table.columns.get(key.column.name)
        if column is not None and (among := _among(server, column, key)):
            yield any_of([among, *[f"{server.quoted(column.name)} IS NULL"] * key.has_null])


def _among(server: Server, column: sa.Column[object], key: KeyRange) -> str | None:
    name, type_ = server.quoted(column.name), key.column.type
    if key.low is None or key.high is None:
        return "1 = 0"
    # SQLite's dates are text in any spelling.
    if type_.is_integer or (type_ == DATE and server.kind != "sqlite"):
        values = [(int if type_.is_integer else date.fromisoformat)(text) for text in key.listed or (key.low, key.high)]
        literals = list(map(server.literal, values))
        return _in(name, literals) if key.listed else f"{name} BETWEEN {' AND '.join(literals)}"
    # Databases sort text in their own ways, so only a list will do.
    if type_.kind != STRING.kind or not key.listed:
        return None
    if isinstance(column.type, sa.TEXT | sa.VARCHAR):
        return _in(name, list(map(server.literal, key.listed)))
    return _in(f"{name}::text", list(map(server.literal, key.listed))) if server.kind == "postgresql" else None


def _in(name: str, literals: Sequence[str]) -> str:
    return f"{name} IN ({', '.join(literals)})"
