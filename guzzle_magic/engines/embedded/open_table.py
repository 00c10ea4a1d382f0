"""A Delta table at the version that was read, with the schema that its next write will give it."""

from __future__ import annotations

from collections.abc import Sequence

from deltalake import CommitProperties, Transaction

from guzzle_magic.engines import delta_history
from guzzle_magic.engines.embedded.connection import DuckDbEngine, as_table
from guzzle_magic.engines.embedded.snapshot import Snapshot, no_rows, reshaped
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import fail
from guzzle_magic.plugins.targets import (
    DELETION_VECTORS,
    Stamp,
    TableLocation,
    TableState,
)
from guzzle_magic.sql.duckdb_quoting import identifier
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.types import Schema, are_same


class OpenTable:
    name: str
    state: TableState | None
    schema: Schema
    partition_by: tuple[str, ...]
    new_properties: dict[str, str]
    """The table properties that the next write sets."""
    _copies: dict[str | None, Query]

    def __init__(self, engine: DuckDbEngine, location: TableLocation) -> None:
        self.engine, self.location = engine, location
        self.name, self.path = str(location), str(location.path)
        self._adopt(Snapshot.open(location))

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        self.schema, self.partition_by = schema, tuple(partition_by)

    def enable_deletion_vectors(self) -> None:
        if not self.uses_vectors:
            self.new_properties[DELETION_VECTORS] = "true"

    @property
    def uses_vectors(self) -> bool:
        if DELETION_VECTORS in self.new_properties or self.snapshot is None:
            return DELETION_VECTORS in self.new_properties
        features = self.snapshot.handle.protocol().writer_features or ()
        return "deletionVectors" in features and self.snapshot.has_enabled(DELETION_VECTORS)

    def current_rows(self, key_ranges: KeyRanges = ()) -> Query:
        if self.snapshot is None:
            return no_rows(self.schema)
        if self.snapshot.is_plain_to_read:
            return reshaped(self.snapshot.rows(self.engine.connection, key_ranges), self.schema)
        # Other tables are copied as they are read, so each choice of partitions is read once.
        if (partitions := self.snapshot.partition_filter(key_ranges)) not in self._copies:
            self._copies[partitions] = self.snapshot.rows(self.engine.connection, key_ranges)
        return reshaped(self._copies[partitions], self.schema)

    @property
    def needs_rewriting(self) -> bool:
        """Whether the new schema or partitioning differs from the stored one by more than added columns."""
        if (stored := self.snapshot) is None:
            return False
        return (
            not are_same(self.schema[: len(stored.schema)], stored.schema) or self.partition_by != stored.partition_by
        )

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

    def _adopt(self, snapshot: Snapshot | None) -> None:
        self.snapshot = snapshot
        self.new_properties, self._copies = {}, {}
        self.state = state_of(snapshot)
        self.schema = snapshot.schema if snapshot else ()
        self.partition_by = snapshot.partition_by if snapshot else ()


def state_of(snapshot: Snapshot | None) -> TableState | None:
    return TableState(str(snapshot.handle.metadata().id), snapshot.handle.version()) if snapshot else None


def _has_field(schema: Schema, path: Sequence[str]) -> bool:
    column = next((column for column in schema if column.name == path[0]), None)
    return column is not None and (len(path) == 1 or _has_field(column.type.children, path[1:]))
