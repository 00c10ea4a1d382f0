"""Gets files onto the disk before a commit names them, so that a power cut cannot leave it naming nothing."""

from __future__ import annotations

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AT_ONCE = 16
"""The disk serves many waiting files with one flush."""


def flush(paths: Collection[Path]) -> None:
    """Of a folder, its list of names is flushed."""
    if len(paths) <= 2:
        for path in paths:
            _flush(path)
    else:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(_flush, paths))


def _flush(path: Path) -> None:
    is_windows = os.name == "nt"
    if is_windows and path.is_dir():
        return  # It cannot open a folder, and journals names by itself.
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
