"""A datastore is the model of a physical endpoint, together with what can be done there."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol, runtime_checkable

from pydantic import Field

from guzzle_magic.config.model import Model
from guzzle_magic.config.rendering import Dialect
from guzzle_magic.config.settings import File
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.engines import PROBLEM, Engine, Relation, fetch
from guzzle_magic.plugins.formats import Format, OpenedFile, SourceFile
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.quoting import literal, quote, quote_all
from guzzle_magic.sql.types import Schema

if TYPE_CHECKING:
    import pyarrow as pa

    from guzzle_magic.plugins.web import Download

OUTPUT_FILE = "_output_file"
"""A column that tells a file target which of its folder's files a row goes to."""


class ParallelRead(Model):
    shorthand = "column"

    column: str = Field(description="An integer, date or timestamp column, best an indexed one.")
    partitions: int = Field(8, ge=1, le=1000, description="How many ranges of it to read, each over a connection.")


@runtime_checkable
class Cluster(Protocol):
    """An engine with workers, which can read a source side by side."""

    def gather(self, schema: Schema, parts: Sequence[Callable[[], Iterator[pa.RecordBatch]]]) -> Relation:
        """Sends each part to a worker, and stages the rows that they give."""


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

    @property
    def reader_version(self) -> int:
        """Rises when a release reads the same stored values as other values, which watermarks have to know."""
        return 0

    def database_name(self) -> str:
        """The value of `${endpoint.NAME}`."""
        raise self._cannot("has no database")

    def files(self, pattern: str) -> list[SourceFile]:
        """The files that match a glob, in name order."""
        raise self._cannot("holds no files")

    def move(self, name: str, new_name: str) -> None:
        raise self._cannot("holds no files")

    def file_target(self, engine: Engine, path: str, format_: Format) -> Target:
        raise self._cannot("holds no files")

    def download(self, download: Download) -> OpenedFile:
        raise self._cannot("is not a web service")

    def table_names(self, engine: Engine) -> list[str]:
        """The tables that it lists, as a job would name them."""
        raise self._cannot("holds no tables")

    def address(self, table: str) -> str:
        """What identifies a table to every job that writes it, whether or not it exists."""
        raise self._cannot("holds no tables")

    def lineage_name(self, table: str) -> tuple[str, str] | None:
        """OpenLineage's namespace and name for a table. None where its address says both."""
        return None

    def table(self, engine: Engine, name: str) -> Target:
        raise self._cannot("holds no tables")

    def query(self, engine: Engine, sql: str) -> Relation:
        raise self._cannot("runs no SQL")

    def extract(
        self,
        engine: Engine,
        sql: str,
        table: str | None,
        choose: Callable[[list[str]], list[str]],
        parallel: ParallelRead | None = None,
    ) -> Relation:
        """The chosen columns of a query, and PROBLEM and RECORD if some rows are invalid.

        `table` is given where the query is `SELECT * FROM {table}` and perhaps a WHERE clause.
        """
        rows = self.query(engine, sql)
        chosen = choose(rows.names)
        return rows if chosen == rows.names else engine.view(f"SELECT {quote_all(chosen)} FROM {rows}")

    def quoted(self, name: str) -> str:
        return quote(name)

    def at_least(self, column: str, value: object) -> str:
        """A condition that holds for every row whose column has reached the value, and perhaps for others."""
        return f"{quote(column)} >= {literal(value)}"

    def watermark_text(self, engine: Engine, value: object) -> str:
        """What `@1` stands for, in quotes, in a job's own watermark filter."""
        return str(value)

    def execute(self, engine: Engine, statement: str) -> Relation | None:
        raise self._cannot("runs no SQL")

    def verify(self, engine: Engine, statement: str) -> None:
        """Raises UnsupportedSql if the statement needs another engine."""

    def _cannot(self, what: str) -> ConfigError:
        return ConfigError(f"An endpoint of technology '{self.technology}' {what}.", cure="Name another endpoint.")


def without_invalid_rows(engine: Engine, rows: Relation) -> Relation:
    """For the readers that have no reject table: an invalid row fails them."""
    if PROBLEM.name in rows.names:
        ((problem,),) = fetch(engine, f"SELECT min({PROBLEM.name}) FROM {rows}")
        raise DataError(f"The source has an invalid row: {problem}.", cure="Replace the value in a query.")
    return rows
