"""Writes delimited text and JSON with DuckDB."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import duckdb
import pyarrow as pa

from guzzle_connectors.formats.unpacking import compression_of
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Format
from guzzle_magic.sql.patterns import split_pattern, strftime_format
from guzzle_magic.sql.translation.values import identifier, string


def copy_to(path: Path, rows: pa.RecordBatchReader, spelling: Format, options: Mapping[str, str]) -> None:
    zone = next((type_.tz for type_ in rows.schema.types if pa.types.is_timestamp(type_) and type_.tz), "UTC")
    options = {**options, "COMPRESSION": compression_of(path.name) or "uncompressed"}
    columns = ", ".join(f"{_spelled(field, spelling)} AS {identifier(field.name)}" for field in rows.schema)
    settings = ", ".join(f"{name} {string(value)}" for name, value in options.items())
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("incoming", rows)
        try:
            database.execute(f"SET TimeZone = {string(zone)}")
            database.execute(f"COPY (SELECT {columns} FROM incoming) TO {string(str(path))} ({settings})")
        except duckdb.Error as error:
            raise DataError(f"The file cannot be written: {str(error).splitlines()[0]}") from None


def _spelled(field: pa.Field, spelling: Format) -> str:
    name, type_ = identifier(field.name), field.type
    pattern = spelling.date_format if pa.types.is_date(type_) else spelling.timestamp_format
    if pattern and (pa.types.is_date(type_) or pa.types.is_timestamp(type_)):
        return f"strftime({name}, {string(strftime_format(split_pattern(pattern)))})"
    if spelling.decimal_separator == "," and (pa.types.is_floating(type_) or pa.types.is_decimal(type_)):
        return f"replace(CAST({name} AS VARCHAR), '.', ',')"
    return name
