"""Changes a local table by adding and removing whole files, which is faster than deltalake's merge.

It serves tables without constraints, a change feed or other writer features. The rest go to `library_writes`.
"""

from __future__ import annotations

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from deltalake import Schema
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from guzzle_magic.engines.delta_history import stamp_text
from guzzle_magic.engines.embedded.change_set import ChangeSet, ambiguous_match
from guzzle_magic.engines.embedded.connection import Connection, as_table
from guzzle_magic.engines.embedded.library_writes import add_new_columns
from guzzle_magic.engines.embedded.open_table import OpenTable
from guzzle_magic.engines.embedded.snapshot import FILE_INDEX, ROW_INDEX, DataFile, Snapshot, no_rows, reshaped
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import fail
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.targets import Prepared, Stamp, Write
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import quote_all
from guzzle_magic.sql.types import BINARY, DATE, STRING, TIMESTAMP, Column, Type
from guzzle_magic.storage.local_files import flush

FILE_SIZE = "128MB"
ROW_GROUP_SIZE = "64MB"
"""Each thread holds one in memory, which matters where rows are long."""
INDEXED_COLUMNS = 32
LONGEST_INDEXED_TEXT = 64
# Giving up early on a dictionary that will not pay saves a fifth of the time, and no space is lost.
_FAST_WRITING = "PRESERVE_ORDER false, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 4000"


@contextmanager
def prepare_write(target: OpenTable, write: Write) -> Iterator[Prepared]:
    with DataFiles(target.engine.connection, target.path, target.partition_by) as files:
        inserted = files.write(target.checked(Query(target.engine.query_of(write.rows).sql, target.schema)))
        removed, deleted = _delete(target, files, write.replacing) if write.replacing else ([], 0)
        yield Prepared(partial(_swap, target, files, removed, Counts(inserted, 0, deleted)), lambda: not inserted)


@contextmanager
def prepare_merge(target: OpenTable, merge: Merge) -> Iterator[Prepared]:
    connection, existing = target.engine.connection, _files(target, merge.key_ranges)
    changes = ChangeSet.compute(target, merge, _numbered(target, existing), (FILE_INDEX, ROW_INDEX))
    file, row = changes.identity
    gone = f"SELECT {file} AS file, {row} AS row FROM ({changes.sql}) WHERE {changes.does('update', 'delete')}"
    touched = connection.rows(f"SELECT file, count(*) > count(DISTINCT row) FROM ({gone}) GROUP BY 1 ORDER BY 1")
    if any(is_ambiguous for _, is_ambiguous in touched):
        raise ambiguous_match(target.name)
    if changes.counts == Counts() and target.snapshot and target.schema == target.snapshot.schema:
        yield Prepared(lambda stamp: Counts())
        return

    values = ", ".join(changes.values)
    new_rows = f"SELECT {values} FROM ({changes.sql}) WHERE {changes.does('insert', 'update')}"
    removed = [existing[index] for index, _ in touched]
    if removed:
        old_file, old_row = (f"old.c{len(target.schema) + n}" for n in (0, 1))
        indexes = ", ".join(str(index) for index, _ in touched)
        new_rows += (
            f" UNION ALL SELECT {values} FROM {as_table(_numbered(target, removed), 'old')}"
            f" ANTI JOIN ({gone}) AS gone ON ([{indexes}][{old_file} + 1]::BIGINT << 40) + {old_row}"
            " = (gone.file << 40) + gone.row"
        )
    with DataFiles(connection, target.path, target.partition_by) as files:
        files.write(target.checked(Query(new_rows, target.schema)))
        yield Prepared(partial(_swap, target, files, removed, changes.counts))


def _delete(target: OpenTable, files: DataFiles, condition: str) -> tuple[list[DataFile], int]:
    """Gives the files that hold rows to delete, and the number of those rows. Their other rows are written anew."""
    engine = target.engine
    if not (existing := _files(target)):
        return [], 0
    stored = engine.relation(_numbered(target, existing))
    hits = fetch(engine, f"SELECT {FILE_INDEX.name}, count(*) FROM {stored} WHERE {condition} GROUP BY 1")
    if partly := [existing[index] for index, count in hits if count != existing[index].rows]:
        names, mixed = quote_all(column.name for column in target.schema), engine.relation(_numbered(target, partly))
        files.write(engine.query_of(engine.view(f"SELECT {names} FROM {mixed} WHERE NOT coalesce({condition}, false)")))
    return [existing[index] for index, _ in hits], sum(count for _, count in hits)


def _files(target: OpenTable, key_ranges: KeyRanges = ()) -> list[DataFile]:
    return target.snapshot.files_within(key_ranges) if target.snapshot else []


def _numbered(target: OpenTable, files: Sequence[DataFile]) -> Query:
    schema = (*target.schema, FILE_INDEX, ROW_INDEX)
    return reshaped(target.snapshot.read_files(files, numbered=True), schema) if target.snapshot else no_rows(schema)


def _swap(
    target: OpenTable, files: DataFiles, removed: Sequence[DataFile], counts: Counts, stamp: Stamp | None
) -> Counts:
    target.engine.connection.raise_if_cancelled()
    properties, partition_by = target.commit_properties(stamp), list(target.partition_by)
    if target.snapshot is None:
        schema = Schema.from_arrow(arrow_schema(target.schema))
        create_table_with_add_actions(
            target.path, schema, files.move_in(), partition_by=partition_by, commit_properties=properties
        )
        return counts
    add_new_columns(target)
    if not all(file.is_removable_by_deltalake for file in removed):
        commit_verbatim(target.snapshot, files.move_in(), removed, stamp)
        return counts
    now, handle = int(time.time() * 1000), target.snapshot.handle
    removals = [RemoveAction(file.path, True, now, file.size) for file in removed]
    handle.create_write_transaction(
        [*files.move_in(), *removals], "append", handle.schema(), partition_by, commit_properties=properties
    )
    return counts


class DataFiles:
    """Writes the table's Parquet files with DuckDB, which is parallel, and describes them for the log."""

    def __init__(self, connection: Connection, table_path: str, partition_by: Sequence[str]) -> None:
        self._connection, self._partition_by = connection, partition_by
        self._table = Path(table_path)
        self._waiting = self._table / f"staging-{uuid.uuid4().hex}"
        self._written: list[tuple[Path, AddAction]] = []

    def __enter__(self) -> DataFiles:
        self._waiting.mkdir(parents=True)
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self._waiting, ignore_errors=True)
        with suppress(OSError):
            self._table.rmdir()  # Succeeds only where a first load failed.

    def write(self, rows: Query) -> int:
        values = {column.name: _checked(f"c{n}", column) for n, column in enumerate(rows.schema)}
        stored = [column for column in rows.schema if column.name not in self._partition_by]
        if not stored:
            raise DataError("A table needs at least one column that is not a partition column.")
        outputs = [f"{values[column.name]} AS {identifier(column.name)}" for column in stored]
        layout = f"FILE_SIZE_BYTES '{FILE_SIZE}'"
        types = {column.name: column.type for column in rows.schema}
        keys = [f"_guzzle_partition_{number}" for number in range(len(self._partition_by))]
        if keys:
            # DuckDB's folder names cannot tell NULL from 'NULL', so the values go in hex.
            texts = (_partition_text(values[name], types[name]) for name in self._partition_by)
            outputs += [f"concat('p', hex({text})) AS {key}" for text, key in zip(texts, keys, strict=True)]
            layout = f"PARTITION_BY ({', '.join(keys)})"
        folder = self._waiting / uuid.uuid4().hex
        written = self._connection.rows(
            f"COPY (SELECT {', '.join(outputs)} FROM {as_table(rows)}) TO {string(str(folder))}"
            f" (FORMAT parquet, {layout}, ROW_GROUP_SIZE_BYTES '{ROW_GROUP_SIZE}', {_FAST_WRITING}, RETURN_STATS)"
        )
        for path, count, size, _, column_stats, in_hex, *_ in written:
            if count:
                parts = [bytes.fromhex(in_hex[key][1:]).decode() or None for key in keys]
                partition = dict(zip(self._partition_by, parts, strict=True))
                stats = _stats(count, stored, column_stats)
                action = AddAction(_path_for(partition), size, partition, int(time.time() * 1000), True, stats)
                self._written.append((Path(path), action))
        return sum(row[1] for row in written)

    def move_in(self) -> list[AddAction]:
        for path, action in self._written:
            destination = self._table / action.path
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)
        added = (Path(action.path) for _, action in self._written)
        flush({self._table / part for path in added for part in (path, *path.parents)})
        return [action for _, action in self._written]


def _checked(sql: str, column: Column) -> str:
    sql = f"CAST({sql} AS {duckdb_type(column.type)})"
    return sql if column.nullable else f"coalesce({sql}, {fail(f'The column {column.name} cannot be NULL.')})"


def _partition_text(sql: str, type_: Type) -> str:
    if type_.is_nested or type_ == BINARY:
        raise DataError(f"A column of type {type_} cannot be a partition column.")
    if type_ == TIMESTAMP:
        return f"strftime(make_timestamp(epoch_us({sql})), '%Y-%m-%dT%H:%M:%S.%fZ')"
    return f"CAST({sql} AS VARCHAR)"


def _path_for(partition: Mapping[str, str | None]) -> str:
    folders = (
        f"{quote(name, safe='')}={'__HIVE_DEFAULT_PARTITION__' if value is None else quote(value, safe='')}"
        for name, value in partition.items()
    )
    return "/".join([*folders, f"part-{uuid.uuid4()}.snappy.parquet"])


def _stats(rows: int, columns: Sequence[Column], found: Mapping[str, Mapping[str, str]]) -> str:
    stats: dict[str, Any] = {"numRecords": rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for column in columns[:INDEXED_COLUMNS]:
        of_column = found.get(identifier(column.name), {})
        if "null_count" in of_column and not column.type.is_nested:
            stats["nullCount"][column.name] = int(of_column["null_count"])
        with suppress(KeyError, ValueError, OverflowError):  # Without bounds, readers skip nothing.
            low, high = _bounds(column.type, of_column["min"], of_column["max"])
            stats["minValues"][column.name], stats["maxValues"][column.name] = low, high
    return json.dumps(stats)


def _bounds(type_: Type, low: str, high: str) -> tuple[object, object]:
    if type_.is_integer:
        return int(low), int(high)
    if type_.is_decimal and type_.precision <= 15:  # JSON numbers hold this many digits exactly.
        return float(low), float(high)
    if type_ == DATE:
        return date.fromisoformat(low).isoformat(), date.fromisoformat(high).isoformat()
    if type_ == TIMESTAMP:
        # The log holds milliseconds, so the upper bound is rounded up.
        moments = datetime.fromisoformat(low), datetime.fromisoformat(high) + timedelta(microseconds=999)
        first, last = (m.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z") for m in moments)
        return first, last
    if type_ == STRING and max(len(low), len(high)) <= LONGEST_INDEXED_TEXT:
        return low, high
    raise ValueError(type_)


def commit_verbatim(
    snapshot: Snapshot, added: Sequence[AddAction], removed: Sequence[DataFile], stamp: Stamp | None
) -> None:
    """Writes the commit file itself, to remove files whose paths deltalake would spell differently.

    Spark leaves letters such as é unescaped in a partition's path. deltalake escapes them in the `remove`, which then
    no longer matches the `add`, so the old rows would stay.
    """
    if snapshot.handle.metadata().configuration.get("delta.appendOnly", "").lower() == "true":
        raise DeltaError("It is append-only.")
    now, version = int(time.time() * 1000), snapshot.handle.version()
    about = {"timestamp": now, "operation": "WRITE", "operationParameters": {}, "readVersion": version}
    actions: list[object] = [{"commitInfo": about | ({"userMetadata": stamp_text(stamp)} if stamp else {})}]
    if stamp:
        actions.append({"txn": {"appId": stamp.writer, "version": stamp.load_id}})
    for file in removed:
        actions.append({"remove": {"path": file.logged_path, "deletionTimestamp": now, "dataChange": True}})
    for new in added:
        described = {"partitionValues": new.partition_values, "size": new.size, "stats": new.stats}
        path = quote(new.path, safe="/=")
        actions.append({"add": {"path": path, "modificationTime": now, "dataChange": True, **described}})

    log = Path(str(snapshot.location.path), "_delta_log")
    draft = log / f".{uuid.uuid4().hex}.tmp"
    draft.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    try:
        flush([draft])
        os.link(draft, log / f"{version + 1:020}.json")
        flush([log])
    except FileExistsError as error:
        raise CommitFailedError(f"Version {version + 1} already exists.") from error
    finally:
        draft.unlink()
