"""A datastore is the model of a physical endpoint. The protocols here are the things that it may be able to do.

A datastore has a capability if it has that protocol's methods. Callers ask for one with `Datastore.require`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar, runtime_checkable

from pydantic import Field, PrivateAttr

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import Model
from guzzle_magic.config.rendering import Dialect
from guzzle_magic.config.settings import ConfigFile
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.engines import PROBLEM, Catalog, Engine, Relation, fetch
from guzzle_magic.plugins.formats import Format, OpenedFile, SourceFile
from guzzle_magic.plugins.targets import Target, is_view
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
    """An engine with workers, which can read the parts of a source in parallel."""

    def gather(self, schema: Schema, parts: Sequence[Callable[[], Iterator[pa.RecordBatch]]]) -> Relation:
        """Sends each part to a worker, and stages the rows that they give."""


@runtime_checkable
class HoldsFiles(Protocol):
    def files(self, pattern: str) -> list[SourceFile]:
        """The files that match a glob, in name order."""


@runtime_checkable
class MovesFiles(Protocol):
    def move(self, name: str, new_name: str) -> None: ...


@runtime_checkable
class WritesFiles(Protocol):
    def file_target(self, engine: Engine, path: str, format_: Format) -> Target: ...


@runtime_checkable
class Downloads(Protocol):
    def download(self, download: Download) -> OpenedFile: ...


@runtime_checkable
class HasAddresses(Protocol):
    def address(self, table: str) -> str:
        """What identifies a table or a file to every job that writes it, whether or not it exists."""


@runtime_checkable
class HoldsTables(Protocol):
    def table(self, engine: Engine, name: str) -> Target: ...


@runtime_checkable
class ListsTables(Protocol):
    def table_names(self, engine: Engine) -> list[str]:
        """The tables, as a job would name them."""


@runtime_checkable
class HasDatabase(Protocol):
    def database_name(self) -> str:
        """The value of `${endpoint.NAME}`."""


@runtime_checkable
class RunsQueries(Protocol):
    def query(self, engine: Engine, sql: str) -> Relation: ...


@runtime_checkable
class RunsStatements(Protocol):
    def execute(self, engine: Engine, statement: str) -> Relation | int | None:
        """Gives the rows of a query, or how many rows a change affected, if that is known."""


@dataclass(frozen=True)
class SourceTable:
    """A table that a mirror may copy, as its database's catalog spells it."""

    schema: str
    name: str
    is_in_default_schema: bool
    is_in_other_database: bool = False
    """Such a table is copied only if a pattern asks for it."""
    primary_key: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.name,) if self.is_in_default_schema else (self.schema, self.name)


class DatabaseSnapshot(Protocol):
    """Some of a database's tables, as of one moment if the database can give that. Threads may share it."""

    tables: Sequence[SourceTable]

    def read(
        self, engine: Engine, table: SourceTable, condition: str | None, choose: Callable[[list[str]], list[str]]
    ) -> tuple[Relation, str]:
        """Rows as from `Datastore.extract`, which can be read more than once, and their checksum.

        Equal checksums mean equal rows. Equal rows may have different ones, say in another order.
        """


@runtime_checkable
class TakesSnapshots(Protocol):
    def snapshot(
        self, engine: Engine, wanted: Callable[[SourceTable], bool]
    ) -> AbstractContextManager[DatabaseSnapshot]:
        """`wanted` is asked about every table, before its primary key is known."""


@runtime_checkable
class DeltaCatalog(Catalog, HasAddresses, HoldsTables, ListsTables, RunsQueries, RunsStatements, Protocol):
    """Delta tables, which the engine itself reads and writes."""


_LACKING: dict[object, str] = {
    HoldsFiles: "holds no files",
    MovesFiles: "cannot move files",
    WritesFiles: "cannot write files",
    Downloads: "is not a web service",
    HasAddresses: "holds no tables",
    HoldsTables: "holds no tables",
    ListsTables: "holds no tables",
    HasDatabase: "has no database",
    RunsQueries: "runs no SQL",
    RunsStatements: "runs no SQL",
    TakesSnapshots: "is not a database that can be mirrored",
    DeltaCatalog: "holds no Delta tables",
}
Capability = TypeVar("Capability")


@dataclass(frozen=True)
class Deferral:
    """The environment that this one defers to."""

    environment: str
    datastore: Callable[[], Datastore]
    """The same endpoint there. It is read only when it is needed, since its secrets may not be at hand."""


_TECHNOLOGY_LABELS = {"file": "Files", "delta": "Delta tables", "jdbc": "Database", "rest": "Web service"}


class Datastore(ConfigFile):
    """A subclass adds its settings as fields, and the methods of each protocol that its technology supports."""

    speaks_spark_sql: ClassVar[bool] = False
    holds_files: ClassVar[bool] = False
    """Whether `browse` and `sample` show its files rather than its tables."""

    technology: str = Field(description="The datastore plugin.")
    description: str = Field("", description="A note for people.")

    asks: ClassVar = {"technology": Ask(choices=_TECHNOLOGY_LABELS), "description": Ask()}

    _deferral: Deferral | None = PrivateAttr(None)

    def defer_to(self, deferral: Deferral) -> None:
        self._deferral = deferral

    def deferred_name(self, name: str) -> str:
        """What a table is called in the environment that this one defers to."""
        return name

    def deferred_owner(self, name: str) -> str | None:
        """The environment that is deferred to, if this table or file is also its own."""
        if self._deferral is None:
            return None
        datastore, address, owner = self, self.require(HasAddresses).address(name), None
        with suppress(ConfigError):  # An endpoint that cannot be read here is not this one.
            while deferral := datastore._deferral:
                datastore, name = deferral.datastore(), datastore.deferred_name(name)
                if isinstance(datastore, HasAddresses) and datastore.address(name) == address:
                    owner = deferral.environment
        return owner

    def check_writable(self, names: Iterable[str]) -> None:
        for name in names:
            if owner := self.deferred_owner(name):
                raise ConfigError(
                    f"{name} would be written in '{owner}', which this environment defers to. Nothing was written.",
                    cure="Map the endpoint to one with its own path, catalog or database in this environment.",
                )

    def require(self, capability: type[Capability]) -> Capability:
        """This datastore as that protocol. Raises ConfigError if it lacks the protocol's methods."""
        if isinstance(self, capability):
            return self
        raise ConfigError(
            f"An endpoint of technology '{self.technology}' {_LACKING[capability]}.", cure="Name another endpoint."
        )

    @property
    def dialect(self) -> Dialect:
        """How parameters are escaped in the SQL that is sent here."""
        return "spark"

    @property
    def reader_version(self) -> int:
        """Raise it when a release reads stored values differently, since watermarks hold checksums of them."""
        return 0

    def lineage_name(self, table: str) -> tuple[str, str] | None:
        """OpenLineage's namespace and name for a table. None if both can be derived from its address."""
        return None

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
        rows = self.require(RunsQueries).query(engine, sql)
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

    def verify(self, engine: Engine, statement: str) -> None:
        """Raises UnsupportedSql if the statement needs another engine."""


def visible_rows(engine: Engine, datastore: Datastore, name: str, table: Target) -> Relation:
    """A table's stored rows or, if it stands for a view, those of its query."""
    if is_view(column.name for column in table.schema):
        return datastore.require(RunsQueries).query(engine, f"SELECT * FROM {name}")
    return table.rows()


def without_invalid_rows(engine: Engine, rows: Relation, cure: str = "Replace the value in a query.") -> Relation:
    """For the readers that have no reject table: an invalid row fails them."""
    if PROBLEM.name in rows.names:
        ((problem,),) = fetch(engine, f"SELECT min({PROBLEM.name}) FROM {rows}")
        raise DataError(f"The source has an invalid row: {problem}.", cure=cure)
    return rows
