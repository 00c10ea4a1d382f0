"""A statement's rows as Arrow columns, and how a driver's Python values become them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from guzzle_connectors.mixed_values import as_text
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import VOID, Schema, Type

if TYPE_CHECKING:
    from guzzle_magic.plugins.datastores import ParallelRead

BATCH_ROWS = 50_000
_ARROW_TAKES = (int, float, str, bytes, bool, Decimal, date, datetime)

Columns = Sequence[pa.Array]
Choose = Callable[[list[str]], list[str]]
"""Picks the wanted columns from all the names."""


@dataclass(frozen=True)
class ResultSet:
    schema: Schema
    """A column is VOID where the database does not tell its type. PROBLEM and RECORD may follow the others."""
    chunks: Iterable[Columns]
    """To be read once, while the connection is open."""
    unbounded_numbers: Sequence[str] = ()
    """The columns that hold numbers as text, since their type may have more digits than a decimal."""
    split: Callable[[ParallelRead], Sequence[Any]] | None = None
    """Gives the same rows in parts, for a cluster's workers to read."""


def from_tuples(schema: Schema, chunks: Iterable[Sequence[Any]], choose: Choose = list) -> ResultSet:
    chosen = choose([column.name for column in schema])

    def columns(chunk: Sequence[Any]) -> Columns:
        cells = zip(schema, zip(*chunk, strict=True), strict=True)
        return [_array(values, column.type) for column, values in cells if column.name in chosen]

    return ResultSet(tuple(column for column in schema if column.name in chosen), map(columns, chunks))


def chunks_of(cursor: Any) -> Iterable[Sequence[Any]]:
    return iter(lambda: list(cursor.fetchmany(BATCH_ROWS)), [])


def _array(values: Sequence[Any], declared: Type) -> pa.Array:
    """SQLite does not enforce declared types. Values that do not fit keep their own type, or become text."""
    array = None
    if type(next((value for value in values if value is not None), "")) in _ARROW_TAKES:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            array = pa.array(values)
    if array is None:
        array = pa.array(list(map(as_text, values)), pa.string())
    if declared != VOID and array.type != arrow_type(declared):
        with suppress(pa.ArrowException):
            return array.cast(pa.string()).cast(arrow_type(declared))  # Through text, which never rounds.
    if pa.types.is_decimal(array.type) and array.type.precision <= types.MAX_PRECISION:
        return array.cast(pa.decimal128(types.MAX_PRECISION, array.type.scale))  # Later rows may be larger.
    return array
