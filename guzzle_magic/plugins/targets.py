"""The Target protocol: a table that takes new rows or a merge, and commits against the version that was read."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from guzzle_magic.errors import SqlError, nearest
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.types import Relation, Schema

SMALL_FILE_BYTES = 16 * 2**20
MOST_SMALL_FILES = 32
DELETION_VECTORS = "delta.enableDeletionVectors"
VIEW_COLUMN = "guzzle_view_query"
"""The only column of a table that stands for a view. Its one row holds the query."""
WHOLE_TABLE = ""
Comments = Mapping[str, str]
"""By column name, or WHOLE_TABLE. An empty text is no comment."""


@dataclass(frozen=True)
class TableLocation:
    parts: tuple[str, ...]
    """The qualified name."""
    path: str | None
    """The table's folder, or None for a table in the Spark catalog."""
    storage_options: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    deferred: Callable[[], tuple[Catalog, tuple[str, ...]]] | None = field(default=None, compare=False, repr=False)
    """Gives the catalog, and the name there, to read the table from while it does not exist here."""

    def __str__(self) -> str:
        return ".".join(self.parts)

    @property
    def key(self) -> str:
        """The same however the name is spelt."""
        return self.path or str(self).lower()

    @property
    def is_vacant(self) -> bool:
        """Whether it is a local folder that holds no table."""
        return self.path is not None and "://" not in self.path and not Path(self.path, "_delta_log").is_dir()

    def delete_folder(self) -> None:
        if self.path is None or "://" in self.path:
            raise SqlError(f"DROP TABLE cannot remove {self} from an object store.", cure="Delete its folder there.")
        shutil.rmtree(self.path)

    def neighbours(self) -> list[str]:
        """The tables in the same local folder."""
        return sorted(log.parent.name for log in Path(self.path).parent.glob("*/_delta_log")) if self.path else []


class Catalog(Protocol):
    def locate(self, parts: Sequence[str]) -> TableLocation:
        """Where the table of that name is, or would be."""


def is_view(columns: Iterable[str]) -> bool:
    return list(columns) == [VIEW_COLUMN]


def missing_table(location: TableLocation) -> SqlError:
    cure = nearest(location.parts[-1], location.neighbours(), otherwise="Load it first.")
    return SqlError(f"There is no table {location}.", cure=cure)


@dataclass(frozen=True)
class TableState:
    id: str
    """Changes when the table is dropped and made again."""
    version: int


@dataclass(frozen=True)
class Stamp:
    """Written with a commit, so that after a crash the table itself tells whether a load was committed."""

    writer: str
    load_id: int
    stage: str = ""
    """In a batch, names the stage and the business date. It is the same in every repository."""


@dataclass(frozen=True)
class Write:
    """Adds rows that have the table's schema."""

    rows: Relation
    replacing: str | None = None
    """A condition for the stored rows to delete."""
    unfilled: Collection[str] = ()
    """The columns for which new rows bring no value. They get NULL, or the target's default."""


Change = Write | Merge


@dataclass(frozen=True)
class Prepared:
    """A change whose rows have been read. No reader of the table sees it until it is committed."""

    commit: Callable[[Stamp | None], Counts]
    """Makes one commit. Raises WriteConflict if the table is no longer the version that was read."""
    is_empty: Callable[[], bool] = lambda: False
    """Whether a Write has no rows."""


@dataclass(frozen=True)
class Restore:
    version: int
    to_version: int


class Target(Protocol):
    """A table at the version that was read. It changes in two steps: `prepare`, then `commit`."""

    name: str
    state: TableState | None
    """None while the table does not exist. Follows this object's own writes."""
    schema: Schema
    partition_by: tuple[str, ...]

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        """Sets the schema and partitioning for the next write. `rows` has that schema at once."""

    def rows(self, key_ranges: KeyRanges = ()) -> Relation:
        """The stored rows. Those outside the key ranges may be left out."""

    def prepare(self, change: Change) -> AbstractContextManager[Prepared]:
        """Reads the change's rows. What is not committed by the end of the block is thrown away."""

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        """The version that a stamped commit made, if it was made."""

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        """The stamps of the commits after that version, by version."""

    def restores(self, after_version: int) -> list[Restore]: ...

    def tidy(self) -> None:
        """Compacts small files, if they have piled up."""


@runtime_checkable
class CountsRows(Protocol):
    """A target whose `rows` would have to fetch them all just to count them."""

    def count_rows(self) -> int: ...


@runtime_checkable
class TakesDeletionVectors(Protocol):
    """A Delta table."""

    def enable_deletion_vectors(self) -> None:
        """Has the next write set the table's property first, unless it is set."""


@runtime_checkable
class FindsAddedRows(Protocol):
    def added_rows(self, since: int, until: int) -> Relation | None:
        """The rows that came between two versions. None unless the log shows that no other row changed."""


@runtime_checkable
class HasComments(Protocol):
    """A Delta table. Its columns' comments are in its schema."""

    @property
    def comment(self) -> str: ...

    def set_comments(self, comments: Comments) -> None:
        """Commits at once, and leaves the other comments as they are."""


def commit_change(target: Target, change: Change, stamp: Stamp | None = None) -> Counts:
    """Both steps at once, for a caller that has nothing to do between them."""
    with target.prepare(change) as prepared:
        return prepared.commit(stamp)
