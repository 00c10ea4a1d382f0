"""A datastore is the model of a physical endpoint, together with what can be done there."""

from __future__ import annotations

from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.config.settings import File
from guzzle_magic.errors import ConfigError
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.plugins.targets import Target


class Datastore(File):
    """Subclasses override what their technology can do."""

    speaks_spark_sql: ClassVar[bool] = False
    holds_files: ClassVar[bool] = False

    technology: str = Field(description="The datastore plugin.")
    description: str = Field("", description="A note for people.")

    @property
    def dialect(self) -> Dialect:
        """How parameters are escaped in the SQL that is sent here."""
        return "spark"

    def database_name(self) -> str:
        """The value of `${endpoint.NAME}`."""
        raise self._cannot("has no database")

    def files(self, pattern: str) -> list[SourceFile]:
        """The files that match a glob, in name order."""
        raise self._cannot("holds no files")

    def table_names(self, engine: Engine) -> list[str]:
        """The tables that need no database in their name."""
        raise self._cannot("holds no tables")

    def address(self, table: str) -> str:
        """What identifies a table to every job that writes it, whether or not it exists."""
        raise self._cannot("holds no tables")

    def table(self, engine: Engine, name: str) -> Target:
        raise self._cannot("holds no tables")

    def query(self, engine: Engine, sql: str) -> Relation:
        raise self._cannot("runs no SQL")

    def execute(self, engine: Engine, statement: str) -> Relation | None:
        raise self._cannot("runs no SQL")

    def verify(self, engine: Engine, statement: str) -> None:
        """Raises UnsupportedSql if the statement needs another engine."""

    def _cannot(self, what: str) -> ConfigError:
        return ConfigError(f"An endpoint of technology '{self.technology}' {what}.", cure="Name another endpoint.")
