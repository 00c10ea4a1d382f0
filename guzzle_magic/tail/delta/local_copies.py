"""Gives each of a batch's files a local path, at which it is the version that the batch claimed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from guzzle_magic.errors import GuzzleError
from guzzle_magic.ingest.file_content import NewLines, copy_new_lines, loaded_parts
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.local_files import open_unpacked
from guzzle_magic.tail.disk import local_source_file
from guzzle_magic.tail.files import FileVersion
from guzzle_magic.tail.storage import Storage


class LocalCopies:
    def __init__(self, storage: Storage, files: Sequence[FileVersion], folder: Path) -> None:
        self._storage, self._files, self.folder = storage, files, folder
        self._made: dict[int, str] = {}
        self.lines_loaded: dict[int, int] = {}
        self._read_in_place: set[int] = set()

    def path(self, number: int) -> str:
        file = self._files[number]
        self._read_in_place.add(number)
        if file.url.startswith("gs://") and number not in self._made:
            try:
                self._copy(number)
            except GuzzleError:
                if self._storage.is_current(file):
                    raise
                return os.devnull
        return self._made.get(number, file.url)

    def source_file(self, number: int) -> SourceFile:
        file, path = self._files[number], self.path(number)
        return SourceFile(file.url, file.path, file.size, file.modified_ns, partial(open_unpacked, path, path))

    def new_lines(self, number: int, header_lines: int) -> NewLines:
        """The header and the appended lines of a file that has grown."""
        file = self._files[number]
        new = copy_new_lines(self.source_file(number), file.delivery(file.url), header_lines)
        self.lines_loaded[number] = new.lines_left_out + header_lines
        return new

    def lines_up_to(self, number: int, start: int) -> int:
        """The number of lines before byte `start`. Zero if the copy leaves them out already."""
        if start <= (file := self._files[number]).loaded_bytes:
            return 0
        return copy_new_lines(self.source_file(number), replace(file.delivery(file.url), start=start), 0).lines_left_out

    def has_grown(self, number: int) -> bool:
        return bool(self._files[number].loaded_bytes)

    def content(self, number: int) -> bytes:
        """A small file's bytes. Empty if it cannot be read; opening it by its path then gives the error."""
        if (kept := self._storage.kept_content(self._files[number])) is not None:
            return kept
        try:
            return Path(self.path(number)).read_bytes()
        except OSError:
            return b""

    def is_as_claimed(self, number: int) -> bool:
        is_copied = number in self._made or number not in self._read_in_place
        return is_copied or self._storage.is_current(self._files[number])

    def recover(self, number: int) -> bool:
        """Copies the claimed version out of a file that has only grown since. False if it changed in another way."""
        file = self._files[number]
        now = None if file.ending[1] or "://" in file.url else self._storage.at(file.url).find(file.url)
        parts = loaded_parts(local_source_file(now), [file.delivery(file.url)]) if now else ()
        if not any(ends_a_line for _, ends_a_line in parts):
            return False
        self._copy(number)
        os.truncate(self._made[number], file.size)
        return True

    def _copy(self, number: int) -> None:
        file = self._files[number]
        path = self.folder / f"{number}{file.ending[1]}"
        with self._storage.at(file.url).open(file) as content, path.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        self._made[number] = str(path)
