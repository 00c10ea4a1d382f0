"""Brings the batches of several files under one schema, each row with its file and position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from guzzle_magic.engines.arrow_casts import can_preparse, preparse, widen, without_codes
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import READ_COLUMNS, Engine, FileRead, Relation, preparsed
from guzzle_magic.plugins.formats import Batch
from guzzle_magic.sql.arrow import arrow_schema, from_numpy
from guzzle_magic.sql.types import TIMESTAMP, TIMESTAMP_NTZ, Column, Schema
from guzzle_magic.system.threads import map_ahead

SMALL_INPUT_BYTES = 8 * 2**20
"""For each column that has to be parsed."""
MOST_KEPT_BYTES = 768 * 2**20
GROUP_CELLS = 50_000
GROUP_BYTES = 2**20

_Group = list[tuple[int, Batch]]
"""Batches that are cast as one, each with its file's index."""


class FileBatches:
    def __init__(self, request: FileRead, indexes: Sequence[int] | None = None) -> None:
        """`indexes` picks some of the request's files."""
        self._request = request
        self._files = {index: request.files[index] for index in indexes or range(len(request.files))}
        self._types = arrow_schema(request.schema).types
        self._parsed = {
            index: Column(preparsed(column.name), TIMESTAMP_NTZ if type_ == TIMESTAMP else type_)
            for index, column in enumerate(request.schema)
            if (type_ := request.expected_types.get(column.name)) and can_preparse(column.type, type_)
        }
        self.schema = (*request.schema, *self._parsed.values(), *READ_COLUMNS)
        self.arrow_schema = arrow_schema(self.schema)
        self.rows_by_file: dict[int, int] = {}
        self._all: list[pa.RecordBatch] | None = None

    def read_now_if_small(self) -> None:
        """Reads a small input at once, to find the columns that Arrow parses fully and that need no SQL checks."""
        size = sum(source.opened.file.size for source in self._files.values())
        if size <= SMALL_INPUT_BYTES * max(len(self._parsed), 1):
            self.schema = self._knowing_complete(self._keeping(self._streamed()))

    def _keeping(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Keeps the batches for a second read, unless they outgrow MOST_KEPT_BYTES, as a compressed file's may."""
        kept: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            size += batch.get_total_buffer_size()
            kept.append(batch)
            if size > MOST_KEPT_BYTES:
                kept.clear()
            yield batch
        self._all = kept if size <= MOST_KEPT_BYTES else None

    def __call__(self) -> Iterator[pa.RecordBatch]:
        return self._streamed() if self._all is None else iter(self._all)

    def _streamed(self) -> Iterator[pa.RecordBatch]:
        # Reading a file is serial, so the casts are done beside it.
        for batches in map_ahead(self._widened, self._groups()):
            yield from batches

    def head(self, engine: Engine, most_rows: int) -> Relation:
        batches: list[pa.RecordBatch] = []
        for file, batch in self._read():
            batches += self._widened([(file, _first(batch, most_rows - sum(map(len, batches))))])
            if sum(map(len, batches)) >= most_rows:
                break
        rows = engine.from_arrow(pa.Table.from_batches(batches, self.arrow_schema))
        return replace(rows, schema=self._knowing_complete(batches))

    def _knowing_complete(self, batches: Iterable[pa.RecordBatch]) -> Schema:
        complete = {column.name: index for index, column in self._parsed.items()}
        for batch in batches:
            complete = {name: n for name, n in complete.items() if batch[name].null_count == batch[n].null_count}
        return tuple(replace(column, nullable=column.name not in complete) for column in self.schema)

    def _groups(self) -> Iterator[_Group]:
        """A batch has a fixed cost, which thousands of small files should not each pay."""
        group: _Group = []
        cells = size = 0
        for index, batch in self._read():
            group.append((index, batch))
            cells += (len(batch.positions) + len(batch.malformed)) * len(self._types)
            size += batch.file_bytes or self._files[index].opened.file.size
            if cells >= GROUP_CELLS or size >= GROUP_BYTES:
                yield group
                group, cells, size = [], 0, 0
        if group:
            yield group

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
                raise DataError(f"The file cannot be read: {error}", where=file.name) from error
            self.rows_by_file[index] = rows
            done += file.size

    def _widened(self, group: _Group) -> list[pa.RecordBatch]:
        widened = []
        if filled := [(file, batch) for file, batch in group if len(batch.positions)]:
            parts = zip(*(self._columns(file, batch) for file, batch in filled), strict=True)
            columns = [pa.concat_arrays(part) if len(part) > 1 else part[0] for part in parts]
            files = np.repeat([file for file, _ in filled], [len(batch.positions) for _, batch in filled])
            positions = np.concatenate([batch.positions for _, batch in filled])
            widened.append(self._batch(columns, files, positions, [pa.nulls(len(files), pa.string())] * 2))
        if bad := [(file, r.position, r.reason, r.text) for file, batch in group for r in batch.malformed]:
            indexes, lines, reasons, texts = zip(*bad, strict=True)
            nothing = [pa.nulls(len(bad), type_) for type_ in self._types]
            widened.append(
                self._batch(nothing, np.array(indexes), np.array(lines), [pa.array(reasons), pa.array(texts)])
            )
        return widened

    def _columns(self, file: int, batch: Batch) -> list[pa.Array]:
        source = self._files[file]
        columns = []
        try:
            for index, type_ in zip(source.sources, self._types, strict=True):
                rows = len(batch.positions)
                columns.append(pa.nulls(rows, type_) if index is None else widen(batch.columns[index], type_))
        except pa.ArrowException as error:
            what = f"Its column '{self.schema[len(columns)].name}' does not go with the other files': {error}"
            raise DataError(what, where=source.opened.file.name, cure="Load it on its own.") from error
        return columns

    def _batch(
        self, columns: Sequence[pa.Array], files: np.ndarray, positions: np.ndarray, reasons: Sequence[pa.Array]
    ) -> pa.RecordBatch:
        parsed = [preparse(columns[index], column.type) for index, column in self._parsed.items()]
        for place, index in enumerate(self._parsed):
            if self._request.schema[index].name not in self._request.declared:
                parsed[place] = without_codes(columns[index], parsed[place])
        origin = [from_numpy(files.astype(np.int32)), from_numpy(positions.astype(np.int64))]
        return pa.RecordBatch.from_arrays([*columns, *parsed, *origin, *reasons], schema=self.arrow_schema)


def _first(batch: Batch, rows: int) -> Batch:
    columns = [column[:rows] for column in batch.columns]
    return Batch(columns, batch.positions[:rows], batch.malformed[: max(rows - len(batch.positions), 0)])
