"""Connections to one database, with its errors in our terms."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

from guzzle_connectors.datastores.database.catalog import DatabaseCatalog
from guzzle_connectors.datastores.database.vendors import vendor_class
from guzzle_connectors.datastores.database.vendors.base import address_of, first_line
from guzzle_magic.debug import is_tracing, trace
from guzzle_magic.errors import ConfigError, GuzzleError, SqlError


class DatabaseServer:
    def __init__(self, url: sa.URL, timezone: str | None = None) -> None:
        """`timezone` is for every session, in place of the one that its caller asks for."""
        self.url, self.address, self._timezone = url, address_of(url), timezone
        kind = vendor_class(url)
        try:
            options = kind.connect_options(url)
            self._engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
        except (NoSuchModuleError, ImportError) as error:
            what = f"There is no driver for {url.drivername}: {error}."
            raise ConfigError(what, cure="Install the one that SQLAlchemy lists for this database.") from error
        self.vendor = kind(self._engine.dialect)
        if is_tracing():
            sa.event.listen(self._engine, "before_cursor_execute", lambda _, __, sql, *___: trace("Database: %s", sql))

    @property
    def is_missing(self) -> bool:
        return self.vendor.is_missing(self.url)

    @contextmanager
    def connection(self, timezone: str | None = None) -> Iterator[sa.Connection]:
        """Times without a zone in its SQL are in this zone, where the database has sessions with zones."""
        with self._connection(timezone and (self._timezone or timezone)) as connection:
            yield connection

    @contextmanager
    def transaction(self, timezone: str, *, in_utc: bool = False) -> Iterator[sa.Connection]:
        with self._connection("UTC" if in_utc else self._timezone or timezone) as connection, connection.begin():
            self.vendor.begin(connection)
            yield connection

    @contextmanager
    def catalog(self) -> Iterator[DatabaseCatalog]:
        with self.connection() as connection:
            yield DatabaseCatalog(connection, self.vendor)

    @contextmanager
    def _connection(self, timezone: str | None) -> Iterator[sa.Connection]:
        try:
            connection = self._engine.connect()
        except (SQLAlchemyError, TypeError) as error:  # A driver raises TypeError for an option that it lacks.
            what = f"The database cannot be reached: {first_line(error)}"
            raise GuzzleError(what, where=self.address, cure="Check the endpoint's url and credentials.") from error
        try:
            with connection:
                if timezone:
                    self.vendor.set_timezone(connection, timezone)
                    connection.commit()
                try:
                    yield connection
                except BaseException:
                    connection.invalidate()  # Rows may still be on their way, so nothing more can be sent.
                    raise
        except (SQLAlchemyError, self.vendor.dialect.loaded_dbapi.Error) as error:
            raise SqlError(first_line(error), where=self.address) from error
