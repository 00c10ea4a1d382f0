"""Gives a result's columns types that Arrow and Python have."""

from __future__ import annotations

from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import VARIANT, Type, counts_months, is_interval


def with_plain_types(engine: Engine, rows: Relation) -> Relation:
    """A variant becomes its JSON, and an interval of months its text. Other intervals stay, as Arrow's durations."""
    names = [f"c{number}" for number in range(len(rows.schema))]
    values = [_plain(name, column.type) for name, column in zip(names, rows.schema, strict=True)]
    if values == names:
        return rows
    items = (f"{value} AS {quote(name)}" for value, name in zip(values, rows.names, strict=True))
    return engine.view(f"SELECT {', '.join(items)} FROM {rows} AS result({', '.join(names)})")


def _plain(name: str, type_: Type) -> str:
    if type_.holds(VARIANT.kind):
        return f"to_json({name})"
    is_duration = is_interval(type_) and not counts_months(type_)
    return f"CAST({name} AS string)" if type_.holds("interval") and not is_duration else name
