"""Recognises a loaded file under a second name: one that it was given, or a link's."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from guzzle_magic.tail.files import File
from guzzle_magic.tail.storage import Storage


class Twins:
    """Files with the same content and modification time. Only those cost a look at the disk, and each only one."""

    def __init__(self, storage: Storage, loaded: Iterable[File]) -> None:
        self._storage = storage
        self._unseen: dict[tuple[int, str], list[File]] = defaultdict(list)
        self._gone: dict[tuple[int, str], File] = {}
        self._real_paths: set[str] = set()
        for file in loaded:
            self.add(file)

    def add(self, file: File) -> None:
        self._unseen[file.modified_ns, file.checksum].append(file)

    def has_link_with(self, file: File) -> bool:
        return self._look_at_twins_of(file) and os.path.realpath(file.url) in self._real_paths

    def earlier_name_of(self, file: File) -> str | None:
        self._look_at_twins_of(file)
        return gone.url if (gone := self._gone.get((file.modified_ns, file.checksum))) else None

    def _look_at_twins_of(self, file: File) -> bool:
        if (key := (file.modified_ns, file.checksum)) not in self._unseen:
            return False
        while self._unseen[key]:
            if self._storage.is_current(twin := self._unseen[key].pop()):
                self._real_paths.add(os.path.realpath(twin.url))
            else:
                self._gone[key] = twin
        return True
