"""The database endpoint."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from guzzle_magic.config.model import ignored
from guzzle_magic.config.rendering import Dialect
from guzzle_magic.config.secret_fields import Secret
from guzzle_magic.config.settings import TimeZone
from guzzle_magic.plugins.datastores import Datastore, ParallelRead, SourceTable, without_invalid_rows
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import table_text

if TYPE_CHECKING:
    from guzzle_connectors.datastores.database.server import DatabaseServer

_ESCAPE_WITH_BACKSLASH = {"mysql", "mariadb", "snowflake", "redshift", "clickhouse"}
_SPEAK_LIKE_SPARK = {"databricks", "bigquery", "hive"}


def _from_home(url: str, info: ValidationInfo) -> str:
    sqlite = re.fullmatch(r"(?:jdbc:sqlite:|sqlite:///)(.+)", url)
    return f"sqlite:///{Path(info.context.root or '', sqlite[1])}" if sqlite and info.context else url


class DatabaseStore(Datastore):
    """Any database that SQLAlchemy reaches. Its SQL is sent as it is written."""

    url: Annotated[str, AfterValidator(_from_home)] = Field(
        description="A SQLAlchemy or JDBC URL: postgresql://host/shop, jdbc:postgresql://host/shop, sqlite:///shop.db."
    )
    username: str | None = Field(None, description="The user, in place of any that the URL names.")
    password: Secret | None = Field(None, description="The password, as a secret reference.")
    driver: str | None = ignored(None, "the URL says which driver to use.")
    timezone: TimeZone | None = Field(None, description="The zone of its sessions. By default, the environment's.")

    @cached_property
    def server(self) -> DatabaseServer:
        from guzzle_connectors.datastores.database.server import DatabaseServer
        from guzzle_connectors.datastores.database.urls import parse_url

        return DatabaseServer(parse_url(self.url, self.username, self.password), self.timezone)

    @property
    def dialect(self) -> Dialect:
        kind = re.split(r"[:+]", self.url.removeprefix("jdbc:"))[0]
        return "spark" if kind in _SPEAK_LIKE_SPARK else "backslash" if kind in _ESCAPE_WITH_BACKSLASH else "standard"

    @property
    def reader_version(self) -> int:
        return self.server.vendor.reader_version

    def database_name(self) -> str:
        return "main" if self.server.url.get_backend_name() == "sqlite" else self.server.url.database or ""

    def table_names(self, engine: Engine) -> list[str]:
        if self.server.is_missing:
            return []
        with self.server.catalog() as catalog:
            return [table_text(name.parts) for name in catalog.tables()]

    def address(self, table: str) -> str:
        return f"{self.server.address}/{TableName.parse(table)}".lower()

    def lineage_name(self, table: str) -> tuple[str, str]:
        from guzzle_connectors.datastores.database.urls import lineage_name

        return lineage_name(self.server.url, TableName.parse(table).parts)

    def table(self, engine: Engine, name: str) -> Target:
        from guzzle_connectors.datastores.database.target import DatabaseTarget

        return DatabaseTarget(engine, self.server, TableName.parse(name))

    def query(self, engine: Engine, sql: str) -> Relation:
        return without_invalid_rows(engine, self.extract(engine, sql, None, list))

    def extract(
        self,
        engine: Engine,
        sql: str,
        table: str | None,
        choose: Callable[[list[str]], list[str]],
        parallel: ParallelRead | None = None,
    ) -> Relation:
        from guzzle_connectors.datastores.database.query_reader import read_query, read_table

        if table is None:
            return read_query(engine, self.server, sql, choose)
        where = sql.removeprefix(f"SELECT * FROM {table}")
        return read_table(engine, self.server, TableName.parse(table), where, choose, parallel)

    def snapshot(self, engine: Engine, wanted: Callable[[SourceTable], bool]) -> AbstractContextManager[Any]:
        from guzzle_connectors.datastores.database.postgresql_snapshot import SharedSnapshot
        from guzzle_connectors.datastores.database.server import DatabaseServer
        from guzzle_connectors.datastores.database.snapshot import TableByTable

        if (url := self.server.url).get_backend_name() != "postgresql":
            return TableByTable(engine, self.server, wanted)
        return SharedSnapshot(engine, DatabaseServer(url.set(drivername="postgresql+psycopg"), self.timezone), wanted)

    def execute(self, engine: Engine, statement: str) -> Relation | int | None:
        from guzzle_connectors.datastores.database.query_reader import run_script

        return run_script(engine, self.server, statement)

    def quoted(self, name: str) -> str:
        return self.server.vendor.quoted(name)

    def at_least(self, column: str, value: object) -> str:
        return self.server.vendor.at_least(column, value)

    def watermark_text(self, engine: Engine, value: object) -> str:
        if not isinstance(value, datetime):
            return str(value)
        return self.server.vendor.time_text(value, self.timezone or engine.timezone)
