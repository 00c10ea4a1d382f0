"""Brings the batches of several files under one schema, each row with its file and position."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import READ_COLUMNS, Engine, FileRead, Relation, preparsed
from guzzle_magic.plugins.formats import Batch
from guzzle_magic.sql.arrow import arrow_schema, arrow_type, from_numpy
from guzzle_magic.sql.types import DATE, DOUBLE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Column, Schema, Type

SMALL_INPUT_BYTES = 2 * 2**20
"""For each column that has to be parsed."""
MOST_KEPT_BYTES = 256 * 2**20
BATCHES_AHEAD = 2
DOUBLE_DIGITS = 15


class FileBatches:
    def __init__(self, request: FileRead, indexes: Sequence[int] | None = None) -> None:
        """`indexes` picks some of the request's files."""
        self._request = request
        self._files = {index: request.files[index] for index in indexes or range(len(request.files))}
        self._types = arrow_schema(request.schema).types
        self._parsed = {
            index: Column(preparsed(column.name), TIMESTAMP_NTZ if type_ == TIMESTAMP else type_)
            for index, column in enumerate(request.schema)
            if (type_ := request.expected_types.get(column.name)) and _can_preparse(column.type, type_)
        }
        self.schema = (*request.schema, *self._parsed.values(), *READ_COLUMNS)
        self.arrow_schema = arrow_schema(self.schema)
        self.rows_by_file: dict[int, int] = {}
        self._all: list[pa.RecordBatch] | None = None

    def read_now_if_small(self) -> None:
        """Planning a column's checks takes longer than reading a small file. This finds which are not needed."""
        size = sum(source.opened.file.size for source in self._files.values())
        if size <= SMALL_INPUT_BYTES * max(len(self._parsed), 1):
            self._all = list(self._streamed()) if size <= MOST_KEPT_BYTES else None
            self.schema = self._knowing_complete(self())

    def __call__(self) -> Iterator[pa.RecordBatch]:
        return self._streamed() if self._all is None else iter(self._all)

    def _streamed(self) -> Iterator[pa.RecordBatch]:
        # Reading a file is serial, so the casts are done beside it.
        ahead: deque[Future[list[pa.RecordBatch]]] = deque()
        with ThreadPoolExecutor(BATCHES_AHEAD) as pool:
            for file, batch in self._read():
                ahead.append(pool.submit(self._widened, file, batch))
                if len(ahead) > BATCHES_AHEAD:
                    yield from ahead.popleft().result()
            for widened in ahead:
                yield from widened.result()

    def head(self, engine: Engine, most_rows: int) -> Relation:
        batches = [
            part for file, batch in islice(self._read(), 1) for part in self._widened(file, _first(batch, most_rows))
        ]
        rows = engine.from_arrow(pa.Table.from_batches(batches, self.arrow_schema))
        return replace(rows, schema=self._knowing_complete(batches))

    def _knowing_complete(self, batches: Iterable[pa.RecordBatch]) -> Schema:
        complete = {column.name: index for index, column in self._parsed.items()}
        for batch in batches:
            complete = {name: n for name, n in complete.items() if batch[name].null_count == batch[n].null_count}
        return tuple(replace(column, nullable=column.name not in complete) for column in self.schema)

    def _read(self) -> Iterator[tuple[int, Batch]]:
        total, done = sum(source.opened.file.size for source in self._files.values()) or 1, 0
        for index, source in self._files.items():
            file, rows, seen = source.opened.file, 0, 0
            try:
                for batch in source.opened.read():
                    rows += len(batch.positions) + len(batch.malformed)
                    seen += batch.file_bytes
                    self._request.on_progress((done + min(seen, file.size)) / total)
                    yield index, batch
            except (OSError, pa.ArrowException) as error:
                raise DataError(f"The file cannot be read: {error}", where=file.name) from None
            self.rows_by_file[index] = rows
            done += file.size

    def _widened(self, file: int, batch: Batch) -> list[pa.RecordBatch]:
        source, widened = self._request.files[file], []
        if rows := len(batch.positions):
            try:
                columns = [
                    pa.nulls(rows, type_) if index is None else _cast(batch.columns[index], type_)
                    for index, type_ in zip(source.sources, self._types, strict=True)
                ]
            except pa.ArrowException as error:
                what = f"Its types do not go with the other files': {error}"
                raise DataError(what, where=source.opened.file.name, cure="Load it on its own.") from None
            widened.append(self._batch(columns, file, batch.positions, [pa.nulls(rows, pa.string())] * 2))
        if bad := batch.malformed:
            reasons = [pa.array([record.reason for record in bad]), pa.array([record.text for record in bad])]
            positions = np.array([record.position for record in bad])
            widened.append(self._batch([pa.nulls(len(bad), t) for t in self._types], file, positions, reasons))
        return widened

    def _batch(
        self, columns: Sequence[pa.Array], file: int, positions: np.ndarray, reasons: Sequence[pa.Array]
    ) -> pa.RecordBatch:
        parsed = [_preparse(columns[index], column.type) for index, column in self._parsed.items()]
        origin = [from_numpy(np.full(len(positions), file, np.int32)), from_numpy(positions.astype(np.int64))]
        return pa.RecordBatch.from_arrays([*columns, *parsed, *origin, *reasons], schema=self.arrow_schema)


def _first(batch: Batch, rows: int) -> Batch:
    columns = [column[:rows] for column in batch.columns]
    return Batch(columns, batch.positions[:rows], batch.malformed[: max(rows - len(batch.positions), 0)])


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    if values.type == type_:
        return values
    import pyarrow.compute as pc

    # Delta keeps microseconds. Any other loss is an error.
    return values.cast(options=pc.CastOptions(type_, allow_time_truncate=True))


def _can_preparse(source: Type, target: Type) -> bool:
    if source == DOUBLE:
        return target.is_decimal and target.scale <= DOUBLE_DIGITS
    return source == STRING and (target.is_integer or target.is_decimal or target in (DOUBLE, DATE, TIMESTAMP))


def _decimals(numbers: pa.Array, type_: Type) -> pa.Array:
    """The doubles that are exactly the nearest to a short decimal. SQL would find out by way of text."""
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    with np.errstate(all="ignore"):
        units = np.rint(values * 10.0**type_.scale)
        fits = (units / 10.0**type_.scale == values) & (np.abs(units) < 10.0 ** min(type_.precision, DOUBLE_DIGITS))
    if numbers.null_count:
        fits &= numbers.is_valid().to_numpy(zero_copy_only=False)
    low = np.where(fits, units, 0).astype(np.int64)
    buffers = [np.packbits(fits, bitorder="little"), np.column_stack([low, low >> 63])]
    return pa.Array.from_buffers(arrow_type(type_), len(numbers), list(map(pa.py_buffer, buffers)))


def _preparse(texts: pa.Array, type_: Type) -> pa.Array:
    """Arrow's casts are strict and three times as fast as the checks' SQL, but all or nothing."""
    nothing = pa.nulls(len(texts), arrow_type(type_))
    if texts.null_count == len(texts):
        return nothing
    if texts.type == pa.float64():
        return _decimals(texts, type_)
    # Arrow would take 0x10 for sixteen, and 1e999 for infinity.
    letters = (b"x", b"X") if type_.is_integer else (b"e", b"E") if type_.is_numeric else ()
    data = texts.buffers()[2].to_pybytes() if letters else b""
    try:
        return nothing if any(letter in data for letter in letters) else texts.cast(arrow_type(type_))
    except pa.ArrowInvalid:
        return nothing
