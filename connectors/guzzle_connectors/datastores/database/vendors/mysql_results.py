"""Reads a MySQL result into typed Arrow columns, a block of rows at a time.

PyMySQL logs in, sends the query and reads the column definitions. It would then make a Python object of every cell,
which takes ten times as long as the server. So the rows are taken from its socket here.

In the text protocol a packet is a length of three bytes, a sequence number, and one row. Each cell of the row is a
length and that many bytes. The result ends with a packet that starts with EOF or ERROR.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from io import BufferedReader
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.constants.CR import CR_SERVER_LOST
from pymysql.err import OperationalError, raise_mysql_exception

from guzzle_connectors.datastores.database.column_types import number_type
from guzzle_connectors.datastores.database.rows import Columns, ResultSet
from guzzle_magic.plugins.engines import PROBLEM, RECORD
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import Schema, Type

UNSIGNED_BIGINT = types.decimal(20, 0)
DECIMALS = (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL)
_BINARY_CHARSET = 63
_TYPES = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG), types.BIGINT),
    **dict.fromkeys((FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR), types.BIGINT),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), types.TIMESTAMP_NTZ),
    **dict.fromkeys((FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE), types.DATE),
    **dict.fromkeys((FIELD_TYPE.TIME, FIELD_TYPE.JSON, FIELD_TYPE.NULL), types.STRING),
    FIELD_TYPE.FLOAT: types.FLOAT,
    FIELD_TYPE.DOUBLE: types.DOUBLE,
}


BLOCK_BYTES = 4 * 2**20
_READ_BYTES = 2**20
_HEADER = 4
_LONGEST = 0xFFFFFF
"""A packet of this length goes on in the next."""
_NULL, _EOF, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
"""A cell that starts with one of these has its length in that many further bytes."""


def read_blocks(stream: BufferedReader, width: int) -> Iterator[list[pa.Array]]:
    """Binary columns, up to the end of a result that is the last one of its statement."""
    has_ended = False
    while not has_ended:
        block, starts = bytearray(), list[int]()
        while len(block) < BLOCK_BYTES and not has_ended:
            _read_packets(stream, block, starts)
            last = starts[-1] + _HEADER
            if block[last] == _ERROR:
                raise_mysql_exception(bytes(block[last:]))
            if has_ended := block[last] == _EOF and len(block) - last < 9:  # A row that starts so is longer.
                starts.pop()
        if starts:
            yield _columns(block, np.array(starts, np.int32) + _HEADER, width)


def _read_packets(stream: BufferedReader, block: bytearray, starts: list[int]) -> None:
    """Adds at least one packet, and all of the last."""
    position, length = len(block), 0
    block += _read(stream, _READ_BYTES, exactly=False)
    header, note = struct.Struct("<I").unpack_from, starts.append
    while position < len(block):
        block += _read(stream, position + _HEADER - len(block))
        last_header = len(block) - _HEADER
        while position <= last_header:  # The one step for each row.
            note(position)
            length = header(block, position)[0] & _LONGEST
            position += _HEADER + length
    block += _read(stream, position - len(block))
    while length == _LONGEST:  # Only the last can be that long, since a read is shorter.
        length = header(_read(stream, _HEADER))[0] & _LONGEST
        block += _read(stream, length)


def _read(stream: BufferedReader, size: int, *, exactly: bool = True) -> bytes:
    if size <= 0:
        return b""
    try:
        data = stream.read(size) if exactly else stream.read1(size)
    except OSError:
        data = b""
    if len(data) < (size if exactly else 1):
        raise OperationalError(CR_SERVER_LOST, "The connection was lost before the last row")
    return data


def _columns(block: bytearray, cells: np.ndarray, width: int) -> list[pa.Array]:
    """`cells` has the position of each row's next cell, and moves on by one column at a time."""
    data, buffer, columns = np.frombuffer(block, np.uint8), pa.py_buffer(block), []
    values = np.arange(0, 2 * len(cells), 2, dtype=np.int32)
    for _ in range(width):
        first = data[cells]
        starts, lengths, is_null = cells + 1, first.astype(np.int32), None
        if first.max() >= _NULL:
            lengths[is_null := first == _NULL] = 0
            for mark, size in _LENGTH_BYTES.items():
                rows = np.flatnonzero(first == mark)
                # No value reaches 2 GB, so four bytes hold any length.
                lengths[rows] = sum(data[starts[rows] + n].astype(np.int32) << 8 * n for n in range(min(size, 4)))
                starts[rows] += size
        cells = starts + lengths
        # Seen as an array, the block holds each value and then the gap before the next row's.
        offsets = pa.py_buffer(np.column_stack([starts, cells]))
        with_gaps = pa.Array.from_buffers(pa.binary(), 2 * len(cells) - 1, [None, offsets, buffer])
        columns.append(with_gaps.take(pa.array(values, mask=is_null)))
    return columns


def sent_type(field: Any) -> Type:
    """The type of a column as the server sends it. A TIMESTAMP is then a time in the session's zone."""
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code in DECIMALS:
        return number_type(field.length - bool(field.scale) - (not is_unsigned), field.scale)
    if field.type_code == FIELD_TYPE.LONGLONG and is_unsigned:
        return UNSIGNED_BIGINT
    return _TYPES.get(field.type_code, types.BINARY if field.charsetnr == _BINARY_CHARSET else types.STRING)


def bits_type(bits: int) -> Type:
    return types.BOOLEAN if bits == 1 else types.BIGINT if bits < 64 else UNSIGNED_BIGINT


def typed_rows(schema: Schema, blocks: Iterable[Columns]) -> ResultSet:
    return ResultSet((*schema, PROBLEM, RECORD), (_typed_block(schema, block) for block in blocks))


def _typed_block(schema: Schema, block: Columns) -> Columns:
    """A row with a date that does not exist, such as 0000-00-00, has a PROBLEM and a NULL in its place."""
    cells = [
        values if column.type == types.BINARY else values.cast(pa.string()) if column.type == types.STRING
        else values.view(pa.string())
        for column, values in zip(schema, block, strict=True)
    ]  # fmt: skip
    typed, problem = [], pa.nulls(len(block[0]))
    for column, texts in zip(schema, cells, strict=True):
        try:
            typed.append(_cast(texts, column.type))
        except pa.ArrowInvalid:
            if not column.type.is_temporal:
                raise
            is_invalid = _are_no_dates(texts)
            typed.append(_cast(pc.if_else(is_invalid, None, texts), column.type))
            message = pc.binary_join_element_wise(f"{column.name}: '", texts, f"' is not a valid {column.type}", "")
            problem = pc.coalesce(problem.cast(pa.string()), pc.if_else(is_invalid, message, None))
    return [*typed, problem, problem if problem.type == pa.null() else _records(cells, problem)]


def _cast(texts: pa.Array, type_: Type) -> pa.Array:
    if not type_.is_temporal:
        return texts.cast(arrow_type(type_))
    values = texts.cast(arrow_type(types.TIMESTAMP_NTZ if type_ == types.TIMESTAMP else type_))
    if pc.less(pc.min(values), pa.scalar(date.min).cast(values.type)).as_py():
        raise pa.ArrowInvalid("the year 0")
    return values.view(arrow_type(type_))  # An instant has been selected as its time in UTC.


def _are_no_dates(texts: pa.Array) -> pa.Array:
    days = pc.utf8_slice_codeunits(texts, 0, len("2000-01-01"))
    invalid = [day for day in days.unique().drop_null().to_pylist() if not _is_date(day)]
    return pc.is_in(days, pa.array(invalid, pa.string()))


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False


def _records(cells: Sequence[pa.Array], problem: pa.Array) -> pa.Array:
    """The text of the rows that have a problem, for the reject table."""
    texts = (values for values in cells if values.type == pa.string())
    return pc.if_else(problem.is_valid(), pc.binary_join_element_wise(*texts, ",", null_handling="replace"), None)
