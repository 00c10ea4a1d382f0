"""Small files under one header are parsed as one, and each then gives its own rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.delimited_reader import Layout, read_batches
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, OpenedFile, SourceFile
from guzzle_magic.storage.joined_files import Joinable, joinable, joined

SMALL_FILE_BYTES = 2**16
GROUP_BYTES = 2**20


def first_line(file: SourceFile) -> bytes:
    """The header line of a file that can be joined with others, and otherwise empty."""
    return found.header if (found := _joinable(file)) else b""


class Siblings:
    """Small files that share a header. They take the schema and layout of the first such file."""

    def __init__(self, first: OpenedFile, layout: Layout, header: bytes) -> None:
        self._first, self._layout, self._header = first, layout, header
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
        return OpenedFile(file, self._first.schema, read, self._first.native)

    def _read(self, group: list[SourceFile], number: int) -> Iterator[Batch]:
        parsed_group, batches = self._parsed
        if parsed_group is not group:
            batches = self._together(group)
            self._parsed = group, batches
        return iter([batches[number]]) if batches else read_batches(group[number], self._layout)

    def _together(self, group: list[SourceFile]) -> list[Batch]:
        """Parses the group as one text. Gives a batch for each file, or none unless every line is one row."""
        files = [found for file in group if (found := _joinable(file)) and found.header == self._header]
        if len(files) < len(group):  # One has changed since it was opened.
            return []
        text, ends = joined(self._header, files), list(accumulate((file.lines for file in files), initial=0))
        try:
            batches = list(read_batches(replace(group[0], open=partial(pa.BufferReader, text)), self._layout))
        except (DataError, pa.ArrowException):
            return []
        lines = np.arange(2, ends[-1] + 2)
        if len(batches) != 1 or not np.array_equal(batches[0].positions, lines):
            return []
        return [
            Batch([column[start:end] for column in batches[0].columns], lines[: end - start])
            for start, end in pairwise(ends)
        ]


def _joinable(file: SourceFile) -> Joinable | None:
    """None too if it is large, even if only when unpacked, or cannot be read."""
    if file.size <= SMALL_FILE_BYTES:
        with suppress(OSError, DataError), file.open() as stream:
            if len(content := stream.read(SMALL_FILE_BYTES + 1)) <= SMALL_FILE_BYTES:
                return joinable(bytes(content), header_lines=1)
    return None
