"""Files by their URL, on this machine or in Cloud Storage."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from guzzle_magic.errors import ConfigError, UsageError
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.tail.disk import Disk
from guzzle_magic.tail.files import Entry, FileVersion

if TYPE_CHECKING:
    from guzzle_magic.tail.google import Google


class FileSystem(Protocol):
    """The operations that a local disk and Cloud Storage share."""

    def find(self, url: str) -> FileVersion | None: ...

    def is_folder(self, url: str) -> bool: ...

    def listings(self, root: str, busy: Collection[str]) -> Iterator[tuple[str, set[Entry]]]:
        """Each folder's files. One that is not `busy` may be left out if it cannot have changed."""

    def starts(self, folder: str, start: str) -> bool:
        """Whether anything in the folder has a path below it that starts so."""

    def is_being_written(self, file: FileVersion) -> bool: ...

    def as_listed(self, file: FileVersion) -> FileVersion | None:
        """The listed file, with a bucket object's checksums and generation. None if it is gone."""

    def source_file(self, file: FileVersion) -> SourceFile: ...

    def open(self, file: FileVersion) -> AbstractContextManager[BinaryIO]: ...

    def create(self, url: str, content: BinaryIO) -> None:
        """Writes a file atomically."""

    def delete(self, file: FileVersion) -> None:
        """Deletes the file, unless it has changed."""


def resolved(location: str) -> str:
    """A gs:// URL, or an absolute path."""
    if location.startswith("gs://"):
        return location.rstrip("/")
    if location.startswith("file://"):
        location = unquote(urlsplit(location).path)
    if "://" in location:
        raise UsageError(f"{location.partition(':')[0]}:// is not supported.", cure="Give a path or a gs:// URL.")
    return os.path.realpath(os.path.expanduser(location)).replace(os.sep, "/")


class Storage:
    def __init__(self, google: Google) -> None:
        self._google, self._disk = google, Disk()

    def at(self, url: str) -> FileSystem:
        return self._buckets if url.startswith("gs://") else self._disk

    def source_file(self, file: FileVersion) -> SourceFile:
        """The file in the form that formats and the file tracker read."""
        return self.at(file.url).source_file(file)

    def is_current(self, file: FileVersion) -> bool:
        found = self.at(file.url).find(file.url)
        return found is not None and (found.size, found.modified_ns) == (file.size, file.modified_ns)

    @contextmanager
    def keeping_contents(self) -> Iterator[None]:
        """Within it, a small file that was read for its digest need not be read again."""
        try:
            yield
        finally:
            self._disk.forget_contents()

    def kept_content(self, file: FileVersion) -> bytes | None:
        return self._disk.contents.get(file.url)

    def read(self, location: str, most_bytes: int) -> bytes:
        url = resolved(location)
        if (file := self.at(url).find(url)) is None:
            raise ConfigError("There is no such file.", where=location)
        if file.size > most_bytes:
            raise ConfigError(f"The file is larger than {most_bytes:,} bytes.", where=location)
        with self.at(url).open(file) as content:
            return content.read()

    def write(self, url: str, content: bytes) -> None:
        self.at(url).create(url, BytesIO(content))

    def keep(self, file: FileVersion, url: str) -> str:
        """Copies a file, under a longer name if a different file has that one. Returns the copy's URL."""
        if url == file.url:
            raise ConfigError("The file would be moved onto itself.", where=url, cure="Name another folder.")
        if (occupant := self.at(url).find(url)) is None:
            with self.at(file.url).open(file) as content:
                self.at(url).create(url, content)
        elif not self._are_equal(file, occupant):
            stem, ending = posixpath.splitext(url)
            return self.keep(file, f"{stem}_{file.modified_ns}{ending}")
        return url

    def _are_equal(self, one: FileVersion, other: FileVersion) -> bool:
        with self.at(one.url).open(one) as first, self.at(other.url).open(other) as second:
            chunks = iter(lambda: first.read(2**20), b"")
            return one.size == other.size and all(chunk == second.read(2**20) for chunk in chunks)

    @cached_property
    def _buckets(self) -> FileSystem:
        from guzzle_magic.tail.buckets import Buckets

        return Buckets(self._google)
