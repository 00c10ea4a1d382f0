"""Brings the batches of several files under one schema, each row with its file and position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

# Importing these from pyarrow.compute would take as long as a small job.
from pyarrow._compute import CastOptions, call_function

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import PROBLEM, READ_COLUMNS, Engine, FileRead, Relation, preparsed
from guzzle_magic.plugins.formats import Batch
from guzzle_magic.sql.arrow import arrow_schema, arrow_type, from_numpy
from guzzle_magic.sql.types import DATE, DOUBLE, STRING, TIMESTAMP, TIMESTAMP_NTZ, VOID, Column, Schema, Type
from guzzle_magic.system.threads import map_ahead

SMALL_INPUT_BYTES = 8 * 2**20
"""For each column that has to be parsed."""
MOST_KEPT_BYTES = 768 * 2**20
GROUP_CELLS = 50_000
GROUP_BYTES = 2**20
PROBED_ROWS, PROBE_FROM_ROWS = 50, 5000

_Group = list[tuple[int, Batch]]
"""Batches that are cast as one, each with its file's index."""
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
        """The schema with what the rows show: which parsed columns are complete, and whether no line is malformed."""
        complete, is_well_formed = {column.name: index for index, column in self._parsed.items()}, True
        for batch in batches:
            complete = {name: n for name, n in complete.items() if batch[name].null_count == batch[n].null_count}
            is_well_formed &= batch[PROBLEM.name].null_count == len(batch)
        problem = replace(PROBLEM, type=VOID) if is_well_formed else PROBLEM
        return tuple(problem if c == PROBLEM else Column(c.name, c.type, c.name not in complete) for c in self.schema)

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
        earlier_rows = 0
        for index, source in self._files.items():
            file, rows, seen = source.opened.file, 0, 0
            try:
                for batch in source.opened.read():
                    rows += len(batch.positions) + len(batch.malformed)
                    seen += batch.file_bytes
                    self._request.on_progress((done + min(seen, file.size)) / total, earlier_rows + rows)
                    yield index, batch
            except (OSError, pa.ArrowException) as error:
                raise DataError(f"The file cannot be read: {error}", where=file.name) from error
            self.rows_by_file[index] = rows
            done, earlier_rows = done + file.size, earlier_rows + rows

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


def widen(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Casts a file's column to the type that it shares with the other files."""
    if values.type == type_:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), type_)
    # Older Arrow releases cannot pair a struct's fields by name.
    if pa.types.is_struct(values.type) and pa.types.is_struct(type_):
        given = {field.name.lower(): child for field, child in zip(values.type, values.flatten(), strict=True)}
        children = [widen(given.get(field.name.lower(), pa.nulls(len(values))), field.type) for field in type_]
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=values.is_null())
    if pa.types.is_map(values.type) and pa.types.is_map(type_):
        values = pa.concat_arrays([values]) if values.offset else values
        fields = [type_.key_field, type_.item_field]
        parts = [widen(part, field.type) for part, field in zip(values.values.flatten(), fields, strict=True)]
        entries = pa.StructArray.from_arrays(parts, fields=fields)
        return pa.Array.from_buffers(type_, len(values), values.buffers()[:2], children=[entries])
    if pa.types.is_list(values.type) and pa.types.is_list(type_):
        values = pa.concat_arrays([values]) if values.offset else values
        elements = widen(values.values, type_.value_type)
        return pa.Array.from_buffers(type_, len(values), values.buffers()[:2], children=[elements])
    if pa.types.is_duration(values.type):  # As text, a bare count would lose its unit.
        parts = [call_function("cast", [values], CastOptions(type_)), pa.scalar(values.type.unit), pa.scalar(" ")]
        return call_function("binary_join_element_wise", parts)
    # Delta keeps microseconds. Any other loss is an error.
    return call_function("cast", [values], CastOptions(type_, allow_time_truncate=True))


def can_preparse(source: Type, target: Type) -> bool:
    if source == DOUBLE:
        return target.is_decimal and target.scale <= DOUBLE_DIGITS
    if source.is_integer:
        return target.is_integer and target != source
    return source == STRING and (target.is_integer or target.is_decimal or target in (DOUBLE, DATE, TIMESTAMP))


def preparse(values: pa.Array, type_: Type) -> pa.Array:
    """The values that surely fit the type, and NULL for any that are left to the checks."""
    if values.null_count == len(values):
        parsed = None
    elif values.type == pa.float64():
        parsed = _from_doubles(values, type_)
    else:
        parsed = _from_texts(values, type_) if values.type == pa.string() else _strictly(values, type_)
    return pa.nulls(len(values), arrow_type(type_)) if parsed is None else parsed


def _from_texts(texts: pa.Array, type_: Type) -> pa.Array | None:
    """Arrow's casts are strict and three times as fast as the checks' SQL, but all or nothing."""
    # A cast that fails still goes through every value, and words an error for each bad one.
    if len(texts) > PROBE_FROM_ROWS and _strictly(texts[:PROBED_ROWS], type_) is None:
        return None
    # Arrow would take 0x10 for sixteen, and 1e999 for infinity.
    letters = (b"x", b"X") if type_.is_integer else (b"e", b"E") if type_.is_numeric else ()
    data = texts.buffers()[2].to_pybytes() if letters else b""
    parsed = None if any(letter in data for letter in letters) else _strictly(texts, type_)
    return _without(parsed, _may_have_lost_digits(texts, parsed)) if parsed is not None and type_ == DOUBLE else parsed


def without_codes(texts: pa.Array, parsed: pa.Array) -> pa.Array:
    """Sets NULL for codes such as 007 or +44, so that the SQL checks decide about them."""
    if texts.type != pa.string() or pa.types.is_temporal(parsed.type) or parsed.null_count == len(parsed):
        return parsed
    offsets, data = _offsets(texts), np.frombuffer(texts.buffers()[2], np.uint8)
    first = data.take(offsets[:-1], mode="clip")
    rows = np.flatnonzero(first <= ord("0"))  # Signs come before the digits.
    starts = offsets[rows] + (first[rows] == ord("-"))
    has_more = (starts + 1 < offsets[rows + 1]) & (data.take(starts + 1, mode="clip") != ord("."))
    is_padded = (data.take(starts, mode="clip") == ord("0")) & has_more
    return _without(parsed, rows[is_padded | (first[rows] == ord("+"))])


def _may_have_lost_digits(texts: pa.Array, doubles: pa.Array) -> np.ndarray:
    """The rows with more than 17 digits, or beyond the integers that a double has without gaps."""
    lengths = np.diff(_offsets(texts))
    rows = np.flatnonzero(lengths > DOUBLE_DIGITS)
    values = np.frombuffer(doubles.buffers()[1], np.float64, len(doubles), 8 * doubles.offset)[rows]
    with np.errstate(all="ignore"):
        leading_zeros = np.maximum(-np.floor(np.log10(np.abs(values))), 0)
    digits = lengths[rows] - (values < 0) - len(".") - leading_zeros
    return rows[(digits > 17) | (np.abs(values) >= 2**53)]


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def _without(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """With NULL in those rows."""
    if not len(rows):
        return values
    is_dropped = np.zeros(len(values), bool)
    is_dropped[rows] = True
    return values.take(pa.array(np.arange(len(values)), mask=is_dropped))


def _strictly(values: pa.Array, type_: Type) -> pa.Array | None:
    try:
        return call_function("cast", [values], CastOptions(arrow_type(type_)))
    except pa.ArrowInvalid:
        return None


def _from_doubles(numbers: pa.Array, type_: Type) -> pa.Array:
    """Casts the doubles that stand exactly for a short decimal, and gives NULL for the others."""
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    with np.errstate(all="ignore"):
        units = np.rint(values * 10.0**type_.scale)
        fits = (units / 10.0**type_.scale == values) & (np.abs(units) < 10.0 ** min(type_.precision, DOUBLE_DIGITS))
    if numbers.null_count:
        fits &= numbers.is_valid().to_numpy(zero_copy_only=False)
    low = np.where(fits, units, 0).astype(np.int64)
    buffers = [np.packbits(fits, bitorder="little"), np.column_stack([low, low >> 63])]
    return pa.Array.from_buffers(arrow_type(type_), len(numbers), list(map(pa.py_buffer, buffers)))
