"""Joins a table's small files and folds its deletion vectors away, in a commit that changes no row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from guzzle_magic.engines.embedded.connection import Connection
from guzzle_magic.engines.embedded.data_files import DataFiles
from guzzle_magic.engines.embedded.log_entries import LogEntry
from guzzle_magic.engines.embedded.snapshot import DataFile, Snapshot
from guzzle_magic.plugins.targets import MOST_SMALL_FILES, SMALL_FILE_BYTES

MOST_DELETED_SHARE = 0.05
"""As in Spark's OPTIMIZE. Every read has to look up the deleted rows."""
MOST_SMALL_CLOSED_FILES = 500
"""Merges pass over a history's closed files, so they can wait until they slow down a query of the whole table."""


def due_files(files: Sequence[DataFile]) -> list[DataFile]:
    """The files that have piled up far enough to be compacted unasked."""
    due = [file for file in files if _has_many_deleted(file)]
    for are_closed, most in ((False, MOST_SMALL_FILES), (True, MOST_SMALL_CLOSED_FILES)):
        groups = _small_groups(file for file in files if file.is_closed == are_closed)
        if sum(map(len, groups)) >= max(most + len(groups), 2 * len(groups)):
            due += [file for group in groups if len(group) > 1 for file in group if not _has_many_deleted(file)]
    return due


def improvable_files(files: Sequence[DataFile]) -> list[DataFile]:
    """The files that OPTIMIZE rewrites."""
    joinable = {file.logged_path for group in _small_groups(files) if len(group) > 1 for file in group}
    return [file for file in files if file.logged_path in joinable or _has_many_deleted(file)]


def compact(
    connection: Connection, snapshot: Snapshot, files: Sequence[DataFile], closed_by: str | None = None
) -> None:
    """Rewrites these files. If the history's end date is known, closed rows leave the files of active ones."""
    if not snapshot.is_plain_to_write:
        snapshot.refuse_if_deltalake_cannot_remove()
        snapshot.handle.optimize.compact(target_size=2 * SMALL_FILE_BYTES)
        return
    with DataFiles(connection, str(snapshot.location.path), snapshot.partition_by) as new:
        if closed := [file for file in files if file.is_closed]:
            new.write(snapshot.read_files(connection, closed), are_closed=True)
        if others := [file for file in files if not file.is_closed]:
            new.write_apart(snapshot.read_files(connection, others), closed_by)
        LogEntry(snapshot, new.move_in(), files, changes_rows=False).commit()


def _has_many_deleted(file: DataFile) -> bool:
    return file.deleted_rows > MOST_DELETED_SHARE * ((file.rows or 0) + file.deleted_rows)


def _small_groups(files: Iterable[DataFile]) -> list[list[DataFile]]:
    """The small files that could be joined with each other."""
    groups = defaultdict(list)
    for file in files:
        if file.size < SMALL_FILE_BYTES:
            groups[file.is_closed, *file.partition.values()].append(file)
    return list(groups.values())
