"""The repository's rows in SQLite or PostgreSQL."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    Table,
    bindparam,
    create_engine,
    event,
    func,
    inspect,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.errors import SqlError
from guzzle_magic.repository import tables
from guzzle_magic.repository.backend import KeyTaken, Put, Row, unusable

BUSY_SECONDS = 60


class SqlDatabase:
    dialect: Dialect = "standard"
    poll_seconds = 0.3

    def __init__(self, engine: Engine, location: str) -> None:
        self._engine, self.location = engine, location
        self._is_sqlite = engine.dialect.name == "sqlite"

    def read(self, query: Executable) -> Sequence[Row]:
        with self._transaction() as connection:
            result = connection.execute(query)
            names = [str(name) for name in result.keys()]  # noqa: SIM118 - A result is no dict.
            return [dict(zip(names, row, strict=True)) for row in result.all()]

    def write(self, changes: Sequence[Put]) -> None:
        with self._transaction() as connection:
            if self._is_sqlite:
                level = "FULL" if any(change.must_last for change in changes) else "NORMAL"
                connection.exec_driver_sql(f"PRAGMA synchronous = {level}")
            for change in changes:
                connection.execute(_insert(change.table, change.are_new), change.rows)

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        with self._transaction() as connection:
            if not self._is_sqlite:  # In SQLite, one SELECT cannot write.
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            try:
                return connection.exec_driver_sql(query, execution_options={"no_parameters": True}).all()
            except DBAPIError as error:
                raise SqlError(f"{str(error.orig).splitlines()[0].rstrip('.')}.") from None

    def literal(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def identifier(self, name: str) -> str:
        return self._engine.dialect.identifier_preparer.quote_identifier(name)

    def json_field(self, column: str, key: str) -> str:
        if self._is_sqlite:
            return f"json_extract({column}, {self.literal(f'$.{self.identifier(key)}')})"
        return f"CAST({column} AS json) ->> {self.literal(key)}"

    def stored_version(self) -> int:
        with self._transaction() as connection:
            if not inspect(connection).has_table(tables.schema_version.name):
                return 0
            return connection.scalar(select(func.max(tables.schema_version.c.version))) or 0

    def upgrade(self, stored_version: int) -> None:
        with self._transaction() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # Its driver begins no transaction for DDL.
            create = partial(tables.metadata.create_all, checkfirst=False)
            for migrate in tables.MIGRATIONS[stored_version - 1 :] if stored_version else [create]:
                migrate(connection)
            connection.execute(tables.schema_version.insert(), {"version": tables.VERSION})

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise KeyTaken("Another process drew the same id.", where=self.location) from None
        except SQLAlchemyError as error:
            raise unusable(self.location, getattr(error, "orig", error)) from None


@cache
def _insert(table: Table, is_new: bool) -> Any:
    if is_new:
        return table.insert()
    # As text, because SQLAlchemy compiles its own upsert anew for every call.
    names = [f'"{column.name}"' for column in table.columns]
    keys = [f'"{column.name}"' for column in table.primary_key]
    values = ", ".join(f":{column.name}" for column in table.columns)
    updates = ", ".join(f"{name} = excluded.{name}" for name in names if name not in keys)
    return text(
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({values})"
        f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {updates}"
    ).bindparams(*(bindparam(column.name, type_=column.type) for column in table.columns))


def sqlite_engine(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = NORMAL")
        _use_write_ahead_log(connection)

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When two processes make this switch in a new file, SQLite refuses one without waiting.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
