"""Zip members and whole-file reads, with limits on how much a file may unpack to."""

from __future__ import annotations

import io
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, BinaryIO

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.local_files import open_unpacked
from guzzle_magic.storage.scratch import LazyFile

MOST_BYTES_IN_MEMORY = 2 * 2**30
HARMLESS_BYTES = 2**28
MOST_EXPANSION = 500
MOST_MEMBERS = 10_000


def refuse_bomb(file: SourceFile, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(HARMLESS_BYTES, MOST_EXPANSION * file.size):
        raise DataError(
            f"The file unpacks to more than {MOST_EXPANSION} times its size.",
            where=file.name,
            cure="If you trust it, unpack it yourself.",
        )


def whole(file: SourceFile) -> bytes:
    """All the bytes, for a format that cannot be read from front to back."""
    content = io.BytesIO()
    try:
        with file.open() as stream:
            while chunk := stream.read(2**24):
                content.write(chunk)
                refuse_bomb(file, content.tell())
                if content.tell() > MOST_BYTES_IN_MEMORY:
                    raise DataError("The file unpacks to more than 2 GB.", where=file.name, cure="Unpack it first.")
    except OSError as error:
        raise DataError(f"The file cannot be read: {error}", where=file.name) from error
    return content.getvalue()


@contextmanager
def seekable(file: SourceFile, format_name: str) -> Iterator[Any]:
    """The file for one of Arrow's readers, whose errors become ours."""
    import pyarrow as pa

    try:
        with file.open() as stream:
            yield stream if stream.seekable() else pa.BufferReader(whole(file))
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"The file cannot be read as {format_name}: {error}", where=file.name, cure="Check that it is complete."
        ) from error


def members(archive: SourceFile, pattern: str) -> list[SourceFile]:
    """A zip's files. A broken zip stands for itself, and fails when it is opened."""
    try:
        with _opened_zip(archive) as packed:
            entries = [entry for entry in packed.infolist() if _is_data(entry) and fnmatchcase(entry.filename, pattern)]
        if len(entries) > MOST_MEMBERS:
            raise DataError(f"The zip holds more than {MOST_MEMBERS:,} files.", where=archive.name, cure="Split it.")
        refuse_bomb(archive, sum(entry.file_size for entry in entries))
    except DataError as error:
        return [SourceFile(archive.location, archive.name, archive.size, archive.modified_ns, partial(_raise, error))]
    return [
        SourceFile(
            f"{archive.location}[{entry.filename}]",
            f"{archive.name}/{entry.filename}",
            entry.file_size,
            archive.modified_ns,
            partial(open_unpacked, LazyFile(partial(_unpack, archive, entry)), entry.filename),
            archive,
            stamp=archive.stamp,
        )
        for entry in sorted(entries, key=lambda entry: entry.filename)
    ]


def _unpack(archive: SourceFile, entry: zipfile.ZipInfo, sink: BinaryIO) -> None:
    with _opened_zip(archive) as packed, packed.open(entry) as source:
        shutil.copyfileobj(source, sink, 2**20)


@contextmanager
def _opened_zip(archive: SourceFile) -> Iterator[zipfile.ZipFile]:
    try:
        with archive.open() as stream, zipfile.ZipFile(stream) as packed:
            yield packed
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        cure = "Check that it is complete and has no password."
        raise DataError(f"The zip cannot be read: {error}.", where=archive.name, cure=cure) from error


def _is_data(entry: zipfile.ZipInfo) -> bool:
    """macOS adds hidden files to the zips that it makes."""
    return not entry.is_dir() and not entry.filename.rpartition("/")[2].startswith(".")


def _raise(error: DataError) -> Any:
    raise error
