"""Joins small text files into one, since opening a file costs far more than reading its few lines."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from guzzle_magic.plugins.formats import may_be_thousands

JOINED_BYTES = 2**25


@dataclass(frozen=True)
class Joined:
    """One header, then each member's lines. Where a line turns out not to be one row, its file is read alone."""

    path: Path
    lines: Mapping[int, int]
    """How many lines each member has below the header, by the member's number."""


def join(contents: Iterable[tuple[int, bytes]], header_lines: int, folder: Path) -> Iterator[Joined | int]:
    """Gives the number of each file that is not joined."""
    bodies: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    size = 0
    for number, content in contents:
        *header, body = content.rstrip(b"\r\n").split(b"\n", header_lines)
        if len(header) == header_lines and body and _is_plain(content, body):
            bodies[b"".join(line + b"\n" for line in header)][number] = body
            size += len(body)
        else:
            yield number
        if size > JOINED_BYTES:
            yield from _written(bodies, folder)
            bodies.clear()
            size = 0
    yield from _written(bodies, folder)


def _is_plain(content: bytes, body: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    has_blank_line = b"\n\n" in body or b"\n\r\n" in body or body[:1] in b"\r\n"
    has_lone_return = b"\r" in content and content.count(b"\r") != content.count(b"\r\n")
    has_open_quote = not body.startswith(b"{") and body.count(b'"') % 2
    if not body.startswith(b"{") and may_be_thousands(body):
        return False
    return not (has_blank_line or has_lone_return or has_open_quote or body.startswith(b"\xef\xbb\xbf"))


def _written(bodies: Mapping[bytes, Mapping[int, bytes]], folder: Path) -> Iterator[Joined | int]:
    for header, members in bodies.items():
        if len(members) == 1:
            yield from members
        else:
            path = folder / uuid.uuid4().hex
            path.write_bytes(header + b"\n".join(members.values()) + b"\n")
            yield Joined(path, {number: body.count(b"\n") + 1 for number, body in members.items()})
