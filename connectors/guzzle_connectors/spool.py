"""Keeps what was read once, so that it can be read again without filling the memory."""

from __future__ import annotations

import pickle
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from guzzle_magic.scratch import scratch_folder

T = TypeVar("T")


class ScratchFile:
    """A path whose file goes when this object does."""

    def __init__(self) -> None:
        self.path = scratch_folder() / uuid.uuid4().hex
        weakref.finalize(self, Path.unlink, self.path, missing_ok=True)


class Fetched:
    """Bytes that are written to a scratch file when they are first needed."""

    def __init__(self, write: Callable[[BinaryIO], None]) -> None:
        self._write = write
        self._file: ScratchFile | None = None

    def path(self) -> Path:
        if self._file is None:
            file = ScratchFile()
            with file.path.open("wb") as sink:
                self._write(sink)
            self._file = file
        return self._file.path


class Spool(Generic[T]):
    def __init__(self, chunks: Iterable[T]) -> None:
        self._file, self._count = ScratchFile(), 0
        with self._file.path.open("wb") as stream:
            for chunk in chunks:
                pickle.dump(chunk, stream, protocol=5)
                self._count += 1
            self.size = stream.tell()

    def __iter__(self) -> Iterator[T]:
        with self._file.path.open("rb") as stream:
            for _ in range(self._count):
                yield pickle.load(stream)
