"""A Delta table as a Target of the embedded engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError

from guzzle_magic.engines import delta_history
from guzzle_magic.engines.embedded import file_writes, library_writes
from guzzle_magic.engines.embedded.connection import as_table
from guzzle_magic.engines.embedded.fsync import flush
from guzzle_magic.engines.embedded.snapshot import Snapshot, no_rows, reshaped
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import fail
from guzzle_magic.errors import DataError, UnsupportedSql, WriteConflict
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import (
    MOST_SMALL_FILES,
    SMALL_FILE_BYTES,
    Change,
    Prepared,
    Restore,
    Stamp,
    TableLocation,
    TableState,
)
from guzzle_magic.sql.duckdb_quoting import identifier
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.types import Schema

if TYPE_CHECKING:
    from guzzle_magic.engines.embedded.engine import EmbeddedEngine


TIDY_EVERY = 5
CHECKPOINT_EVERY = 20
"""deltalake's own are 100 apart, and reading the commits since would take a third of a small job's time."""


class DeltaTarget:
    name: str
    state: TableState | None
    schema: Schema
    partition_by: tuple[str, ...]
    _copies: dict[str | None, Query]

    def __init__(self, engine: EmbeddedEngine, location: TableLocation) -> None:
        self.engine, self.location = engine, location
        self.name = str(location)
        self.path = str(location.path)
        self._adopt(Snapshot.open(location))

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        self.schema, self.partition_by = schema, tuple(partition_by)

    def rows(self, reach: KeyRanges = ()) -> Relation:
        return self.engine.relation(self.current_rows(reach))

    def current_rows(self, reach: KeyRanges = ()) -> Query:
        if self.snapshot is None:
            return no_rows(self.schema)
        if self.snapshot.is_plain_to_read:
            return reshaped(self.snapshot.rows(self.engine.connection, reach), self.schema)
        # Other tables are copied as they are read, so each choice of partitions is read once.
        if (partitions := self.snapshot.partition_filter(reach)) not in self._copies:
            self._copies[partitions] = self.snapshot.rows(self.engine.connection, reach)
        return reshaped(self._copies[partitions], self.schema)

    @contextmanager
    def prepare(self, change: Change) -> Iterator[Prepared]:
        writes = self._writes()
        with ExitStack() as uncommitted:
            with self.explaining():
                prepare = writes.prepare_merge if isinstance(change, Merge) else writes.prepare_write
                prepared = uncommitted.enter_context(prepare(self, change))
            yield replace(prepared, commit=partial(self._commit, prepared))

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        version = delta_history.version_of(stamp, self._history(after_version))
        # The transaction id outlives the log's retention, though it does not tell the version.
        if (
            version is None
            and self.snapshot
            and self.snapshot.handle.transaction_version(stamp.writer) == stamp.load_id
        ):
            return after_version + 1
        return version

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        return delta_history.stamps_in(self._history(after_version))

    def restores(self, after_version: int) -> list[Restore]:
        return delta_history.restores_in(self._history(after_version), lambda: self._history(-1))

    def tidy(self) -> None:
        # Listing the files takes a fifth of a small job's time, so it is not done after every commit.
        if self.snapshot is None or (self.snapshot.handle.version() + 1) % TIDY_EVERY:
            return
        if (self.snapshot.handle.version() + 1) % CHECKPOINT_EVERY == 0:
            self._checkpoint(self.snapshot)
        small = [file for file in self.snapshot.files if file.size < SMALL_FILE_BYTES]
        partitions = len({tuple(file.partition.values()) for file in small})
        if len(small) >= max(MOST_SMALL_FILES + partitions, 2 * partitions):
            with suppress(DeltaError, UnsupportedSql):  # The load has landed, and the next one tries again.
                self.snapshot.refuse_if_deltalake_cannot_remove()
                self.snapshot.handle.optimize.compact(target_size=2 * SMALL_FILE_BYTES)

    @property
    def needs_rewriting(self) -> bool:
        """Whether the defined shape differs from the stored one by more than added columns."""
        stored = self.snapshot
        shape = (self.schema[: len(stored.schema)], self.partition_by) if stored else None
        return stored is not None and shape != (stored.schema, stored.partition_by)

    def checked(self, rows: Query) -> Query:
        """The rows, failing where a NOT NULL field inside a struct is NULL. As on Spark, a NULL struct fails too."""
        paths = self.snapshot.required_fields if self.snapshot else []
        if not (paths := [path for path in paths if _has_field(rows.schema, path)]):
            return rows
        places = {column.name: f"c{number}" for number, column in enumerate(rows.schema)}
        checks = (
            f"WHEN {'.'.join([places[path[0]], *map(identifier, path[1:])])} IS NULL"
            f" THEN {fail('The column ' + '.'.join(path) + ' cannot be NULL.')}"
            for path in paths
        )
        return Query(f"SELECT * FROM {as_table(rows)} WHERE CASE {' '.join(checks)} ELSE true END", rows.schema)

    def commit_properties(self, stamp: Stamp | None) -> CommitProperties:
        # deltalake's retries would put a stale append on top of another writer's commit.
        if stamp is None:
            return CommitProperties(max_commit_retries=0)
        metadata = {"userMetadata": delta_history.stamp_text(stamp)}
        return CommitProperties(metadata, 0, [Transaction(stamp.writer, stamp.load_id)])

    def _checkpoint(self, snapshot: Snapshot) -> None:
        if snapshot.is_plain_to_write and "delta.checkpointInterval" not in snapshot.handle.metadata().configuration:
            with suppress(DeltaError, OSError):  # The load has landed, and the table is whole without it.
                snapshot.handle.create_checkpoint()
                log = Path(self.path, "_delta_log")
                flush([log / f"{snapshot.handle.version():020}.checkpoint.parquet", log / "_last_checkpoint"])

    def _writes(self) -> Any:
        if self.snapshot:
            self.snapshot.refuse_if_unwritable()
        is_plain = self.snapshot.is_plain_to_write if self.snapshot else "://" not in self.path
        return file_writes if is_plain and not self.needs_rewriting else library_writes

    def _commit(self, prepared: Prepared, stamp: Stamp | None) -> Counts:
        with self.explaining():
            counts = prepared.commit(stamp)
        handle = (
            self.snapshot.handle if self.snapshot else DeltaTable(self.path, None, dict(self.location.storage_options))
        )
        handle.update_incremental()
        self._adopt(Snapshot(self.location, handle))
        return counts

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the errors of deltalake's operations into ours."""
        try:
            yield
        except (DeltaError, OSError) as error:
            if (self.snapshot is None or isinstance(error, CommitFailedError)) and self._has_moved_on():
                raise WriteConflict(where=self.name) from error
            cure = "Append to it, or set its delta.appendOnly to false." if "append-only" in str(error) else ""
            raise DataError(f"The table cannot be written: {error}", where=self.name, cure=cure) from error

    def _has_moved_on(self) -> bool:
        """A commit also fails where it breaks one of the table's rules, and then the table is as it was read."""
        return _state_of(Snapshot.open(self.location)) != self.state

    def _adopt(self, snapshot: Snapshot | None) -> None:
        self.snapshot = snapshot
        self._copies = {}
        self.state = _state_of(snapshot)
        self.schema = snapshot.schema if snapshot else ()
        self.partition_by = snapshot.partition_by if snapshot else ()

    def _history(self, after_version: int) -> list[dict[str, Any]]:
        if self.snapshot is None or self.snapshot.handle.version() <= after_version:
            return []
        return list(self.snapshot.handle.history(self.snapshot.handle.version() - after_version))


def _state_of(snapshot: Snapshot | None) -> TableState | None:
    return TableState(str(snapshot.handle.metadata().id), snapshot.handle.version()) if snapshot else None


def _has_field(schema: Schema, path: Sequence[str]) -> bool:
    column = next((column for column in schema if column.name == path[0]), None)
    return column is not None and (len(path) == 1 or _has_field(column.type.children, path[1:]))
