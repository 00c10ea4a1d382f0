"""Joins small text files into one, since starting a parser costs far more than reading their few lines.

Nothing here parses. Whoever reads a joined text checks that each line gave one row, or reads the files alone.
"""

from __future__ import annotations

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

THOUSANDS_OR_FRACTION = r"[1-9][0-9]{0,2}\.[0-9]{3}"
"""Such as 1.500. Between semicolons, only the other values of the same file can tell which it is."""
_DOUBTFUL_NUMBER = re.compile(rf"(?<![0-9.,]){THOUSANDS_OR_FRACTION}(?![0-9.,])".encode())


class Joinable(NamedTuple):
    header: bytes
    body: bytes
    """Each of its lines ends in a line feed."""

    @property
    def lines(self) -> int:
        return self.body.count(b"\n")


def joinable(content: bytes, header_lines: int) -> Joinable | None:
    """Splits a file into header and body. None if it must be read on its own."""
    *header, body = (content.rstrip(b"\r\n") + b"\n").split(b"\n", header_lines)
    if not content or len(header) < header_lines or not _is_utf_8(content):
        return None
    has_blank_line = b"\n\n" in body or b"\n\r\n" in body or body.startswith((b"\r", b"\n"))
    has_lone_return = b"\r" in content and content.count(b"\r") != content.count(b"\r\n")
    if has_blank_line or has_lone_return or body.startswith(b"\xef\xbb\xbf"):
        return None
    is_json = body.startswith(b"{")
    if not is_json and (body.count(b'"') % 2 or (b";" in body and _DOUBTFUL_NUMBER.search(body))):
        return None
    return Joinable(b"".join(line + b"\n" for line in header), body)


def joined(header: bytes, files: Iterable[Joinable]) -> bytes:
    return header + b"".join(file.body for file in files)


JOINED_BYTES = 2**25


@dataclass(frozen=True)
class Joined:
    """One header, then each member's lines. Where a line turns out not to be one row, its file is read alone."""

    path: Path
    lines: Mapping[int, int]
    """How many lines each member has below the header, by the member's number."""


def join(contents: Iterable[tuple[int, bytes]], header_lines: int, folder: Path) -> Iterator[Joined | int]:
    """Joins numbered files that share a header into files in `folder`. A file left out is given by its number."""
    by_header: dict[bytes, dict[int, Joinable]] = defaultdict(dict)
    size = 0
    for number, content in contents:
        if (file := joinable(content, header_lines)) and file.body:
            by_header[file.header][number] = file
            size += len(file.body)
        else:
            yield number
        if size > JOINED_BYTES:
            yield from _written(by_header, folder)
            by_header.clear()
            size = 0
    yield from _written(by_header, folder)


def _written(by_header: Mapping[bytes, Mapping[int, Joinable]], folder: Path) -> Iterator[Joined | int]:
    for header, members in by_header.items():
        if len(members) == 1:
            yield from members
        else:
            path = folder / uuid.uuid4().hex
            path.write_bytes(joined(header, members.values()))
            yield Joined(path, {number: file.lines for number, file in members.items()})


def _is_utf_8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    return True
