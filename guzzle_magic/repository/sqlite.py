"""The repository in SQLite, with file locks.

It uses the standard library, because importing SQLAlchemy takes longer than a small job.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from guzzle_magic.repository.backend import DuplicateId, SqlDatabase, unusable
from guzzle_magic.repository.tables import script_from

BUSY_SECONDS = 60
LOCK_POLL_SECONDS = 0.02


class SqliteDatabase(SqlDatabase):
    decoders: ClassVar[Mapping[str, Callable[[Any], Any]]] = {
        "BOOLEAN": bool,
        "JSON": json.loads,
        "TIMESTAMP": datetime.fromisoformat,
    }
    _placeholder = "?"
    _table_named = "SELECT 1 FROM sqlite_master WHERE name = ?"

    def __init__(self, path: Path, location: str) -> None:
        self._path, self.location = path, location
        self._idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()

    def json_field(self, column: str, key: str) -> str:
        return f"json_extract({column}, {self.literal(f'$.{self.identifier(key)}')})"

    def upgrade(self, stored_version: int) -> None:
        with self._transaction() as cursor:
            cursor.executescript(f"BEGIN IMMEDIATE; {script_from(stored_version)}")

    def close(self) -> None:
        """Moves the write-ahead log into the database file, so that a copy of that file is complete."""
        while not self._idle.empty():
            self._idle.get().close()

    @contextmanager
    def _transaction(self, *, is_durable: bool = False, is_read_only: bool = False) -> Iterator[sqlite3.Cursor]:
        """`is_read_only` is ignored, since one SELECT cannot write."""
        try:
            connection = self._connection()
            try:
                with connection, closing(connection.cursor()) as cursor:
                    yield cursor.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            finally:
                self._idle.put(connection)
        except sqlite3.IntegrityError as error:
            raise DuplicateId(self.location) from error
        except sqlite3.Error as error:
            raise unusable(self.location, error) from error

    def _bound(self, values: Sequence[object]) -> Sequence[object]:
        # As users write them in their queries, since SQLite compares times as text.
        return [value.isoformat(" ") if isinstance(value, datetime) else value for value in values]

    def _connection(self) -> sqlite3.Connection:
        try:
            return self._idle.get_nowait()
        except Empty:
            connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, check_same_thread=False)
            _use_write_ahead_log(connection)
            return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When two processes make this switch in a new file, SQLite refuses one without waiting.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class FileLocks:
    """The operating system drops these locks when their holder dies, so no heartbeat is needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        lock = FileLock(self._path(name))
        while not _acquire(lock, LOCK_POLL_SECONDS):
            while_waiting()
        try:
            yield
        finally:
            lock.release()

    def is_held(self, name: str) -> bool:
        lock = FileLock(self._path(name))
        is_free = _acquire(lock, 0)
        lock.release()
        return not is_free

    def confirm(self) -> None:
        """A living process cannot lose a file lock."""

    def forget(self, name: str) -> None:
        with suppress(OSError):
            self._path(name).unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.lock"


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(seconds, poll_interval=LOCK_POLL_SECONDS / 4)
    except Timeout:
        return False
    except OSError as error:
        raise unusable(str(Path(lock.lock_file).parent), error.strerror) from error
    return True
