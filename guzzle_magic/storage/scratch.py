"""The process's folders for temporary files."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import uuid
import weakref
from functools import cache
from pathlib import Path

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
