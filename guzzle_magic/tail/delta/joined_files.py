"""Writes a batch's small text files into a few large ones, which are then opened and checked in their place."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from guzzle_magic.storage.joined_files import Joinable, joinable, joined

JOINED_BYTES = 2**25


@dataclass(frozen=True)
class Joined:
    """One header, then each member's lines. Where a line turns out not to be one row, its file is read alone."""

    path: Path
    lines: Mapping[int, int]
    """How many lines each member has below the header, by the member's number."""


def join(contents: Iterable[tuple[int, bytes]], header_lines: int, folder: Path) -> Iterator[Joined | int]:
    """Gives the number of each file that is not joined."""
    families: dict[bytes, dict[int, Joinable]] = defaultdict(dict)
    size = 0
    for number, content in contents:
        if (file := joinable(content, header_lines)) and file.body:
            families[file.header][number] = file
            size += len(file.body)
        else:
            yield number
        if size > JOINED_BYTES:
            yield from _written(families, folder)
            families.clear()
            size = 0
    yield from _written(families, folder)


def _written(families: Mapping[bytes, Mapping[int, Joinable]], folder: Path) -> Iterator[Joined | int]:
    for header, members in families.items():
        if len(members) == 1:
            yield from members
        else:
            path = folder / uuid.uuid4().hex
            path.write_bytes(joined(header, members.values()))
            yield Joined(path, {number: file.lines for number, file in members.items()})
