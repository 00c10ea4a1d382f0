"""The process's folders for temporary files."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO

_MEMORY = "/dev/shm"


@cache
def scratch_folder() -> Path:
    return _new_folder(None)


@cache
def folder_in_memory() -> Path:
    """For small throwaway tables, whose commits would otherwise each wait for the disk. Only Linux has one."""
    has_room = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > 2**30
    return _new_folder(_MEMORY) if has_room else scratch_folder()


def _new_folder(parent: str | None) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="guzzle-", dir=parent))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class ScratchFile:
    """A path whose file goes when this object does."""

    def __init__(self) -> None:
        self.path = scratch_folder() / uuid.uuid4().hex
        weakref.finalize(self, Path.unlink, self.path, missing_ok=True)


class LazyFile:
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
