"""Finds the files of a local Delta table that only its versions before some moment need.

VACUUM cannot serve here: it forgets a removal after the table's own retention period, 7 days by default, and from then
on judges the file by when it was written. A longer period would not be kept.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from guzzle_magic.engines.embedded.deletion_vectors import DeletionVector
from guzzle_magic.engines.embedded.snapshot import Snapshot
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.storage.local_files import file_errors

_DATA_FILES = ("*.parquet", "deletion_vector_*.bin")


@dataclass(frozen=True)
class OldFiles:
    sizes: Mapping[Path, int]
    live_bytes: int
    kept_since: datetime
    """The cutoff or, if Delta has dropped later versions from the log, when the oldest one there was made."""

    @property
    def old_bytes(self) -> int:
        return sum(self.sizes.values())

    def delete(self) -> None:
        for path in self.sizes:
            with file_errors("deleted", str(path)):
                path.unlink(missing_ok=True)


def old_files(location: TableLocation, cutoff: datetime) -> OldFiles | None:
    """The version that was current at the cutoff, and all later ones, stay readable without them.

    None for a table that is missing, is not in a local folder, or has features that the embedded engine lacks.
    """
    if location.path is None or "://" in location.path:
        return None
    folder, moment = Path(location.path), cutoff.timestamp()
    with suppress(UnsupportedSql), file_errors("read", location.path):
        # Listed before the log is read, so that no file can belong to a commit that is not seen.
        stored = dict(_stored_files(folder))
        if (snapshot := Snapshot.open(location)) is None or not snapshot.is_plain_to_read:
            return None
        snapshot.refuse_if_unwritable()
        needed = {name for file in snapshot.files for name in _names(folder, file.logged_path, file.vector)}
        if not needed <= {path.name for path in stored}:  # It is damaged, is being written, or is a shallow clone.
            return None
        commits = sorted((path, path.stat().st_mtime) for path in folder.glob(f"_delta_log/{'[0-9]' * 20}.json"))
        first_kept = next((place for place, (_, made) in enumerate(commits) if made >= moment), len(commits))
        needed.update(name for path, _ in commits[first_kept:] for name in _removed_by(folder, path))
        old = {path: it.st_size for path, it in stored.items() if it.st_mtime < moment and path.name not in needed}
        log_start = commits[0][1] if commits and int(commits[0][0].stem) else 0
        kept_since = datetime.fromtimestamp(max(moment, log_start), UTC)
        return OldFiles(old, sum(file.size for file in snapshot.files), kept_since)
    return None


def _stored_files(table: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for folder, inner, names in os.walk(table):
        # As for VACUUM, hidden folders are not the table's data. Nor is another table inside it.
        is_data = {name: "=" in name or not name.startswith(("_", ".")) for name in inner}
        inner[:] = [name for name in inner if is_data[name] and not Path(folder, name, "_delta_log").exists()]
        for name in names:
            if not name.startswith(("_", ".")) and any(fnmatch(name, pattern) for pattern in _DATA_FILES):
                with suppress(FileNotFoundError):  # Another writer has moved it.
                    yield Path(folder, name), Path(folder, name).stat()


def _removed_by(table: Path, commit: Path) -> Iterator[str]:
    for line in commit.read_bytes().splitlines():
        removal: dict[str, Any] | None = json.loads(line).get("remove") if b'"remove"' in line else None
        if removal:
            vector = removal.get("deletionVector")
            yield from _names(table, removal["path"], vector and DeletionVector.from_log({"offset": None, **vector}))


def _names(table: Path, logged_path: str, vector: DeletionVector | None) -> Iterator[str]:
    """Files are told apart by their names alone, which are random. Writers spell their folders in different ways."""
    yield unquote(logged_path).rpartition("/")[2]
    if path := vector and vector.path(table):
        yield path.name
