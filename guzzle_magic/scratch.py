"""The process's folder for temporary files."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="guzzle-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
