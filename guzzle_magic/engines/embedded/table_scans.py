"""Reads a table for a query: only the wanted columns, of the files that may hold wanted rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

import pyarrow as pa
from xxhash import xxh3_128_digest

from guzzle_magic.engines.embedded.connection import Connection
from guzzle_magic.engines.embedded.snapshot import DataFile, Snapshot
from guzzle_magic.engines.embedded.translator.pushdown import Bound, Scan
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.duckdb_quoting import duckdb_type
from guzzle_magic.sql.key_ranges import KeyRange
from guzzle_magic.sql.types import DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Column

_FEWEST_FILES_TO_SKIP = 16
"""Opening fewer takes less time than choosing among them."""
# The log may cut text short, and times to milliseconds.
_ROOM_ABOVE = {
    STRING: " || chr(1114111)",
    TIMESTAMP: " + INTERVAL 1 MILLISECOND",
    TIMESTAMP_NTZ: " + INTERVAL 1 MILLISECOND",
}


def open_snapshot(location: TableLocation, version: int | None) -> Snapshot | None:
    """A local table's log is read again only once it has changed. Runs share the snapshot, so none may write to it."""
    if version is not None or location.path is None or "://" in location.path:
        return Snapshot.open(location, version)
    last_read = _last_read(location)
    for snapshot, digest in last_read[:]:
        version = snapshot.handle.version()
        if digest and _commit_digest(location, version) == digest and not _commit_digest(location, version + 1):
            return snapshot
    opened = Snapshot.open(location)
    last_read[:] = [(opened, _commit_digest(location, opened.handle.version()))] if opened else []
    return opened


@lru_cache(maxsize=128)
def _last_read(location: TableLocation) -> list[tuple[Snapshot, bytes | None]]:
    return []


def _commit_digest(location: TableLocation, version: int) -> bytes | None:
    """A table that was dropped, or put back from a copy, has other commits under the same numbers."""
    try:
        with open(f"{location.path}/_delta_log/{version:020}.json", "rb") as commit:
            return xxh3_128_digest(commit.read())
    except OSError:
        return None


def table_scan(snapshot: Snapshot, connection: Connection) -> Scan:
    @cache
    def read_files(columns: Sequence[int], bounds: Sequence[Bound]) -> Query:
        wanted = tuple(snapshot.schema[number] for number in columns)
        return snapshot.read_files(connection, _files_within(snapshot, bounds, connection), wanted)

    if snapshot.is_plain_to_read:
        return Scan(snapshot.schema, read_files)
    snapshot.scanned_schema()  # A refusal must come now, while the query can still go to Spark.
    copy = cache(lambda partitions: snapshot.rows(connection, partitions))
    return Scan(snapshot.schema, lambda _, bounds: copy(_partitions_within(snapshot, bounds, connection)))


def _partitions_within(snapshot: Snapshot, bounds: Sequence[Bound], connection: Connection) -> tuple[KeyRange, ...]:
    bounds = [bound for bound in bounds if snapshot.schema[bound.column].name in snapshot.partition_by]
    files = _files_within(snapshot, bounds, connection) if bounds else []

    def key_range(column: Column) -> KeyRange:
        values = {file.partition[column.name] for file in files}
        return KeyRange(column, None, None, bool(values & {None, ""}), tuple(sorted(map(str, values))))

    columns = dict.fromkeys(snapshot.schema[bound.column] for bound in bounds)
    return tuple(key_range(column) for column in columns if column.type in (STRING, DATE) or column.type.is_integer)


def _files_within(snapshot: Snapshot, bounds: Sequence[Bound], connection: Connection) -> list[DataFile]:
    """A file stays unless its partition or its statistics rule it out."""
    files = snapshot.files
    if len(files) < _FEWEST_FILES_TO_SKIP:
        return files
    for number in dict.fromkeys(bound.column for bound in bounds):
        conditions = " AND ".join(f"({bound.condition})" for bound in bounds if bound.column == number)
        ruled_out = _ruled_out(snapshot, snapshot.schema[number], conditions, connection)
        files = [file for file in files if file.logged_path not in ruled_out]
    return files


def _ruled_out(snapshot: Snapshot, column: Column, condition: str, connection: Connection) -> set[str]:
    if column.name in snapshot.partition_by:
        kinds, room = ("partition", "partition"), ""
    elif column.type in (DATE, *_ROOM_ABOVE) or column.type.is_integer:
        kinds, room = ("min", "max"), _ROOM_ABOVE.get(column.type, "")
    else:
        return set()  # Some writers round decimals in the log, and leave NaN out.
    ends = pa.table([snapshot.statistic(kind, column.name) for kind in kinds], names=["low", "high"])
    to, table = duckdb_type(column.type), connection.stream(ends.schema, lambda: iter(ends.to_batches()))
    try:
        verdicts = connection.rows(
            f"SELECT {condition} FROM (SELECT low::{to} AS low, high::{to}{room} AS high FROM {table})"
        )
    except SqlError:
        return set()  # The query itself fails on this constant, if a row gets that far.
    return {file.logged_path for file, (verdict,) in zip(snapshot.files, verdicts, strict=True) if verdict is False}
