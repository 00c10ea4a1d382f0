"""Connections to one database, with its errors in our terms."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchModuleError, SAWarning, SQLAlchemyError

from guzzle_connectors.extras import from_extra
from guzzle_magic.errors import ConfigError, GuzzleError, SqlError
from guzzle_magic.sql.parsing import TableName

CONNECT_SECONDS = 30
SQLITE_WAIT_SECONDS = 300


class Server:
    def __init__(self, url: sa.URL) -> None:
        self.url, self.kind = url, url.get_backend_name()
        self.is_psycopg = url.drivername == "postgresql+psycopg"
        place = "".join([url.host or "", f":{url.port}" if url.port else "", "/" * bool(url.host), url.database or ""])
        self.address = place if self.kind == "sqlite" else f"{self.kind}://{place}"
        options: dict[str, object] = {}
        if self.kind == "sqlite":
            # The driver's own transactions would leave out CREATE and ALTER.
            options = {"isolation_level": None, "timeout": SQLITE_WAIT_SECONDS}
        elif self.is_psycopg:
            from_extra("postgres", "psycopg")
            options = {"connect_timeout": url.query.get("connect_timeout", CONNECT_SECONDS)}
        try:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
        except (NoSuchModuleError, ImportError) as error:
            what = f"There is no driver for {url.drivername}: {error}."
            raise ConfigError(what, cure="Install the one that SQLAlchemy lists for this database.") from None
        self.dialect = self._engine.dialect

    @property
    def is_missing(self) -> bool:
        """Connecting would create a SQLite file, which only a write should do."""
        return self.kind == "sqlite" and not os.path.exists(self.url.database or "")

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        try:
            connection = self._engine.connect()
        except SQLAlchemyError as error:
            what = f"The database cannot be reached: {first_line(error)}"
            raise GuzzleError(what, where=self.address, cure="Check the endpoint's url and credentials.") from None
        try:
            with connection:
                yield connection
        except (SQLAlchemyError, self.dialect.loaded_dbapi.Error) as error:
            raise SqlError(first_line(error), where=self.address) from None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.connection() as connection, connection.begin():
            if self.kind == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def table_names(self) -> list[str]:
        if self.is_missing:
            return []
        with self.connection() as connection:
            return sorted([*sa.inspect(connection).get_table_names(), *sa.inspect(connection).get_view_names()])

    def quoted(self, name: str) -> str:
        return self.dialect.identifier_preparer.quote(name).replace("%%", "%")

    def literal(self, value: object) -> str:
        """A number, text, date or timestamp."""
        if isinstance(value, date | str):
            text = str(sa.literal(value).compile(dialect=self.dialect, compile_kwargs={"literal_binds": True}))
            return text.replace("%%", "%") if self.dialect.paramstyle.endswith("format") else text
        return str(value)


def reflect(connection: sa.Connection, name: TableName) -> sa.Table | None:
    """The table or view of that name, in any letter case."""
    inspector, schema = sa.inspect(connection), schema_of(name)
    known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    matches = sorted((found for found in known if found.lower() == name.parts[-1].lower()), key=name.parts[-1].__ne__)
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # A type that it does not know is text to us.
        return (
            sa.Table(matches[0], sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)
            if matches
            else None
        )


def schema_of(name: TableName) -> str | None:
    return ".".join(name.parts[:-1]).lower() or None


def first_line(error: BaseException) -> str:
    return f"{str(getattr(error, 'orig', None) or error).strip().partition(chr(10))[0].rstrip('.')}."
