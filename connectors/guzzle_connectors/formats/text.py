"""Reads a file as text, for the formats that are text."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Malformed, SourceFile, undecodable

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

MAX_RECORD_BYTES = 4 * 2**20
CHUNK_CHARACTERS = 2**21
FIRST_CHUNK_CHARACTERS = 2**18
"""Small, since the start of a large file is read twice."""


@contextmanager
def open_text(file: SourceFile, charset: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(file.open(), encoding="utf-8-sig" if charset == "utf-8" else charset, newline="") as text:
            yield text
    except UnicodeError as error:
        raise undecodable(file, charset) from error
    except OSError as error:
        raise DataError(f"The file cannot be read: {error}", where=file.name) from error


def read_chunks(file: SourceFile, charset: str) -> Iterator[pa.Array]:
    """A few megabytes of lines at a time. Each ends in a line feed."""
    import numpy as np

    with open_text(file, charset) as text:
        # Cores share a file by the chunk, so one of middling size is cut finer.
        size, usual = FIRST_CHUNK_CHARACTERS, min(max(file.size // 16, CHUNK_CHARACTERS // 4), CHUNK_CHARACTERS)
        while chunk := text.read(size):
            if len(rest := text.readline(MAX_RECORD_BYTES)) == MAX_RECORD_BYTES:
                raise too_long(file)
            chunk += rest if (rest or chunk).endswith("\n") else f"{rest}\n"
            data, size = with_line_feeds(chunk).encode(), usual
            yield cut_at(data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)


def cut_at(data: bytes, ends: np.ndarray) -> pa.Array:
    import numpy as np
    import pyarrow as pa

    offsets = np.concatenate([[0], ends]).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_lines(file: SourceFile, charset: str, skip: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The lines that are not blank, with their numbers."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    first = 1
    for chunk in read_chunks(file, charset):
        lines = pc.binary_replace_slice(chunk, -1, 2**31, "")
        numbers = np.arange(first, first + len(lines))
        wanted = has_text([lines]) & (pc.binary_length(lines).to_numpy() > 0) & (numbers > skip)
        yield (lines, numbers) if wanted.all() else (lines.filter(pa.array(wanted)), numbers[wanted])
        first += len(lines)


def matching_lines(
    lines: pa.Array, numbers: np.ndarray, matches: pa.Array, reason: str
) -> tuple[pa.Array, np.ndarray, list[Malformed]]:
    import pyarrow.compute as pc

    if (is_match := matches.to_numpy(zero_copy_only=False)).all():
        return lines, numbers, []
    others = zip(numbers[~is_match].tolist(), lines.filter(pc.invert(matches)).to_pylist(), strict=True)
    return lines.filter(matches), numbers[is_match], [Malformed(number, text, reason) for number, text in others]


def empty_as_null(texts: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    is_empty = pc.equal(texts, "")
    return pc.if_else(is_empty, None, texts) if pc.any(is_empty).as_py() else texts


def has_text(columns: Sequence[pa.Array], rows: int = 0) -> np.ndarray:
    """For each row, whether any of the columns holds more than spaces."""
    import numpy as np
    import pyarrow.compute as pc

    found = np.zeros(len(columns[0]) if columns else rows, bool)
    for column in columns:
        found |= pc.invert(pc.utf8_is_space(column)).fill_null(False).to_numpy(zero_copy_only=False)
    return found


def too_long(file: SourceFile) -> DataError:
    return DataError(
        f"A record is longer than {MAX_RECORD_BYTES // 2**20} MB.",
        where=file.name,
        cure="Check the file's format, and look for a quote that is never closed.",
    )
