"""The part of the history that the file tracker reads: each version of each file that a table holds."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Collection, Iterable
from typing import Literal

from guzzle_magic.repository.records import Delivery
from guzzle_magic.tail.files import FileVersion

_COLUMNS = (
    *("path", "size", "modified_ns", "stamp", "digest", "length", "head"),
    *("start", "original", "picked_by", "is_archived"),
)
DELIVERY_TABLE = f"""
CREATE TABLE delivery (scope TEXT, tables TEXT, {", ".join(_COLUMNS)});
CREATE INDEX delivery_by_path ON delivery (scope, path);
CREATE INDEX delivery_by_head ON delivery (scope, head);
"""


class Deliveries:
    """Its changes are part of the history's transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def having(self, scope: str, column: Literal["path", "head"], values: Collection[str]) -> list[Delivery]:
        """Oldest first."""
        rows = self._database.execute(
            f"SELECT {', '.join(f'd.{name}' for name in _COLUMNS)} FROM json_each(?) AS wanted CROSS JOIN delivery d"
            f" WHERE scope = ? AND d.{column} = wanted.value ORDER BY d.rowid",
            (json.dumps(list(values), ensure_ascii=False), scope),
        )
        return [Delivery(**dict(zip(_COLUMNS, row, strict=True))) for row in rows]

    def add(self, scope: str, files: Iterable[FileVersion], tables: Collection[str] = ()) -> None:
        listed, deliveries = json.dumps(list(tables)), (file.delivery(file.url) for file in files)
        self._database.executemany(
            f"INSERT INTO delivery VALUES (?, ?, {', '.join('?' * len(_COLUMNS))})",
            ((scope, listed, *(getattr(one, name) for name in _COLUMNS)) for one in deliveries),
        )

    def remove_lost(self, scope: str, table: str, holds: Callable[[Delivery], bool]) -> set[str]:
        """Removes the versions that a table no longer holds, and their copies. Gives the paths."""
        query = """SELECT d.rowid, d.path, size, digest, modified_ns FROM delivery d, json_each(tables)
                   WHERE scope = ? AND value = ?"""
        lost = [
            row
            for row in self._database.execute(query, (scope, table))
            if not holds(Delivery(row[1], row[2], row[4], digest=row[3]))
        ]
        digests = {row[3] for row in lost}
        copies = self._database.execute(
            "SELECT rowid, path, size, digest FROM delivery WHERE scope = ? AND tables = '[]'", [scope]
        )
        lost += [row for row in copies if row[3] in digests]
        self._database.executemany("DELETE FROM delivery WHERE rowid = ?", (row[:1] for row in lost))
        return {path for _, path, *_ in lost}
