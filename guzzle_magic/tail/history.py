"""Remembers which files were loaded where, and the batches that are under way."""

from __future__ import annotations

import json
import secrets
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.records import Delivery
from guzzle_magic.repository.sqlite import FileLocks
from guzzle_magic.storage.local_files import is_utf_8
from guzzle_magic.tail.batches import TailBatch
from guzzle_magic.tail.deliveries import DELIVERY_TABLE, Deliveries
from guzzle_magic.tail.files import Entry, FileVersion

FORMAT = 2
_ONE_FILE = "scope = ? AND folder = ? AND name = ?"
_SCHEMA = f"""
BEGIN;
-- size and modified_ns are of the version last dealt with. It was turned away unless loaded_size is the same.
CREATE TABLE file (
    scope TEXT, folder TEXT, name TEXT, size INTEGER, modified_ns INTEGER, is_gone INTEGER DEFAULT 0,
    loaded_size INTEGER, PRIMARY KEY (scope, folder, name)
) WITHOUT ROWID;
CREATE INDEX present_file ON file (scope, folder, name, size, modified_ns, is_gone) WHERE is_gone = 0;
{DELIVERY_TABLE}
CREATE TABLE rule (scope TEXT, command TEXT, fingerprint TEXT, PRIMARY KEY (scope, command));
CREATE TABLE batch (id TEXT PRIMARY KEY, scope TEXT, state TEXT);
CREATE TABLE batch_files (id TEXT PRIMARY KEY, files TEXT);
CREATE TABLE mark (scope TEXT, "table" TEXT, mark TEXT, PRIMARY KEY (scope, "table"));
PRAGMA user_version = {FORMAT};
PRAGMA application_id = {{id}};
COMMIT;
"""
_GROUPS = "CREATE TABLE IF NOT EXISTS batch_group (scope TEXT, rule TEXT, state TEXT, PRIMARY KEY (scope, rule))"

_QUARANTINE = (
    "CREATE TABLE IF NOT EXISTS quarantine (scope TEXT, url TEXT, reason TEXT, copy TEXT, PRIMARY KEY (scope, url))"
)


class History:
    """A SQLite file. Its records are kept by scope, which names a rule's destination. Use it inside `locked`."""

    def __init__(self, folder: Path, scopes: Collection[str]) -> None:
        self._folder, self._scopes = folder, sorted(set(scopes))
        self._locks = FileLocks(folder / "locks")
        with self._explaining():
            (folder / "locks").mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / "history.sqlite", timeout=60)
            with self._locks.hold("format", lambda: None):
                self._database.execute("PRAGMA journal_mode = WAL")
                (found,) = self._database.execute("PRAGMA user_version").fetchone()
                if not found:
                    self._database.executescript(_SCHEMA.format(id=secrets.randbits(31)))
                elif found == 1:
                    from guzzle_magic.tail.history_migration import to_format_2

                    to_format_2(self._database)
                self._database.execute(_QUARANTINE)
                (number,) = self._database.execute("PRAGMA application_id").fetchone()
        self.deliveries = Deliveries(self._database)
        self.id = f"{number:08x}"
        """Tells this history from one that is started anew in its place."""
        if found > FORMAT:
            raise GuzzleError("A later version wrote this history.", where=str(folder), cure="Upgrade guzzle-magic.")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def locked(self, while_waiting: Callable[[], None]) -> Iterator[None]:
        with ExitStack() as held:
            for scope in self._scopes:
                held.enter_context(self._locks.hold(scope, while_waiting))
            yield

    def unknown(self, folder: str, entries: set[Entry]) -> set[Entry]:
        """Removes the file versions that were already loaded or refused from a folder's listing."""
        query = (
            "SELECT name, size, modified_ns FROM file INDEXED BY present_file"
            " WHERE scope = ? AND folder = ? AND is_gone = 0"
        )
        with self._explaining():
            for scope in self._scopes if entries and is_utf_8(folder) else ():
                entries.difference_update(self._database.execute(query, (scope, folder)))
        return entries

    def pass_over(self, scope: str, files: Iterable[FileVersion], copies: Sequence[FileVersion] = ()) -> None:
        """Records that these files need no load. `copies` are duplicates, whose paths become known too."""
        with self._changing():
            self._record_seen(scope, [*files, *copies], ())
            self.deliveries.add(scope, copies)

    def unfinished(self) -> list[TailBatch]:
        rows = self._rows("SELECT scope, state, files FROM batch JOIN batch_files USING (id) ORDER BY batch.rowid")
        return [TailBatch.from_texts(state, files) for scope, state, files in rows if scope in self._scopes]

    def begin(self, batch: TailBatch) -> None:
        with self._changing():
            files = json.dumps(batch.files)
            self._database.execute("INSERT OR REPLACE INTO batch_files VALUES (?, ?)", (batch.id, files))
            self.save(batch)

    def save(self, batch: TailBatch) -> None:
        with self._changing():
            self._database.execute(
                "INSERT INTO batch VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET state = excluded.state",
                (batch.id, batch.scope, batch.state_as_text()),
            )

    def finish(self, batch: TailBatch, gone: Collection[str]) -> None:
        with self._changing():
            self._record_seen(batch.scope, batch.bad_files, gone)
            self._database.executemany(
                "INSERT OR REPLACE INTO file VALUES (?, ?, ?, ?, ?, ?, ?)",
                ((batch.scope, *_split(f.url), f.size, f.modified_ns, f.url in gone, f.size) for f in batch.good_files),
            )
            self.deliveries.add(batch.scope, batch.good_files, batch.marks)
            if self._rows("SELECT 1 FROM quarantine LIMIT 1"):
                loaded = ((batch.scope, file.url) for file in batch.good_files)
                self._database.executemany("DELETE FROM quarantine WHERE scope = ? AND url = ?", loaded)
            self._mark(batch.scope, batch.marks)
            self._database.execute("DELETE FROM batch WHERE id = ?", (batch.id,))
            self._database.execute("DELETE FROM batch_files WHERE id = ?", (batch.id,))

    def quarantine(self, scope: str, url: str, reason: str, copy: str) -> None:
        with self._changing():
            self._database.execute("INSERT OR REPLACE INTO quarantine VALUES (?, ?, ?, ?)", (scope, url, reason, copy))

    def forget_quarantined(self, copies: Iterable[str]) -> None:
        with self._changing():
            self._database.executemany("DELETE FROM quarantine WHERE copy = ?", ((copy,) for copy in copies))

    def quarantined(self) -> list[tuple[str, str, str]]:
        """Each file that was quarantined and has not been loaded since, with the reason and its copy. Newest first."""
        rows = self._rows("SELECT * FROM quarantine ORDER BY rowid DESC")
        return [(url, reason, copy) for scope, url, reason, copy in rows if scope in self._scopes]

    def group(self, scope: str, rule: str) -> str | None:
        """The state of a rule's latest group of batches."""
        with self._changing():
            self._database.execute(_GROUPS)
        rows = self._rows("SELECT state FROM batch_group WHERE scope = ? AND rule = ?", scope, rule)
        return rows[0][0] if rows else None

    def save_group(self, scope: str, rule: str, state: str, marks: dict[str, str]) -> None:
        with self._changing():
            self._database.execute("INSERT OR REPLACE INTO batch_group VALUES (?, ?, ?)", (scope, rule, state))
            self._mark(scope, marks)

    def marks(self) -> list[tuple[str, str, str]]:
        """Each scope and table, with the table's fingerprint after its last load."""
        return [row for row in self._rows("SELECT * FROM mark") if row[0] in self._scopes]

    def rewind(self, scope: str, table: str, mark: str, holds: Callable[[Delivery], bool]) -> None:
        """Forgets the versions that a table no longer holds, so that the next scan finds their files."""
        with self._changing():
            lost = self.deliveries.remove_lost(scope, table, holds)
            self._database.executemany(f"DELETE FROM file WHERE {_ONE_FILE}", ((scope, *_split(url)) for url in lost))
            self._mark(scope, {table: mark})

    def follow_rules(self, scope: str, command: str, fingerprint: str) -> None:
        """If the rule has changed, makes the files that it refused eligible again."""
        known = self._rows("SELECT fingerprint FROM rule WHERE scope = ? AND command = ?", scope, command)
        if known != [(fingerprint,)]:
            with self._changing():
                self._database.execute("UPDATE file SET size = -1 WHERE scope = ? AND size IS NOT loaded_size", [scope])
                self._database.execute("INSERT OR REPLACE INTO rule VALUES (?, ?, ?)", (scope, command, fingerprint))

    def by_bqtail(self, file: FileVersion) -> bool | None:
        """Whether BqTail loaded this version, by its own history files. None if they do not name the path."""
        seconds = self._bqtail_times.get(file.url)
        if seconds is None:
            return None
        return abs(file.modified_ns / 1e9 - seconds) < (1 if seconds.is_integer() else 0.001)

    @cached_property
    def _bqtail_times(self) -> dict[str, float]:
        times = {}
        for path in self._folder.rglob("*=.json"):  # Their names are in base64, which may hold a slash.
            try:
                for event in json.loads(path.read_bytes())["Events"] or ():
                    if event["Status"] == "ok":
                        url = event["URL"] if event["URL"].startswith("gs://") else urlsplit(event["URL"]).path
                        times[url] = datetime.fromisoformat(event["Time"]).timestamp()
            except (ValueError, KeyError, TypeError) as error:
                cure = "Repair or remove it; without it, its files are loaded again."
                raise GuzzleError(f"BqTail's history cannot be read: {error}.", where=str(path), cure=cure) from error
        return times

    def _record_seen(self, scope: str, files: Iterable[FileVersion], gone: Collection[str]) -> None:
        self._database.executemany(
            "INSERT INTO file (scope, folder, name, size, modified_ns, is_gone) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT"
            " DO UPDATE SET size = excluded.size, modified_ns = excluded.modified_ns, is_gone = excluded.is_gone",
            ((scope, *_split(file.url), file.size, file.modified_ns, file.url in gone) for file in files),
        )

    def _mark(self, scope: str, marks: dict[str, str]) -> None:
        self._database.executemany("INSERT OR REPLACE INTO mark VALUES (?, ?, ?)", ((scope, *m) for m in marks.items()))

    def _rows(self, query: str, *values: str) -> Sequence[Any]:
        with self._explaining():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._explaining(), self._database:
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cure = "Check the free space and the permissions there, or name another folder with -H."
            raise GuzzleError(f"The history cannot be used: {error}.", where=str(self._folder), cure=cure) from error


def _split(url: str) -> list[str]:
    return url.rsplit("/", 1)
