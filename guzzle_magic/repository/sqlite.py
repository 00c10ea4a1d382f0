"""The repository's rows in SQLite, through the standard library: SQLAlchemy's import outlasts a small job."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

from guzzle_magic.repository.backend import KeyTaken, unusable
from guzzle_magic.repository.sql_database import SqlDatabase
from guzzle_magic.repository.tables import script_from

BUSY_SECONDS = 60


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
        """Moves the write-ahead log into the file, which is then whole for whoever copies it."""
        while not self._idle.empty():
            self._idle.get().close()

    @contextmanager
    def _transaction(self, *, must_last: bool = False, is_read_only: bool = False) -> Iterator[sqlite3.Cursor]:
        """`is_read_only` asks for nothing here, since one SELECT cannot write."""
        try:
            connection = self._connection()
            try:
                with connection, closing(connection.cursor()) as cursor:
                    yield cursor.execute(f"PRAGMA synchronous = {'FULL' if must_last else 'NORMAL'}")
            finally:
                self._idle.put(connection)
        except sqlite3.IntegrityError as error:
            raise KeyTaken(self.location) from error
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
