"""Gives rows that are written in YAML their types."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

import pyarrow as pa

from guzzle_magic.authoring.job_tests.cases import FixtureTable, Row
from guzzle_magic.config.documents import Quoted
from guzzle_magic.errors import DataError
from guzzle_magic.sql.arrow import arrow_schema, from_texts
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    INTEGER_DIGITS,
    STRING,
    TIMESTAMP,
    Column,
    Schema,
    Type,
    decimal,
)

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DAY = r"\d{4}-\d\d-\d\d"
_PATTERNS = {
    BIGINT: _WHOLE,
    decimal(18, 0): rf"{_WHOLE}(\.\d{{1,18}})?",
    BOOLEAN: "true|false",
    DATE: _DAY,
    TIMESTAMP: rf"{_DAY}([ T]\d\d:\d\d(:[\d.]+)?(Z|[+-]\d\d:\d\d)?)?",
}
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(INTEGER_DIGITS, int),
    **dict.fromkeys(("float", "double"), float),
    "decimal": Decimal,
    "string": str,
    "binary": str.encode,
    "boolean": lambda text: {"true": True, "false": False}[text.lower()],
    "date": date.fromisoformat,
    "timestamp_ntz": datetime.fromisoformat,
}
_CONVERSION_ERRORS = (pa.ArrowException, ArithmeticError, KeyError, TypeError, ValueError)


def names_in(rows: Sequence[Row]) -> list[str]:
    """The rows' column names, each spelt as it first appears."""
    names: dict[str, str] = {}
    for name in (name for row in rows for name in row):
        names.setdefault(name.lower(), name)
    return list(names.values())


def schema_of(table: FixtureTable) -> Schema:
    declared = {name.lower(): parse_type(type_) for name, type_ in table.columns.items()}
    return tuple(
        Column(name, declared.get(name.lower()) or _inferred_type(name, _values(table.rows, name)))
        for name in names_in([*table.rows, table.columns])
    )


def typed_rows(schema: Schema, rows: Sequence[Row], zone: tzinfo) -> pa.Table:
    """Converts the rows without rounding, so that a test cannot pass on a value that the table does not hold."""
    columns = []
    for column, field in zip(schema, arrow_schema(schema), strict=True):
        values = _values(rows, column.name)
        try:
            columns.append(_array(values, column.type, field.type, zone))
        except _CONVERSION_ERRORS as error:
            misfit = next(value for value in values if not _fits(value, column.type, field.type, zone))
            raise DataError(f"{misfit!r} does not fit '{column.name}', which is of the type {column.type}.") from error
    return pa.Table.from_arrays(columns, [column.name for column in schema])


def _values(rows: Sequence[Row], name: str) -> list[Any]:
    return [next((value for key, value in row.items() if key.lower() == name.lower()), None) for row in rows]


def _inferred_type(name: str, values: Sequence[Any]) -> Type:
    texts = [value for value in values if value is not None]
    if not all(isinstance(text, str) for text in texts):
        raise DataError(f"'{name}' holds lists or sections.", cure="Give its type under `columns`.")
    if not texts or any(isinstance(text, Quoted) for text in texts):
        return STRING
    type_ = next((t for t, pattern in _PATTERNS.items() if all(re.fullmatch(pattern, x) for x in texts)), STRING)
    scale = max(len(text.partition(".")[2]) for text in texts)
    return decimal(type_.precision + scale, scale) if type_.is_decimal else type_


def _fits(value: Any, type_: Type, arrow_type: pa.DataType, zone: tzinfo) -> bool:
    try:
        _array([value], type_, arrow_type, zone)
    except _CONVERSION_ERRORS:
        return False
    return True


def _array(values: Sequence[Any], type_: Type, arrow_type: pa.DataType, zone: tzinfo) -> pa.Array:
    typed = [_typed(value, type_, zone) for value in values]
    if type_.is_nested or type_.kind in ("binary", "void"):
        return pa.array(typed, arrow_type)
    return from_texts([None if value is None else str(value) for value in typed]).cast(arrow_type)


def _typed(value: Any, type_: Type, zone: tzinfo) -> Any:
    match value, type_.kind:
        case None, _:
            return None
        case list(), "array":
            return [_typed(item, type_.element, zone) for item in value]
        case dict(), "map":
            return [(_typed(k, type_.children[0].type, zone), _typed(v, type_.element, zone)) for k, v in value.items()]
        case dict(), "struct":
            fields = {child.name: child.type for child in type_.children}
            return {name: _typed(item, fields[name], zone) for name, item in value.items()}
        case str(), "timestamp":
            moment = datetime.fromisoformat(value)
            moment = moment.replace(tzinfo=moment.tzinfo or zone)
            return moment if moment.year > 9000 else moment.astimezone(UTC)  # Arrow reads no offset with seconds.
        case str(), kind:
            return _READERS[kind](value)
    raise TypeError(value)
