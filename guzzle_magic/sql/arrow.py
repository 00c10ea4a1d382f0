"""Spark's types as Arrow types, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.types import Column, Schema, Type

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ARROW_TYPES = {
    types.VOID: pa.null(),
    types.BOOLEAN: pa.bool_(),
    types.TINYINT: pa.int8(),
    types.SMALLINT: pa.int16(),
    types.INT: pa.int32(),
    types.BIGINT: pa.int64(),
    types.FLOAT: pa.float32(),
    types.DOUBLE: pa.float64(),
    types.STRING: pa.string(),
    types.BINARY: pa.binary(),
    types.DATE: pa.date32(),
    types.TIMESTAMP: pa.timestamp("us", "UTC"),
    types.TIMESTAMP_NTZ: pa.timestamp("us"),
}
# Keyed by name, because older Arrow releases lack some of these types.
_SPARK_TYPES = {str(arrow): spark for spark, arrow in _ARROW_TYPES.items()} | {
    "uint8": types.SMALLINT,
    "uint16": types.INT,
    "uint32": types.BIGINT,
    "uint64": types.decimal(20, 0),
    "halffloat": types.FLOAT,
    "large_string": types.STRING,
    "string_view": types.STRING,
    "large_binary": types.BINARY,
    "binary_view": types.BINARY,
    "date64[ms]": types.DATE,
}


def arrow_type(type_: Type) -> pa.DataType:
    match type_.kind:
        case "decimal":
            return pa.decimal128(type_.precision, type_.scale)
        case "array":
            return pa.list_(pa.field("element", arrow_type(type_.element)))
        case "map":
            return pa.map_(*(arrow_type(child.type) for child in type_.children))
        case "struct":
            return pa.struct(arrow_schema(type_.children))
    if (plain := _ARROW_TYPES.get(type_)) is None:
        raise UnsupportedSql(f"storing a column of type {type_}")
    return plain


def arrow_schema(schema: Schema) -> pa.Schema:
    return pa.schema([pa.field(c.name, arrow_type(c.type), c.nullable) for c in schema])


def commented_arrow_schema(schema: Schema) -> pa.Schema:
    fields = zip(arrow_schema(schema), schema, strict=True)
    return pa.schema(field.with_metadata({"comment": c.comment}) if c.comment else field for field, c in fields)


def spark_type(arrow: pa.DataType) -> Type:
    """The Spark type that holds every value. Times of day, which Spark lacks, become text."""
    if pa.types.is_timestamp(arrow):
        return types.TIMESTAMP if arrow.tz else types.TIMESTAMP_NTZ
    if pa.types.is_decimal(arrow) and arrow.precision <= types.MAX_PRECISION:
        return types.decimal(arrow.precision, arrow.scale)
    if pa.types.is_dictionary(arrow):
        return spark_type(arrow.value_type)
    if pa.types.is_map(arrow):
        return types.mapping(spark_type(arrow.key_type), spark_type(arrow.item_type))
    if pa.types.is_struct(arrow):
        return types.struct(Column(field.name, spark_type(field.type)) for field in arrow)
    if hasattr(arrow, "value_type"):
        return types.array(spark_type(arrow.value_type))
    if hasattr(arrow, "storage_type"):
        return spark_type(arrow.storage_type)
    if pa.types.is_fixed_size_binary(arrow):
        return types.BINARY
    return _SPARK_TYPES.get(str(arrow), types.STRING)


def spark_schema(arrow: pa.Schema) -> Schema:
    return tuple(Column(field.name, spark_type(field.type), field.nullable) for field in arrow)


def from_numpy(numbers: np.ndarray) -> pa.Array:
    """Like `pa.array`, which would import pandas and so double the time of a first small job."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    """A few texts as an Arrow array, also without importing pandas."""
    encoded = [(text or "").encode() for text in texts]
    present = np.packbits([text is not None for text in texts] or [False], bitorder="little")
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [pa.py_buffer(part) for part in (present, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def tuples_of(rows: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*map(_values_of, rows.columns), strict=True))


def _values_of(column: pa.ChunkedArray) -> list[Any]:
    """Like `to_pylist`, which would import pandas to attach a zone, and fail at the end of 9999 west of Greenwich."""
    zone = getattr(column.type, "tz", None)
    if not (zone and zone[0].isalpha() and column.type.unit == "us"):
        return list(column.to_pylist())
    moments = column.cast(pa.int64()).to_pylist()
    return [None if micros is None else _moment(timedelta(microseconds=micros), ZoneInfo(zone)) for micros in moments]


def _moment(since_1970: timedelta, zone: ZoneInfo) -> datetime:
    try:
        return (_EPOCH + since_1970).astimezone(zone)
    except OverflowError:  # In UTC it may lie in the year 0 or 10000.
        day = timedelta(1 if since_1970.days > 0 else -1)
        return (_EPOCH + (since_1970 - day)).astimezone(zone) + day


class ArrowStream:
    """Arrow batches that start again for each scan, so that no plan finds them used up."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._schema, self._batches = schema, batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()
