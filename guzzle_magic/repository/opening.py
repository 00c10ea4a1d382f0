"""Opens the home's repository, making it on first use."""

from __future__ import annotations

import sqlite3
import threading
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, create_mock_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from guzzle_magic.config.home import Home
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.repository import tables
from guzzle_magic.repository.file_locks import FileLocks
from guzzle_magic.repository.protocol import Repository
from guzzle_magic.repository.sql_store import SqlStore
from guzzle_magic.scratch import scratch_folder

_opening = threading.Lock()
_stores: dict[Path, tuple[int, SqlStore]] = {}


def open_repository(home: Home, *, create: bool = True) -> Repository:
    """Without `create`, a home that has none yet is lent an empty one and stays untouched."""
    path = _sqlite_path(home)
    if not create and not path.exists():
        path = scratch_folder() / "empty.db"
    with _opening:
        # Stores are kept for their compiled statements; the inode tells if the file was replaced.
        if path in _stores and path.exists() and _stores[path][0] == path.stat().st_ino:
            return _stores[path][1]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise GuzzleError(f"The repository cannot be made: {error.strerror}.", where=str(path.parent)) from None
        store = SqlStore(_sqlite_engine(path), FileLocks(path.parent / "locks"), home.relative(path))
        _stores[path] = (path.stat().st_ino, store)
        return store


def creation_script(home: Home) -> str:
    statements: list[str] = []

    def collect(statement: Any, *_: object, **__: object) -> None:
        statements.append(str(statement.compile(dialect=mock.dialect)).strip())

    mock = create_mock_engine(_url(home), collect)
    tables.metadata.create_all(mock, checkfirst=False)
    statements.append(f"INSERT INTO {tables.schema_version.name} VALUES ({tables.VERSION})")
    return "".join(f"{statement};\n\n" for statement in statements).rstrip()


def _url(home: Home) -> URL:
    try:
        return make_url(home.settings.repository.url or "sqlite:///.guzzle/repository.db")
    except ArgumentError:
        raise ConfigError("repository.url is not a database URL.", where="conf/guzzle.yml") from None


def _sqlite_path(home: Home) -> Path:
    url = _url(home)
    if url.get_backend_name() != "sqlite" or not url.database:
        raise ConfigError("repository.url must name a SQLite file.", where="conf/guzzle.yml")
    return home.root / url.database


def _sqlite_engine(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")

    return engine
