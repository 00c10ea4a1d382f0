"""Reads a file as text, for the formats that are text."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile, undecodable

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


def too_long(file: SourceFile) -> DataError:
    return DataError(
        f"A record is longer than {MAX_RECORD_BYTES // 2**20} MB.",
        where=file.name,
        cure="Check the file's format, and look for a quote that is never closed.",
    )
