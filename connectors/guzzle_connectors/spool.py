"""Keeps what was read once, so that it can be read again without filling the memory."""

from __future__ import annotations

import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

from guzzle_magic.storage.scratch import ScratchFile

T = TypeVar("T")
MOST_BYTES_IN_MEMORY = 128 * 2**20
_bytes_in_memory = 0
_counting = threading.RLock()  # A finalizer can run while its thread holds this.


class Spool(Generic[T]):
    """The first chunks stay in memory, as long as all spools together hold little."""

    def __init__(self, chunks: Iterable[T]) -> None:
        self._held: list[T] = []
        self._file: ScratchFile | None = None
        self._written = self.size = 0
        remaining = iter(chunks)
        for chunk in remaining:
            if not _take_memory(size := _size_of(chunk)):
                self._write(chain([chunk], remaining))
                break
            weakref.finalize(self, _take_memory, -size)
            self._held.append(chunk)
            self.size += size

    def __iter__(self) -> Iterator[T]:
        yield from self._held
        if self._file:
            with self._file.path.open("rb") as stream:
                for _ in range(self._written):
                    yield pickle.load(stream)

    def _write(self, chunks: Iterable[T]) -> None:
        self._file = ScratchFile()
        with self._file.path.open("wb") as stream:
            for chunk in chunks:
                pickle.dump(chunk, stream, protocol=5)
                self._written += 1
            self.size += stream.tell()


def _size_of(chunk: object) -> int:
    buffers: list[pickle.PickleBuffer] = []  # Handed over without a copy.
    return len(pickle.dumps(chunk, 5, buffer_callback=buffers.append)) + sum(memoryview(b).nbytes for b in buffers)


def _take_memory(size: int) -> bool:
    global _bytes_in_memory
    with _counting:
        if has_room := _bytes_in_memory + size <= MOST_BYTES_IN_MEMORY:
            _bytes_in_memory += size
        return has_room
