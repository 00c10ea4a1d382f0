"""Reads a file's unpacked bytes without parsing them: for their checksum, and for the lines after a loaded part."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_128

from guzzle_magic.errors import DataError, LoadRefused
from guzzle_magic.plugins.formats import Batch, OpenedFile, SourceFile
from guzzle_magic.repository.records import Delivery
from guzzle_magic.storage.scratch import ScratchFile

CHUNK_BYTES = 2**20
HEAD_BYTES = 4096
_TWO_LINES = re.compile(rb"([^\r\n]*)(?:[\r\n]+[^\r\n]+)?")


class Content(NamedTuple):
    digest: str
    length: int
    head: str
    """A digest of the first two lines. Files that begin alike are looked up by it."""
    first_line: str = ""
    """The head that the file had when it was one line long."""
    is_whole: bool = True


def read_content(file: SourceFile, *, whole_lines: bool = False) -> Content:
    """With `whole_lines`, a last line that has no line break yet is left out."""
    digest, length, start, rest = xxh3_128(), 0, b"", b""
    with _opened(file) as stream:
        while chunk := stream.read(min(CHUNK_BYTES, max(file.size + 1, HEAD_BYTES, length))):
            if whole_lines:
                end = (chunk := rest + chunk).rfind(b"\n") + 1
                chunk, rest = chunk[:end], chunk[end:]
            digest.update(chunk)
            start, length = start or chunk[:HEAD_BYTES], length + len(chunk)
    lines = _TWO_LINES.match(start)
    assert lines
    return Content(digest.hexdigest(), length, xxh3_64_hexdigest(lines[0]), xxh3_64_hexdigest(lines[1]), not rest)


def loaded_parts(file: SourceFile, deliveries: Collection[Delivery]) -> Iterator[tuple[Delivery, bool]]:
    """The deliveries whose bytes the file begins with, shortest first, each with whether a line ends there."""
    digest, position, last = xxh3_128(), 0, b""
    with _opened(file) as stream:
        following = stream.read(1)  # One byte ahead, since a closed file's last line may lack its line break.
        for delivery in sorted(deliveries, key=lambda delivery: delivery.length or 0):
            while following and (missing := (delivery.length or 0) - position):
                chunk = following + stream.read(min(missing - 1, CHUNK_BYTES))
                digest.update(chunk)
                position, last, following = position + len(chunk), chunk[-1:], stream.read(1)
            if position == delivery.length and digest.hexdigest() == delivery.digest:
                yield delivery, last in b"\r\n" or following in b"\r\n"


class NewLines(NamedTuple):
    """A copy of a grown file without its loaded records."""

    file: SourceFile
    lines_left_out: int

    def numbered(self, opened: OpenedFile) -> OpenedFile:
        """Gives the copy's rows the line numbers that they have in the original."""

        def read() -> Iterator[Batch]:
            for batch in opened.read():
                malformed = [replace(one, position=one.position + self.lines_left_out) for one in batch.malformed]
                positions = batch.positions.astype("int64") + self.lines_left_out
                yield replace(batch, positions=positions, malformed=malformed)

        return replace(opened, read=read, native=None)


def copy_new_lines(file: SourceFile, delivery: Delivery, header_lines: int) -> NewLines:
    """Writes the header and the bytes from the delivery's start to its length. The file may go on growing."""
    digest, lines, last = xxh3_128(), 0, b""
    header: list[bytes] = []
    scratch = ScratchFile()
    with _opened(file) as stream, scratch.path.open("wb") as copy:
        for chunk in _chunks(stream, delivery.start):
            digest.update(chunk)
            header = chunk.splitlines(keepends=True)[:header_lines] if header_lines and not last else header
            lines += count_lines(chunk) - (last == b"\r" and chunk.startswith(b"\n"))
            last = chunk[-1:]
        copy.writelines(header)
        for number, chunk in enumerate(_chunks(stream, (delivery.length or 0) - delivery.start)):
            digest.update(chunk)
            if number == 0 and last == b"\r" and chunk.startswith(b"\n"):  # The second half of a line break.
                chunk = chunk[1:]
            copy.write(chunk)
    if digest.hexdigest() != delivery.digest:
        raise changed_while_read(file)
    size = scratch.path.stat().st_size
    # The function keeps the scratch file for as long as anything may open it.
    copied = replace(file, size=size, open=lambda: SourceFile.local(scratch.path, "").open(), open_packed=None)
    return NewLines(copied, lines - len(header))


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def changed_while_read(file: SourceFile) -> DataError:
    what = "The file changed or disappeared while it was read."
    return LoadRefused(what, where=file.name, cure="Run again once it is complete.")


def _chunks(stream: Any, size: int) -> Iterator[bytes]:
    while size and (chunk := stream.read(min(size, CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk


@contextmanager
def _opened(file: SourceFile) -> Iterator[Any]:
    try:
        with file.open() as stream:
            yield stream
    except OSError as error:
        raise DataError(f"The file cannot be read: {error}", where=file.name) from error
