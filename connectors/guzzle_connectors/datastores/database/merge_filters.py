"""Conditions that leave out the stored rows which a merge cannot touch. They may let others through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date

import sqlalchemy as sa

from guzzle_connectors.datastores.database.vendors.base import Vendor
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.quoting import any_of
from guzzle_magic.sql.types import DATE, STRING


def conditions(vendor: Vendor, table: sa.Table, key_ranges: KeyRanges) -> Iterator[str]:
    for key in key_ranges:
        column = table.columns.get(key.column.name)
        if column is not None and (among := _among(vendor, column, key)):
            yield any_of([among, *[f"{vendor.quoted(column.name)} IS NULL"] * key.has_null])


def _among(vendor: Vendor, column: sa.Column[object], key: KeyRange) -> str | None:
    name, type_ = vendor.quoted(column.name), key.column.type
    if key.low is None or key.high is None:
        return "1 = 0"
    if type_.is_integer or (type_ == DATE and vendor.compares_dates):
        values = [(int if type_.is_integer else date.fromisoformat)(text) for text in key.listed or (key.low, key.high)]
        literals = list(map(vendor.literal, values))
        return _in(name, literals) if key.listed else f"{name} BETWEEN {' AND '.join(literals)}"
    # Databases sort text in their own ways, so only a list will do.
    if type_.kind != STRING.kind or not key.listed or not (text := vendor.as_listed_text(column)):
        return None
    return _in(text, list(map(vendor.literal, key.listed)))


def _in(name: str, literals: Sequence[str]) -> str:
    return f"{name} IN ({', '.join(literals)})"
