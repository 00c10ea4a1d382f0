"""Avro container files."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, ClassVar

from guzzle_connectors.extras import from_extra
from guzzle_connectors.formats.row_numbers import numbered
from guzzle_connectors.mixed_values import as_text
from guzzle_magic.config.asks import rare
from guzzle_magic.config.model import ignored
from guzzle_magic.errors import DataError, GuzzleError
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile
from guzzle_magic.sql import types
from guzzle_magic.sql.types import STRING, Column, Schema, Type

BATCH_ROWS = 20_000
_PLAIN = {
    "null": types.VOID,
    "boolean": types.BOOLEAN,
    "int": types.INT,
    "long": types.BIGINT,
    "float": types.FLOAT,
    "double": types.DOUBLE,
    "bytes": types.BINARY,
    "fixed": types.BINARY,
    "string": STRING,
    "enum": STRING,
}
_LOGICAL = {
    "date": types.DATE,
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), types.TIMESTAMP),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros"), types.TIMESTAMP_NTZ),
    **dict.fromkeys(("uuid", "time-millis", "time-micros"), STRING),
}


class Avro(Format):
    """Avro files. A union of several types, or a record that holds itself, is read as text."""

    position_unit: ClassVar[str] = "record"

    compression: str = ignored("snappy", "a file names its own codec.")

    asks: ClassVar = {"date_format": rare()}

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        with _records(file) as records:
            record = _type_of(records.writer_schema, {})
        if record.kind != "struct":
            raise DataError(f"The file holds {record} values, not records.", where=file.name)
        return OpenedFile(file, record.children, partial(_batches, file, record.children))


@contextmanager
def _records(file: SourceFile) -> Iterator[Any]:
    fastavro = from_extra("formats", "fastavro")
    try:
        with io.BufferedReader(file.open(), 2**20) as stream:
            yield fastavro.reader(stream)
    except GuzzleError:
        raise
    except Exception as error:  # fastavro and its codecs share no base class.
        what = f"The file cannot be read as Avro: {error or type(error).__name__}"
        raise DataError(what, where=file.name, cure="Check that it is complete.") from error


def _batches(file: SourceFile, schema: Schema) -> Iterator[Batch]:
    import pyarrow as pa

    from guzzle_connectors.formats.calendars import Calendar
    from guzzle_magic.sql.arrow import arrow_type

    record = types.struct(schema)

    def columns(chunk: list[Any]) -> Any:
        try:
            return pa.array(chunk, arrow_type(record)).flatten()
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.array(list(map(_with_text(record), chunk)), arrow_type(record)).flatten()

    with _records(file) as records:
        _leave_as_stored(records.writer_schema)
        calendar, names = Calendar.of(records.metadata), [column.name for column in schema]
        chunks = map(columns, iter(lambda: list(islice(records, BATCH_ROWS)), []))
        yield from numbered(calendar.corrected(file, names, chunk) for chunk in chunks)


def _leave_as_stored(schema: Any) -> None:
    """Keeps fastavro from making Python's dates and durations, which hold less than Avro's and Arrow's."""
    if isinstance(schema, list) and len(options := [option for option in schema if option != "null"]) == 1:
        _leave_as_stored(options[0])
    elif isinstance(schema, dict):
        if schema.get("logicalType") in ("date", "timestamp-micros", "local-timestamp-micros", "duration"):
            del schema["logicalType"]
        for part in (*schema.get("fields", ()), *(schema.get(key) for key in ("type", "items", "values"))):
            _leave_as_stored(part)


def _type_of(schema: Any, named: dict[str, Type]) -> Type:
    if isinstance(schema, str):
        return _PLAIN.get(schema) or named.get(schema.rpartition(".")[2], STRING)
    if isinstance(schema, list):
        options = {_type_of(option, named) for option in schema} - {types.VOID}
        return options.pop() if len(options) == 1 else STRING
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal":
        fits = schema["precision"] <= types.MAX_PRECISION
        found = types.decimal(schema["precision"], schema.get("scale", 0)) if fits else STRING
    elif kind == "record":
        found = types.struct(Column(field["name"], _type_of(field["type"], named)) for field in schema["fields"])
    elif kind == "array":
        found = types.array(_type_of(schema["items"], named))
    elif kind == "map":
        found = types.mapping(STRING, _type_of(schema["values"], named))
    else:
        found = _LOGICAL.get(logical) or _type_of(kind, named)
    named[schema.get("name", "").rpartition(".")[2]] = found
    return found


def _with_text(type_: Type) -> Callable[[Any], Any]:
    """Makes text of the values that stand where the type has a string."""
    inner = {child.name: _with_text(child.type) for child in type_.children}

    def convert(value: Any) -> Any:
        if value is None:
            return None
        if type_.kind == "struct":
            return {name: fit(value[name]) for name, fit in inner.items()}
        if type_.kind == "array":
            return list(map(inner["element"], value))
        if type_.kind == "map":
            return {key: inner["value"](item) for key, item in value.items()}
        return as_text(value) if type_ == STRING else value

    return convert
