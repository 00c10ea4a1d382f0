"""Writes delimited text and JSON with DuckDB."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import duckdb
import pyarrow as pa

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Format
from guzzle_magic.sql.date_patterns import split_pattern, strftime_format
from guzzle_magic.sql.duckdb_quoting import identifier, string
from guzzle_magic.storage.local_files import compression_of


def copy_to(path: Path, rows: pa.RecordBatchReader, spelling: Format, options: Mapping[str, str]) -> None:
    zone = next((type_.tz for type_ in rows.schema.types if pa.types.is_timestamp(type_) and type_.tz), "UTC")
    options = {**options, "COMPRESSION": compression_of(path.name) or "uncompressed"}
    is_json = options["FORMAT"] == "json"
    columns = ", ".join(f"{_spelled(field, spelling, is_json)} AS {identifier(field.name)}" for field in rows.schema)
    settings = ", ".join(f"{name} {string(value)}" for name, value in options.items())
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("incoming", rows)
        try:
            database.execute(f"SET TimeZone = {string(zone)}")
            database.execute(f"COPY (SELECT {columns} FROM incoming) TO {string(str(path))} ({settings})")
        except duckdb.Error as error:
            raise DataError(f"The file cannot be written: {str(error).splitlines()[0]}") from error


def _spelled(field: pa.Field, spelling: Format, is_json: bool) -> str:
    name, type_ = identifier(field.name), field.type
    pattern = spelling.date_format if pa.types.is_date(type_) else spelling.timestamp_format
    if pattern and (pa.types.is_date(type_) or pa.types.is_timestamp(type_)):
        return f"strftime({name}, {string(strftime_format(split_pattern(pattern)))})"
    if spelling.decimal_separator == "," and (pa.types.is_floating(type_) or pa.types.is_decimal(type_)):
        return f"replace(CAST({name} AS VARCHAR), '.', ',')"
    return _in_text(name, type_, is_json)


def _in_text(value: str, type_: pa.DataType, is_json: bool, depth: int = 0) -> str:
    """Spells the values that DuckDB would write in a way that cannot be read back."""
    item = f"item{depth}"

    def inner(part: str, of_type: pa.DataType) -> str:
        return _in_text(part, of_type, is_json, depth + 1)

    if not re.search("binary|float|double", str(type_)):
        return value
    if pa.types.is_binary(type_) or pa.types.is_large_binary(type_):
        return f"'\\x' || hex({value})"
    if pa.types.is_floating(type_) and is_json:  # JSON has no such numbers, so Spark quotes them.
        words = f"CASE WHEN isnan({value}) THEN 'NaN' WHEN {value} > 0 THEN 'Infinity' ELSE '-Infinity' END"
        return f"CASE WHEN NOT isfinite({value}) THEN to_json({words}) ELSE to_json({value}) END"
    if pa.types.is_map(type_):
        entry = f"{{key: {item}.key, value: {inner(f'{item}.value', type_.item_type)}}}"
        return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))"
    if pa.types.is_struct(type_):
        names = ((identifier(field.name), field.type) for field in type_)
        fields = ", ".join(f"{name}: {inner(f'({value}).{name}', of_type)}" for name, of_type in names)
        return f"CASE WHEN {value} IS NOT NULL THEN {{{fields}}} END"
    if pa.types.is_nested(type_):
        return f"list_transform({value}, lambda {item}: {inner(item, type_.value_type)})"
    return value
