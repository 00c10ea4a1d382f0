"""Small files under one header are parsed as one, since starting the parser costs more than their few lines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.delimited_reading import Layout, read_batches
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, OpenedFile, SourceFile, may_be_thousands

SMALL_FILE_BYTES = 2**16
GROUP_BYTES = 2**20


def first_line(file: SourceFile) -> bytes:
    """Of a small file that needs no look of its own, and otherwise nothing."""
    header, line_feed, body = _content(file).partition(b"\n")
    return header + line_feed if line_feed and b"\r" not in header[:-1] and not may_be_thousands(body) else b""


class Siblings:
    def __init__(self, eldest: OpenedFile, layout: Layout, header: bytes) -> None:
        self._eldest, self._layout, self._header = eldest, layout, header
        self._group: list[SourceFile] = []
        self._group_bytes = 0
        self._parsed: tuple[list[SourceFile], list[Batch]] = [], []
        """The latest group that was read, with a batch for each of its files or none at all."""

    def open(self, file: SourceFile) -> OpenedFile:
        if self._group_bytes > GROUP_BYTES:
            self._group, self._group_bytes = [], 0
        self._group.append(file)
        self._group_bytes += file.size
        read = partial(self._read, self._group, len(self._group) - 1)
        return OpenedFile(file, self._eldest.schema, read, self._eldest.native)

    def _read(self, group: list[SourceFile], number: int) -> Iterator[Batch]:
        parsed_group, batches = self._parsed
        if parsed_group is not group:
            batches = self._together(group)
            self._parsed = group, batches
        return iter([batches[number]]) if batches else read_batches(group[number], self._layout)

    def _together(self, group: list[SourceFile]) -> list[Batch]:
        """Empty unless every line is one row. Whatever else a file holds is found when it is read alone."""
        contents = [_content(file) for file in group]
        if not all(content.startswith(self._header) for content in contents):
            return []
        bodies = [content[len(self._header) :].rstrip(b"\r\n") for content in contents]
        joined = self._header + b"".join(body + b"\n" for body in bodies if body)
        ends = list(accumulate((body.count(b"\n") + 1 if body else 0 for body in bodies), initial=0))
        if joined.count(b"\r") != joined.count(b"\r\n"):
            return []
        try:
            batches = list(read_batches(replace(group[0], open=partial(pa.BufferReader, joined)), self._layout))
        except (DataError, pa.ArrowException):
            return []
        lines = np.arange(2, ends[-1] + 2)
        if len(batches) != 1 or not np.array_equal(batches[0].positions, lines):
            return []
        return [
            Batch([column[start:end] for column in batches[0].columns], lines[: end - start])
            for start, end in pairwise(ends)
        ]


def _content(file: SourceFile) -> bytes:
    """Empty where it is large, even if only unpacked, or cannot be read."""
    if file.size <= SMALL_FILE_BYTES:
        with suppress(OSError, DataError), file.open() as stream:
            if len(content := stream.read(SMALL_FILE_BYTES + 1)) <= SMALL_FILE_BYTES:
                return bytes(content)
    return b""
