"""The database endpoint."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.config.secret_fields import Secret
from guzzle_magic.plugins.datastores import Datastore, ParallelRead
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.parsing import TableName

if TYPE_CHECKING:
    from guzzle_connectors.datastores.database.server import Server

_ESCAPE_WITH_BACKSLASH = {"mysql", "mariadb", "snowflake", "redshift", "clickhouse"}
_SPEAK_LIKE_SPARK = {"databricks", "bigquery", "hive"}


def _from_home(url: str, info: ValidationInfo) -> str:
    sqlite = re.fullmatch(r"(?:jdbc:sqlite:|sqlite:///)(.+)", url)
    return f"sqlite:///{Path(info.context.root or '', sqlite[1])}" if sqlite and info.context else url


class Database(Datastore):
    """Any database that SQLAlchemy reaches. Its SQL is sent as it is written."""

    url: Annotated[str, AfterValidator(_from_home)] = Field(
        description="A SQLAlchemy or JDBC URL: postgresql://host/shop, jdbc:postgresql://host/shop, sqlite:///shop.db."
    )
    username: str | None = Field(None, description="The user, in place of any that the URL names.")
    password: Secret | None = Field(None, description="The password, as a secret reference.")
    driver: str | None = Field(None, description="Accepted for Guzzle's sake: the URL says which driver to use.")

    @cached_property
    def server(self) -> Server:
        from guzzle_connectors.datastores.database.server import Server
        from guzzle_connectors.datastores.database.urls import parse_url

        return Server(parse_url(self.url, self.username, self.password))

    @property
    def dialect(self) -> Dialect:
        kind = re.split(r"[:+]", self.url.removeprefix("jdbc:"))[0]
        return "spark" if kind in _SPEAK_LIKE_SPARK else "backslash" if kind in _ESCAPE_WITH_BACKSLASH else "standard"

    def database_name(self) -> str:
        return "main" if self.server.kind == "sqlite" else self.server.url.database or ""

    def table_names(self, engine: Engine) -> list[str]:
        from guzzle_connectors.datastores.database.ledger import LEDGER

        return [name for name in self.server.table_names() if name != LEDGER.name]

    def address(self, table: str) -> str:
        return f"{self.server.address}/{TableName.parse(table)}".lower()

    def lineage_name(self, table: str) -> tuple[str, str]:
        from guzzle_connectors.datastores.database.lineage_names import lineage_name

        return lineage_name(self.server.url, TableName.parse(table).parts)

    def table(self, engine: Engine, name: str) -> Target:
        from guzzle_connectors.datastores.database.target import DatabaseTarget

        return DatabaseTarget(engine, self.server, TableName.parse(name))

    def query(self, engine: Engine, sql: str) -> Relation:
        return self.extract(engine, sql, None, lambda names: names)

    def extract(
        self,
        engine: Engine,
        sql: str,
        table: str | None,
        choose: Callable[[list[str]], list[str]],
        parallel: ParallelRead | None = None,
    ) -> Relation:
        from guzzle_connectors.datastores.database.reading import read_query

        return read_query(engine, self.server, sql, TableName.parse(table) if table else None, choose, parallel)

    def execute(self, engine: Engine, statement: str) -> Relation | None:
        from guzzle_connectors.datastores.database.reading import run_script

        return run_script(engine, self.server, statement)

    def quoted(self, name: str) -> str:
        return self.server.quoted(name)

    def at_least(self, column: str, value: object) -> str:
        if self.server.kind == "sqlite" and isinstance(value, date):
            # Its times are text, in any ISO spelling and zone, so only the day can be compared.
            day = value.date() if isinstance(value, datetime) else value
            return f"{self.quoted(column)} >= '{max(day, date(1, 1, 3)) - timedelta(days=2)}'"
        return f"{self.quoted(column)} >= {self.server.literal(value)}"
