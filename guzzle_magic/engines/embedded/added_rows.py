"""Finds the rows that a table has gained between two versions, from its log alone."""

from __future__ import annotations

import os

from guzzle_magic.engines.embedded.connection import Connection
from guzzle_magic.engines.embedded.snapshot import DataFile, Snapshot
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.errors import DataError
from guzzle_magic.sql.types import are_same


def added_rows(connection: Connection, latest: Snapshot, since: int, until: int) -> Query | None:
    """None if rows were also changed or deleted, or if the log and the files no longer show what was added."""
    if since > until or not latest.is_plain_to_read:
        return None
    commits = latest.handle.history(latest.handle.version() - since) if since < latest.handle.version() else []
    # Compaction mixes old rows with new ones, so files are compared only between one compaction and the next.
    compactions = sorted(c["version"] for c in commits if c.get("operation") == "OPTIMIZE" and c["version"] <= until)
    added: list[DataFile] = []
    try:
        for first, last in zip([since, *compactions], [*(version - 1 for version in compactions), until], strict=True):
            if (files := [] if first == last else _added_files(latest, first, last)) is None:
                return None
            added += files
        if all(os.path.exists(os.path.join(str(latest.location.path), file.path)) for file in added):
            return latest.read_files(connection, added)
    except DataError:  # A version has left the log, or a deletion vector is gone.
        pass
    return None


def _added_files(latest: Snapshot, first: int, last: int) -> list[DataFile] | None:
    before, after = (
        latest if version == latest.handle.version() else Snapshot.open(latest.location, version)
        for version in (first, last)
    )
    if not (before and after and _has_layout_of(latest, before) and _has_layout_of(latest, after)):
        return None
    old, new = ({(file.logged_path, file.vector): file for file in one.files} for one in (before, after))
    return [file for key, file in new.items() if key not in old] if old.keys() <= new.keys() else None


def _has_layout_of(latest: Snapshot, other: Snapshot) -> bool:
    return (
        other.is_plain_to_read and are_same(other.schema, latest.schema) and other.partition_by == latest.partition_by
    )
