"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from guzzle_magic.errors import GuzzleError
from guzzle_magic.storage.local_files import file_errors


@contextmanager
def replacing(path: Path, draft_name: str = "") -> Iterator[Path]:
    """Gives a hidden path beside `path`. What the block writes there takes its place, unless the block fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{draft_name or os.urandom(16).hex()}")
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all have been written. Links and permissions stay."""
    with ExitStack() as replacements:
        for path, content in reversed(list(contents.items())):  # The stack replaces them in the opposite order.
            if path.is_dir():
                raise GuzzleError("A folder has this file's name.", where=str(path))
            replacements.enter_context(file_errors("written", str(path)))
            if not path.is_file() or path.read_bytes() != content:
                (draft := replacements.enter_context(replacing(path.resolve()))).touch()
                with suppress(FileNotFoundError):
                    shutil.copymode(path, draft)
                draft.write_bytes(content)


def delete_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with file_errors("deleted", str(path)):
            path.unlink(missing_ok=True)
