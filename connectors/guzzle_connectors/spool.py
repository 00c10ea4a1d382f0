"""Keeps what was read once, so that it can be read again without filling the memory."""

from __future__ import annotations

import pickle
import uuid
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from guzzle_magic.scratch import scratch_folder

T = TypeVar("T")


class ScratchFile:
    """A path whose file goes when this object does."""

    def __init__(self) -> None:
        self.path = scratch_folder() / uuid.uuid4().hex
        weakref.finalize(self, Path.unlink, self.path, missing_ok=True)


class Spool(Generic[T]):
    def __init__(self, chunks: Iterable[T]) -> None:
        self._file, self._count = ScratchFile(), 0
        with self._file.path.open("wb") as stream:
            for chunk in chunks:
                pickle.dump(chunk, stream, protocol=5)
                self._count += 1

    def __iter__(self) -> Iterator[T]:
        with self._file.path.open("rb") as stream:
            for _ in range(self._count):
                yield pickle.load(stream)
