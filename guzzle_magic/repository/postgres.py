"""The repository's rows in PostgreSQL, and advisory locks, which the server drops when their holder goes away."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine, create_engine, text
from sqlalchemy.exc import SQLAlchemyError

from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.repository.backend import DuplicateId, SqlDatabase, unusable
from guzzle_magic.repository.tables import script_from

POLL_SECONDS = 0.05
# Both ends give up on a silent peer, this one first, so that a run stops before its locks are handed on.
_CLIENT_SETTINGS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
_SERVER_SETTINGS = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
_IS_HELD = """
    SELECT count(*) > 0 FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :key
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def postgres_engine(url: URL) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_CLIENT_SETTINGS, **url.query})
    try:
        return create_engine(url, pool_pre_ping=True, max_overflow=-1)
    except ImportError as error:
        raise ConfigError(
            "A PostgreSQL repository needs its driver.", cure="Install guzzle-magic with its `postgres` extra."
        ) from error


class PostgresDatabase(SqlDatabase):
    decoders: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}
    _placeholder = "%s"
    _table_named = "SELECT 1 WHERE to_regclass(?) IS NOT NULL"

    def __init__(self, engine: Engine, location: str) -> None:
        self._engine, self.location = engine, location

    def json_field(self, column: str, key: str) -> str:
        return f"CAST({column} AS json) ->> {self.literal(key)}"

    def upgrade(self, stored_version: int) -> None:
        with self._transaction() as cursor:
            cursor.execute(script_from(stored_version))

    @contextmanager
    def _transaction(self, *, is_durable: bool = False, is_read_only: bool = False) -> Iterator[Any]:
        """`is_durable` is ignored, since the server flushes every commit."""
        driver = self._engine.dialect.loaded_dbapi
        try:
            with self._engine.begin() as connection, closing(connection.connection.cursor()) as cursor:
                if is_read_only:
                    cursor.execute("SET TRANSACTION READ ONLY")
                yield cursor
        except driver.IntegrityError as error:
            raise DuplicateId(self.location) from error
        except (driver.Error, SQLAlchemyError) as error:
            raise unusable(self.location, getattr(error, "orig", error)) from error


class AdvisoryLocks:
    """All of a process's locks share one connection. If it breaks, nothing is written until they are released."""

    def __init__(self, engine: Engine, location: str) -> None:
        self._engine, self._location = engine, location
        self._connection: Connection | None = None
        self._held: set[int] = set()
        self._guard = threading.RLock()

    @contextmanager
    def hold(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        key = _key(name)
        while not self._acquire(key):
            while_waiting()
            time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            with self._guard:
                with suppress(GuzzleError):  # Then the server has dropped it.
                    self._select("SELECT pg_advisory_unlock(:key)", key)
                self._held.remove(key)

    def is_held(self, name: str) -> bool:
        return bool(self._select(_IS_HELD, _key(name)))

    def confirm(self) -> None:
        if self._held:
            self._select("SELECT :key", 0)

    def forget(self, name: str) -> None:
        """An advisory lock leaves nothing behind."""

    def _acquire(self, key: int) -> bool:
        with self._guard:
            # The server would grant a connection the same lock twice, so threads are kept apart here.
            if key in self._held or not self._select("SELECT pg_try_advisory_lock(:key)", key):
                return False
            self._held.add(key)
            return True

    def _select(self, sql: str, key: int) -> Any:
        with self._guard:
            if self._connection is None and self._held:
                raise unusable(self._location, "the connection that held this run's locks was lost")
            may_be_stale = self._connection is not None and not self._held
            try:
                return self._connected().scalar(text(sql), {"key": key})
            except SQLAlchemyError as error:
                if self._connection:
                    self._connection.invalidate()
                self._connection = None
                if may_be_stale:
                    return self._select(sql, key)
                raise unusable(self._location, getattr(error, "orig", error)) from error

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self._connection.exec_driver_sql(_SERVER_SETTINGS)
        return self._connection


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"guzzle {name}".encode()).digest()[:8]) >> 1
