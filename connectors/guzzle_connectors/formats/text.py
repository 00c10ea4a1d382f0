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


@contextmanager
def open_text(file: SourceFile, charset: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(file.open(), encoding="utf-8-sig" if charset == "utf-8" else charset, newline="") as text:
            yield text
    except UnicodeError:
        raise undecodable(file, charset) from None
    except OSError as error:
        raise DataError(f"The file cannot be read: {error}", where=file.name) from None


def read_chunks(file: SourceFile, charset: str) -> Iterator[str]:
    """A few megabytes of whole lines at a time, without the last line's end."""
    with open_text(file, charset) as text:
        while chunk := text.read(MAX_RECORD_BYTES):
            if len(rest := text.readline(MAX_RECORD_BYTES)) == MAX_RECORD_BYTES:
                raise too_long(file)
            yield with_line_feeds(chunk + rest).removesuffix("\n")


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_lines(file: SourceFile, charset: str, skip: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The lines that are not blank, with their numbers."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    first = 1
    for chunk in read_chunks(file, charset):
        lines = pc.split_pattern(pa.array([chunk]), "\n").flatten()
        numbers = np.arange(first, first + len(lines))
        wanted = has_text([lines]) & (pc.binary_length(lines).to_numpy() > 0) & (numbers > skip)
        yield (lines, numbers) if wanted.all() else (lines.filter(wanted), numbers[wanted])
        first += len(lines)


def matching_lines(
    lines: pa.Array, numbers: np.ndarray, matches: pa.Array, reason: str
) -> tuple[pa.Array, np.ndarray, list[Malformed]]:
    if (is_match := matches.to_numpy(zero_copy_only=False)).all():
        return lines, numbers, []
    others = zip(numbers[~is_match].tolist(), lines.filter(~is_match).to_pylist(), strict=True)
    return lines.filter(is_match), numbers[is_match], [Malformed(number, text, reason) for number, text in others]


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
