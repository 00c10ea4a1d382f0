"""Shows how a table differs from the rows that a test expects.

Fixtures are a few rows with no key, so each missing row is paired with the surplus row that is most like it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from datetime import datetime, tzinfo
from typing import Any

import pyarrow as pa

from guzzle_magic.authoring.job_tests.cases import Row
from guzzle_magic.authoring.job_tests.fixtures import names_in, typed_rows
from guzzle_magic.display.blocks import Grid
from guzzle_magic.errors import DataError, nearest
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.arrow import tuples_of
from guzzle_magic.sql.quoting import quote_all
from guzzle_magic.sql.types import Column, find

FLOAT_DIGITS = 12
MOST_PAIRED = 200
Values = tuple[Any, ...]


def difference(engine: Engine, table: str, rows: Relation, expected: Sequence[Row], zone: tzinfo) -> Grid | None:
    """Only the columns that the expected rows name are compared."""
    schema = tuple(_column(rows, name) for name in names_in(expected)) or rows.schema
    names = [column.name for column in schema]
    found = fetch(engine, f"SELECT {quote_all(names)} FROM {rows}")
    wanted = tuples_of(_in_zone(typed_rows(schema, expected, zone), zone))
    missing, surplus = _without(wanted, found), sorted(_without(found, wanted), key=repr)
    if not missing and not surplus:
        return None
    lines: list[list[object]] = []
    for row in missing:
        likeness = [sum(map(_same, row, other)) for other in surplus[:MOST_PAIRED]]
        if 2 * max(likeness, default=0) >= len(names):
            other = surplus.pop(likeness.index(max(likeness)))
            cells = (
                _cell(b, zone) if _same(a, b) else f"{_shown(b, zone)}, expected {_shown(a, zone)}"
                for a, b in zip(row, other, strict=True)
            )
            lines.append(["differs", *cells])
        else:
            lines.append(["missing", *(_cell(value, zone) for value in row)])
    lines += [["unexpected", *(_cell(value, zone) for value in row)] for row in surplus]
    return Grid(["", *names], lines, f"{table}: {len(wanted) - len(missing)} of {len(wanted)} expected rows are there")


def _in_zone(rows: pa.Table, zone: tzinfo) -> pa.Table:
    """Converts timestamps to `zone`. In UTC, the last hours of the year 9999 may overflow Python's datetime."""
    local = pa.timestamp("us", str(zone))
    return rows.cast(pa.schema([f.with_type(local) if getattr(f.type, "tz", None) else f for f in rows.schema]))


def _column(rows: Relation, name: str) -> Column:
    if (column := find(rows.schema, name)) is None:
        raise DataError(f"The table has no column '{name}'.", cure=nearest(name, rows.names))
    return column


def _without(rows: Sequence[Values], others: Sequence[Values]) -> list[Values]:
    copies, left = Counter(map(_comparable, others)), []
    for row in rows:
        copies[key := _comparable(row)] -= 1
        if copies[key] < 0:
            left.append(row)
    return left


def _same(a: object, b: object) -> bool:
    return _comparable(a) == _comparable(b)


def _comparable(value: Any) -> Hashable:
    if isinstance(value, float):  # A sum's last digits depend on the order of its rows.
        return f"{value + 0.0:.{FLOAT_DIGITS}g}"
    if isinstance(value, dict):
        return _comparable(list(value.values()))
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # A map's entries.
        return frozenset(map(_comparable, value))
    return tuple(map(_comparable, value)) if isinstance(value, list | tuple) else value


def _local(value: object, zone: tzinfo) -> object:
    return value.astimezone(zone).replace(tzinfo=None) if isinstance(value, datetime) and value.tzinfo else value


def _cell(value: object, zone: tzinfo) -> object:
    """Quotes text that would be unclear in a grid: empty, padded or 'NULL'."""
    is_unclear = isinstance(value, str) and (value != value.strip() or value in ("", "NULL"))
    return repr(value) if is_unclear else _local(value, zone)


def _shown(value: object, zone: tzinfo) -> str:
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(_local(value, zone))
