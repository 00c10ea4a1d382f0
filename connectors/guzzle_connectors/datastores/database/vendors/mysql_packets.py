"""Cuts the packets of a MySQL result into Arrow columns, a block of rows at a time.

PyMySQL logs in, sends the query and reads the column definitions. It would then make a Python object of every cell,
which takes ten times as long as the server. So the rows are taken from its socket here.

In the text protocol a packet is a length of three bytes, a sequence number, and one row. Each cell of the row is
a length and that many bytes. The result ends with a packet that starts with EOF or ERROR.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import BufferedReader

import numpy as np
import pyarrow as pa
from pymysql.constants.CR import CR_SERVER_LOST
from pymysql.err import OperationalError, raise_mysql_exception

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
