"""Gives each of a batch's files a local path, at which it is the version that the batch claimed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.files import File
from guzzle_magic.tail.storage import Storage


class Copies:
    def __init__(self, storage: Storage, files: Sequence[File], folder: Path) -> None:
        self._storage, self._files, self.folder = storage, files, folder
        self._made: dict[int, str] = {}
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

    def content(self, number: int) -> bytes:
        """Of a small file. Empty if it cannot be read, which opening it by its path then explains."""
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
        """A file that has only gained lines still begins with the claimed version."""
        file = self._files[number]
        place = self._storage.at(file.url)
        if not ((now := place.find(file.url)) and place.extends(now, file.size, file.checksum)):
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
