"""Files on this machine."""

from __future__ import annotations

import os
import shutil
import stat
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.atomic_writes import replacing
from guzzle_magic.storage.local_files import compression_of, file_error, file_errors, is_being_written, open_unpacked
from guzzle_magic.tail.files import SMALL_FILE_BYTES, Entry, FileVersion

FULL_WALK_SECONDS = 30
COARSEST_CLOCK_NS = 2 * 10**9
CHUNK_BYTES = 2**20
MOST_KEPT_BYTES = 2**26


class Disk:
    def __init__(self) -> None:
        self._listed: dict[str, tuple[int, list[str]]] = {}
        self._next_full_walk = 0.0
        self.contents: dict[str, bytes] = {}
        """The bytes of the current batch's small files, kept because opening one costs more than reading it."""
        self._kept_bytes = 0

    def find(self, url: str) -> FileVersion | None:
        try:
            found = os.stat(url)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise file_error("read", url, error) from error
        return FileVersion(url, url, found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None

    def is_folder(self, url: str) -> bool:
        return os.path.isdir(url)

    def starts(self, folder: str, start: str) -> bool:
        with file_errors("listed", folder):
            return any(f"{name}/".startswith(start) for name in os.listdir(folder))

    def listings(self, root: str, busy: Collection[str]) -> Iterator[tuple[str, set[Entry]]]:
        """Skips folders whose ctime is unchanged. A full walk now and then finds files that changed in place."""
        if time.monotonic() >= self._next_full_walk:
            self._listed, self._next_full_walk = {}, time.monotonic() + FULL_WALK_SECONDS
        folders = [root]
        while folders:
            folder = folders.pop()
            with file_errors("listed", folder), suppress(*([] if folder == root else [FileNotFoundError])):
                changed_ns = os.stat(folder).st_ctime_ns
                listed_ns, below = self._listed.get(folder, (None, []))
                if changed_ns != listed_ns or folder in busy:
                    # Within one tick of the file system's clock, a second change would go unseen.
                    is_old = time.time_ns() - changed_ns > COARSEST_CLOCK_NS
                    entries, below = _list(folder)
                    self._listed[folder] = (changed_ns if is_old else 0, below)
                    yield folder, entries
                folders += below

    def is_being_written(self, file: FileVersion) -> bool:
        return is_being_written(file.url)

    def as_listed(self, file: FileVersion) -> FileVersion | None:
        """Checks that the file can be read, and caches a small one. A later change is caught after the load."""
        try:
            if file.size < SMALL_FILE_BYTES and self._kept_bytes < MOST_KEPT_BYTES:
                self._keep(file)
            else:
                os.close(os.open(file.url, os.O_RDONLY))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise file_error("read", file.url, error) from error
        return file

    def source_file(self, file: FileVersion) -> SourceFile:
        return local_source_file(file, self.contents.get(file.url))

    def _keep(self, file: FileVersion) -> None:
        descriptor = os.open(file.url, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            content, found = os.read(descriptor, file.size), os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if (len(content), found.st_size, found.st_mtime_ns) == (file.size, file.size, file.modified_ns):
            self.contents[file.url] = content
            self._kept_bytes += file.size

    def forget_contents(self) -> None:
        self.contents, self._kept_bytes = {}, 0

    @contextmanager
    def open(self, file: FileVersion) -> Iterator[BinaryIO]:
        with file_errors("read", file.url), open(file.url, "rb") as content:
            yield content

    def create(self, url: str, content: BinaryIO) -> None:
        # The draft's name is fixed, so that a second try overwrites what a crash left behind.
        draft_name = uuid.uuid5(uuid.NAMESPACE_URL, url).hex
        with file_errors("written", url), replacing(Path(url), draft_name) as draft, draft.open("wb") as copy:
            shutil.copyfileobj(content, copy, CHUNK_BYTES)
            copy.flush()
            os.fsync(copy.fileno())  # The original may be deleted next.

    def delete(self, file: FileVersion) -> None:
        found = self.find(file.url)
        if found and (found.size, found.modified_ns) == (file.size, file.modified_ns):
            with file_errors("deleted", file.url), suppress(FileNotFoundError):
                os.unlink(file.url)


def local_source_file(file: FileVersion, content: bytes | None = None) -> SourceFile:
    """Reads only the listed size, and not what has been appended since."""

    def opened(name: str) -> Any:
        is_in_memory = content is not None and not compression_of(name)
        return BytesIO(content or b"") if is_in_memory else open_unpacked(file.url, name, file.size)

    unpacked, packed = partial(opened, file.url), partial(opened, "")
    return SourceFile(file.url, file.path, file.size, file.modified_ns, unpacked, open_packed=packed)


def _list(folder: str) -> tuple[set[Entry], list[str]]:
    entries: set[Entry] = set()
    below: list[str] = []
    with os.scandir(folder) as found:
        for entry in found:
            if entry.is_file():
                try:
                    facts = entry.stat()
                except FileNotFoundError:
                    continue
                entries.add((entry.name, facts.st_size, facts.st_mtime_ns))
            elif entry.name == "_delta_log":
                return set(), []  # A table's own files are no arrivals.
            elif entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "lost+found")):
                below.append(f"{folder}/{entry.name}")
    return entries, below
