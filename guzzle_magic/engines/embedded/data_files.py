"""Writes a table's Parquet files with DuckDB, which is parallel, and describes them for the log."""

from __future__ import annotations

import json
import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from deltalake.transaction import AddAction

from guzzle_magic.engines.embedded.connection import Connection, as_table
from guzzle_magic.engines.embedded.deletion_vectors import DeletionVector, write_vectors
from guzzle_magic.engines.embedded.snapshot import CLOSED_ENDING, DataFile, Snapshot
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import fail
from guzzle_magic.errors import DataError
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.types import BINARY, DATE, STRING, TIMESTAMP, Column, Type
from guzzle_magic.storage.local_files import flush

if TYPE_CHECKING:
    from pyroaring import BitMap64

FILE_SIZE = "24MB"
"""A merge rewrites each file that it touches. A file ends with the row group that takes it past this size."""
ROW_GROUP_SIZE = "16MB"
"""Where rows are long, this bounds a file's size, and the memory that each thread holds."""
INDEXED_COLUMNS = 32
LONGEST_INDEXED_TEXT = 64
# Giving up early on a dictionary that will not pay saves a fifth of the time, and no space is lost.
_FAST_WRITING = "PRESERVE_ORDER false, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 4000"


class DataFiles:
    """The files of one commit. They wait in a folder of their own until `move_in`."""

    def __init__(self, connection: Connection, table_path: str, partition_by: Sequence[str]) -> None:
        self._connection, self._partition_by = connection, partition_by
        self._table = Path(table_path)
        self._waiting = self._table / f"staging-{uuid.uuid4().hex}"
        self._written: list[tuple[Path, AddAction]] = []
        self._vector_files: list[Path] = []

    def __enter__(self) -> DataFiles:
        self._waiting.mkdir(parents=True)
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self._waiting, ignore_errors=True)
        with suppress(OSError):
            self._table.rmdir()  # Succeeds only where a first load failed.

    def write(self, rows: Query, *, are_closed: bool = False) -> int:
        values = {column.name: _checked(f"c{n}", column) for n, column in enumerate(rows.schema)}
        stored = [column for column in rows.schema if column.name not in self._partition_by]
        if not stored:
            raise DataError("A table needs at least one column that is not a partition column.")
        outputs = [f"{values[column.name]} AS {identifier(column.name)}" for column in stored]
        layout = f"FILE_SIZE_BYTES '{FILE_SIZE}', ROW_GROUP_SIZE_BYTES '{ROW_GROUP_SIZE}'"
        types = {column.name: column.type for column in rows.schema}
        keys = [f"_guzzle_partition_{number}" for number in range(len(self._partition_by))]
        if keys:
            # DuckDB's folder names cannot tell NULL from 'NULL', so the values go in hex.
            texts = (_partition_text(values[name], types[name]) for name in self._partition_by)
            outputs += [f"concat('p', hex({text})) AS {key}" for text, key in zip(texts, keys, strict=True)]
            layout += f", PARTITION_BY ({', '.join(keys)})"
        folder = self._waiting / uuid.uuid4().hex
        written = self._connection.rows(
            f"COPY (SELECT {', '.join(outputs)} FROM {as_table(rows)}) TO {string(str(folder))}"
            f" (FORMAT parquet, {layout}, {_FAST_WRITING}, RETURN_STATS)"
        )
        for path, count, size, _, column_stats, in_hex, *_ in written:
            if count:
                parts = [bytes.fromhex(in_hex[key][1:]).decode() or None for key in keys]
                partition = dict(zip(self._partition_by, parts, strict=True))
                stats = json.dumps(_stats(count, stored, column_stats))
                name = _path_for(partition, CLOSED_ENDING if are_closed else ".snappy.parquet")
                action = AddAction(name, size, partition, int(time.time() * 1000), True, stats)
                self._written.append((Path(path), action))
        return sum(row[1] for row in written)

    def write_apart(self, rows: Query, closed_by: str | None) -> None:
        """Gives a history's closed rows files of their own, which no later merge touches."""
        if closed_by is None:
            self.write(rows)
            return
        end = f"c{[column.name for column in rows.schema].index(closed_by)}"
        self.write(Query(f"SELECT * FROM {as_table(rows)} WHERE {end} IS NULL", rows.schema))
        self.write(Query(f"SELECT * FROM {as_table(rows)} WHERE {end} IS NOT NULL", rows.schema), are_closed=True)

    def write_vectors(self, bitmaps: Sequence[BitMap64]) -> list[DeletionVector]:
        path, vectors = write_vectors(self._waiting, bitmaps)
        self._vector_files.append(path)
        return vectors

    def move_in(self) -> list[AddAction]:
        """Gives the Parquet files."""
        moves = {path: Path(action.path) for path, action in self._written}
        moves |= {path: Path(path.name) for path in self._vector_files}
        for path, place in moves.items():
            (self._table / place).parent.mkdir(parents=True, exist_ok=True)
            path.rename(self._table / place)
        flush({self._table / part for place in moves.values() for part in (place, *place.parents)})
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


def _path_for(partition: Mapping[str, str | None], ending: str) -> str:
    folders = (
        f"{quote(name, safe='')}={'__HIVE_DEFAULT_PARTITION__' if value is None else quote(value, safe='')}"
        for name, value in partition.items()
    )
    return "/".join([*folders, f"part-{uuid.uuid4()}{ending}"])


def _stats(rows: int, columns: Sequence[Column], found: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    stats: dict[str, Any] = {"numRecords": rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for column in columns[:INDEXED_COLUMNS]:
        of_column = found.get(identifier(column.name), {})
        if "null_count" in of_column and not column.type.is_nested:
            stats["nullCount"][column.name] = int(of_column["null_count"])
        with suppress(KeyError, ValueError, OverflowError):  # Without bounds, readers skip nothing.
            low, high = _bounds(column.type, of_column["min"], of_column["max"])
            stats["minValues"][column.name], stats["maxValues"][column.name] = low, high
    return stats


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


def stats_with_vector(snapshot: Snapshot, files: Sequence[DataFile]) -> list[str]:
    """The files' statistics, for listing them again with rows deleted. The old bounds still enclose the other rows."""
    columns, places = snapshot.schema[:INDEXED_COLUMNS], {file.logged_path: n for n, file in enumerate(snapshot.files)}
    logged = {
        (c.name, kind): snapshot.statistic(kind, c.name) for c in columns for kind in ("null_count", "min", "max")
    }

    def stats(file: DataFile) -> str:
        found: dict[str, dict[str, str]] = {identifier(column.name): {} for column in columns}
        for (name, kind), values in logged.items():
            with suppress(ValueError, OverflowError):  # A date that Python cannot hold.
                if (value := values[places[file.logged_path]].as_py()) is not None:
                    found[identifier(name)][kind] = str(value)
        assert file.rows is not None
        return json.dumps(_stats(file.rows + file.deleted_rows, columns, found) | {"tightBounds": False})

    return list(map(stats, files))


def partition_values(file: DataFile) -> dict[str, str | None]:
    """As the log spells them. deltalake gives them only parsed."""

    def text(value: object) -> str | None:
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        if isinstance(value, bool | float):
            return json.dumps(value)
        return None if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)

    return {name: text(value) for name, value in file.partition.items()}
