"""The Engine protocol. Job logic sends it Spark SQL, and never holds the rows itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from guzzle_magic.plugins.formats import OpenedFile
from guzzle_magic.plugins.targets import Catalog as Catalog
from guzzle_magic.plugins.targets import TableLocation, Target
from guzzle_magic.sql.types import BIGINT, BOOLEAN, INT, STRING, Column, Schema, Type, array
from guzzle_magic.sql.types import Relation as Relation

if TYPE_CHECKING:
    import pyarrow as pa

FILE = Column("_guzzle_file", INT)
"""The file's index in the list that was read."""
POSITION = Column("_guzzle_position", BIGINT)
PROBLEM = Column("_guzzle_problem", STRING)
"""Why the row is invalid, or NULL."""
RECORD = Column("_guzzle_record", STRING)
"""The text of a record that could not be cut into columns."""
RAW = Column("_guzzle_raw", array(STRING))
"""An invalid row's values as they came."""
KEEP = Column("_guzzle_keep", BOOLEAN)
READ_COLUMNS = (FILE, POSITION, PROBLEM, RECORD)
FINDING_COLUMNS = (*READ_COLUMNS, RAW, KEEP)


@dataclass(frozen=True)
class FileInput:
    opened: OpenedFile
    sources: Sequence[int | None]
    """For each column being read, its index in this file, if the file has it."""


@dataclass(frozen=True)
class FileRead:
    files: Sequence[FileInput]
    schema: Schema
    expected_types: Mapping[str, Type] = field(default_factory=dict)
    """The types that text columns will be given."""
    on_progress: Callable[..., None] = lambda fraction, rows=0: None
    """Takes the share of the bytes that has been read and, if they are counted, the rows."""
    most_rows: int | None = None
    declared: Collection[str] = ()
    """The columns whose type the job names. In any other, text such as 007 is not taken for a number."""


def preparsed(name: str) -> str:
    """The column in which an engine may offer a text column's typed values, and NULL where it has none.

    It is marked as not nullable if the engine knows that it has them all.
    """
    return f"_guzzle_parsed_{name.encode().hex()}"


@dataclass(frozen=True)
class Findings:
    """What validation found: the number of rows in each file, and the invalid rows."""

    rows_by_file: Mapping[int, int]
    invalid: Relation | None
    """The FINDING_COLUMNS of the invalid rows, if there are any."""


@dataclass(frozen=True)
class SplitRows:
    kept: Relation
    """To be read once."""
    findings: Callable[[], Findings]
    """Call it after `kept` has been read."""


class Engine(Protocol):
    """One run's session. Only `cancel` may be called from a second thread."""

    name: str
    timezone: str
    pinned_versions: dict[str, int]
    """The version at which queries read a table, by `TableLocation.key`. Other tables are read at their latest."""

    def view(self, query: str, catalog: Catalog | None = None) -> Relation:
        """Names a query without running it. It may read earlier relations and the catalog's tables."""

    def stage(self, rows: Relation) -> Relation:
        """Computes the rows now, so that reading them again is cheap and gives the same rows."""

    def to_arrow(self, rows: Relation) -> pa.Table: ...

    def to_tuples(self, rows: Relation) -> list[tuple[Any, ...]]:
        """For small results."""

    def batches(self, rows: Relation) -> Iterator[pa.RecordBatch]:
        """Staged rows, in bounded memory. The engine does nothing else until they are used up."""

    def checksum(self, rows: Relation) -> str:
        """Is the same for the same rows in any order. Each engine has its own, so only its own are comparable."""

    def with_hashes(self, rows: Relation, hashes: Mapping[str, Sequence[str]]) -> Relation:
        """Adds a bigint column for each entry: a hash of the columns that it lists. Each engine has its own."""

    def from_arrow(self, rows: pa.Table) -> Relation: ...

    def read(self, request: FileRead) -> Relation:
        """The files' rows under the request's schema, with any `preparsed` columns and the READ_COLUMNS."""

    def split_rejects(self, checked: Relation) -> SplitRows:
        """Separates the rows to keep from the invalid ones by their FINDING_COLUMNS, reading the source once."""

    def delta_table(self, location: TableLocation) -> Target:
        """The table as it is now, whether or not it exists."""

    def verify(self, statement: str, catalog: Catalog) -> None:
        """Raises UnsupportedSql if the statement is beyond this engine. Runs nothing."""

    def execute(self, statement: str, catalog: Catalog) -> Relation | int | None:
        """Runs any statement. A query gives its rows as a view, and a change gives how many it affected, if known."""

    def cancel(self) -> None: ...

    def close(self) -> None: ...


def fetch(engine: Engine, query: str) -> list[tuple[Any, ...]]:
    """A small result as Python tuples."""
    return engine.to_tuples(engine.view(query))


def has_rows(engine: Engine, rows: Relation) -> bool:
    return bool(fetch(engine, f"SELECT 1 FROM {rows} LIMIT 1"))


def count_rows(engine: Engine, rows: Relation | str, where: str = "true") -> int:
    return int(fetch(engine, f"SELECT count(*) FROM {rows} WHERE {where}")[0][0])
