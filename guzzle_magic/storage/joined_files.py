"""Joins small text files into one, since starting a parser costs far more than reading their few lines.

Nothing here parses. Whoever reads a joined text checks that each line gave one row, or reads the files alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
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
    """None where the file needs a look of its own."""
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


def _is_utf_8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    return True
