"""What Spark, Hive and pandas note in a Parquet file's footer, without which its values would be misread."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.calendars import Calendar
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Expectations, SourceFile, column_key
from guzzle_magic.sql.arrow import arrow_type, from_numpy, spark_schema
from guzzle_magic.sql.types import BIGINT, TIMESTAMP, Column, Schema


class ParquetMetadata:
    def __init__(self, parquet: Any) -> None:
        footer = parquet.metadata.metadata or {}
        self._notes = {key.decode(errors="replace"): text.decode(errors="replace") for key, text in footer.items()}
        self._stored = spark_schema(parquet.schema_arrow)
        is_int96 = [leaf.physical_type == "INT96" for leaf in parquet.schema]
        if any(is_int96):
            self._stored = _with_instants(self._stored, iter(is_int96))
        self._calendar = Calendar.of(self._notes, has_int96=any(is_int96))
        self._has_int96 = any(is_int96)
        # pandas stores an index of evenly spaced integers as its start and step alone.
        indexes = (index for index in self._noted("pandas", "index_columns") if index.get("name"))
        self.ranges = {
            str(index["name"]): (index["start"], index["step"])
            for index in indexes
            if len(range(index["start"], index["stop"], index["step"])) == parquet.metadata.num_rows
            if index["name"] not in parquet.schema_arrow.names
        }
        self.schema = (*self._stored, *(Column(name, BIGINT) for name in self.ranges))

    def refuse_encoded_columns(self, file: SourceFile, expected: Expectations) -> None:
        """Periods and intervals are stored as bare integers, whose meaning only the footer has."""
        kinds = {field.get("name"): field.get("numpy_type") for field in self._noted("pandas", "columns")}
        of_spark = self._noted("org.apache.spark.sql.parquet.row.metadata", "fields")
        kinds |= {field.get("name"): field.get("type") for field in of_spark}
        for name, kind in kinds.items():
            if str(kind).startswith(("period", "interval ")) and column_key(str(name)) not in expected.columns:
                raise DataError(
                    f"The column '{name}' has the type {kind}, which the file stores as a bare count.",
                    where=file.name,
                    cure="Write it as a date or as text. To load the count, list the column in schema.columns.",
                )

    def columns(self, file: SourceFile, batches: Iterable[pa.RecordBatch]) -> Iterator[Sequence[pa.Array]]:
        first, names = 0, [column.name for column in self._stored]
        for batch in batches:
            stored = batch.columns
            if self._has_int96:
                stored = [_as_instants(values, column) for values, column in zip(stored, self._stored, strict=True)]
            rows = np.arange(first, first := first + len(batch))
            indexes = (from_numpy(start + step * rows) for start, step in self.ranges.values())
            yield [*self._calendar.corrected(file, names, stored), *indexes]

    def _noted(self, key: str, part: str) -> list[dict[str, Any]]:
        try:
            return [entry for entry in json.loads(self._notes[key])[part] if isinstance(entry, dict)]
        except (KeyError, TypeError, ValueError):
            return []


def _with_instants(schema: Schema, is_int96: Iterator[bool]) -> Schema:
    """Spark and Hive write instants as INT96, which Arrow takes for local times. `is_int96` is for each leaf."""

    def typed(column: Column) -> Column:
        if column.type.children:
            return replace(column, type=replace(column.type, children=tuple(map(typed, column.type.children))))
        return replace(column, type=TIMESTAMP) if next(is_int96) else column

    return tuple(map(typed, schema))


def _as_instants(values: pa.Array, column: Column) -> pa.Array:
    return values.cast(arrow_type(column.type), safe=False) if "timestamp" in str(column.type) else values
