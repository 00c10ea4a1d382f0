"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guzzle_magic.errors import GuzzleError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all have been written beside their places. Links and permissions stay."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise GuzzleError("A folder has this file's name.", where=str(path))
            if not path.is_file() or path.read_bytes() != content:
                real = path.resolve()
                real.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = real.with_name(f".{real.name}.{os.urandom(4).hex()}")
                drafts[path].touch()
                with suppress(FileNotFoundError):
                    shutil.copymode(real, drafts[path])
                drafts[path].write_bytes(content)
        for path in list(drafts):
            drafts[path].replace(path.resolve())
            del drafts[path]
    except OSError as error:
        raise GuzzleError(f"The file cannot be written: {error.strerror}.", where=str(path)) from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
