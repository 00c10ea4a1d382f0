"""Brings the batches of several files under one schema, each row with its file and position."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import READ_COLUMNS, FileInput
from guzzle_magic.plugins.formats import Batch
from guzzle_magic.sql.arrow import arrow_schema, from_numpy
from guzzle_magic.sql.types import Schema


class FileBatches:
    def __init__(self, files: Sequence[FileInput], schema: Schema, on_progress: Callable[[float], None]) -> None:
        self.schema = arrow_schema((*schema, *READ_COLUMNS))
        self.rows_by_file: dict[int, int] = {}
        self._files = files
        self._types = self.schema.types[: len(schema)]
        self._on_progress = on_progress

    def __call__(self) -> Iterator[pa.RecordBatch]:
        total, done = sum(source.opened.file.size for source in self._files) or 1, 0
        for index, source in enumerate(self._files):
            file, rows, seen = source.opened.file, 0, 0
            try:
                for batch in source.opened.read():
                    rows += len(batch.positions) + len(batch.malformed)
                    seen += batch.file_bytes
                    self._on_progress((done + min(seen, file.size)) / total)
                    yield from self._widened(batch, source.sources, index)
            except (OSError, pa.ArrowException) as error:
                raise DataError(f"The file cannot be read: {error}", where=file.name) from None
            self.rows_by_file[index] = rows
            done += file.size

    def head(self, most_rows: int) -> pa.Table:
        return pa.Table.from_batches(list(islice(self(), 1)), self.schema).slice(0, most_rows)

    def _widened(self, batch: Batch, sources: Sequence[int | None], file: int) -> Iterator[pa.RecordBatch]:
        if rows := len(batch.positions):
            columns = [
                pa.nulls(rows, type_) if source is None else _cast(batch.columns[source], type_)
                for source, type_ in zip(sources, self._types, strict=True)
            ]
            yield self._batch(columns, file, batch.positions, [pa.nulls(rows, pa.string())] * 2)
        if bad := batch.malformed:
            reasons = [pa.array([record.reason for record in bad]), pa.array([record.text for record in bad])]
            positions = np.array([record.position for record in bad])
            yield self._batch([pa.nulls(len(bad), type_) for type_ in self._types], file, positions, reasons)

    def _batch(
        self, columns: list[pa.Array], file: int, positions: np.ndarray, reasons: list[pa.Array]
    ) -> pa.RecordBatch:
        origin = [from_numpy(np.full(len(positions), file, np.int32)), from_numpy(positions.astype(np.int64))]
        return pa.RecordBatch.from_arrays([*columns, *origin, *reasons], schema=self.schema)


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    if values.type == type_:
        return values
    if pa.types.is_null(type_):
        return pa.nulls(len(values))
    import pyarrow.compute as pc

    # Delta keeps microseconds. Any other loss is an error.
    return values.cast(options=pc.CastOptions(type_, allow_time_truncate=True))
