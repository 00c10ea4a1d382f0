"""Reads one version of a Delta table."""

from __future__ import annotations

import json
import os
import re
from array import array
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError

from guzzle_magic.engines.embedded.connection import Connection
from guzzle_magic.engines.embedded.deletion_vectors import DeletionVector
from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import Value, typed
from guzzle_magic.errors import DataError, UnsupportedSql
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.arrow import spark_type
from guzzle_magic.sql.duckdb_quoting import duckdb_type, string
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import BIGINT, DATE, TIMESTAMP, Column, Schema

FILE_INDEX = Column("_guzzle_file_index", BIGINT)
ROW_INDEX = Column("_guzzle_row_index", BIGINT)

CLOSED_ENDING = ".closed.snappy.parquet"
"""Marks a file of a history's closed rows, which compaction keeps apart. Only the layout depends on it."""

# Under these features a table's rows are those of its Parquet files, under their own names, less any deletion vectors.
_TRANSPARENT_TO_READERS = {"deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# And these ask nothing more of a writer, unless a property or a column switches them on.
_TRANSPARENT_TO_WRITERS = {
    "deletionVectors",
    "timestampNtz",
    "appendOnly",
    "invariants",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
}
_WRITABLE_BY_DELTALAKE = _TRANSPARENT_TO_WRITERS | {
    "columnMapping",
    "v2Checkpoint",
    "variantType",
}
_RULES_FOR_WRITERS = re.compile(r"delta\.(constraints\.|invariants)")
_COMPUTED_BY_WRITERS = ("delta.generationExpression", "delta.identity.")


@dataclass(frozen=True)
class DataFile:
    logged_path: str
    size: int
    rows: int | None
    """Without those that its vector deletes."""
    partition: Mapping[str, object]
    vector: DeletionVector | None = None
    """A later version may list the same path with another vector, and so with other rows."""

    @property
    def deleted_rows(self) -> int:
        return self.vector.cardinality if self.vector else 0

    @property
    def is_closed(self) -> bool:
        return self.logged_path.endswith(CLOSED_ENDING)

    @property
    def path(self) -> str:
        """Below the table's folder, except in a shallow clone."""
        return unquote(self.logged_path).removeprefix("file:")

    @property
    def is_removable_by_deltalake(self) -> bool:
        """See `log_entries`."""
        return bool(re.fullmatch(r"(?:[A-Za-z0-9_.=/+-]|%2[05])*", self.logged_path))


class Snapshot:
    def __init__(self, location: TableLocation, handle: DeltaTable) -> None:
        self.location, self.handle = location, handle

    @classmethod
    def open(cls, location: TableLocation, version: int | None = None) -> Snapshot | None:
        if location.path is None:
            raise UnsupportedSql(f"catalog tables, such as {location}, whose endpoint has no `path`")
        if location.is_vacant:
            return None
        try:
            return cls(location, DeltaTable(location.path, version, dict(location.storage_options)))
        except TableNotFoundError:
            return None
        except DeltaProtocolError as error:
            raise UnsupportedSql(f"reads of {location} ({error})") from error
        except (DeltaError, OSError) as error:
            raise DataError(f"The table cannot be opened: {error}", where=str(location)) from error

    @cached_property
    def schema(self) -> Schema:
        def column(field: pa.Field) -> Column:
            type_ = spark_type(field.type)
            if bounded := re.fullmatch(
                rb'"?\w+\((\d+)\)"?', (field.metadata or {}).get(b"__CHAR_VARCHAR_TYPE_STRING", b"")
            ):
                type_ = replace(type_, max_length=int(bounded[1]))
            comment = (field.metadata or {}).get(b"comment")
            return Column(field.name, type_, field.nullable, comment=None if comment is None else comment.decode())

        return tuple(map(column, self._fields))

    @cached_property
    def partition_by(self) -> tuple[str, ...]:
        return tuple(self.handle.metadata().partition_columns)

    @cached_property
    def files(self) -> list[DataFile]:
        def values(name: str) -> list[Any]:
            return self._logged(name).to_pylist()

        def file(path: str, size: int, rows: int | None, partition: Any, logged_vector: Any) -> DataFile:
            vector = DeletionVector.from_log(logged_vector) if logged_vector else None
            return DataFile(path, size, rows - vector.cardinality if rows and vector else rows, partition or {}, vector)

        return list(map(file, *map(values, ("path", "size_bytes", "num_records", "partition", "deletion_vector"))))

    def statistic(self, kind: str, column: str) -> pa.ChunkedArray:
        """Each file's `min`, `max` or `null_count` of a column, as far as the log has it. Deleted rows may count."""
        values = self._logged(kind)
        if pa.types.is_struct(values.type) and (place := values.type.get_field_index(column)) >= 0:
            return values.flatten()[place]
        return pa.chunked_array([pa.nulls(len(values))])

    def _logged(self, name: str) -> pa.ChunkedArray:
        actions = self._add_actions
        is_there = actions.num_rows and name in actions.column_names
        return pa.chunked_array(actions.column(name) if is_there else [pa.nulls(actions.num_rows)])

    @cached_property
    def _add_actions(self) -> Any:
        return self.handle.get_add_actions()

    @cached_property
    def is_plain_to_read(self) -> bool:
        protocol = self.handle.protocol()
        features = set(protocol.reader_features or ())
        is_local = "://" not in str(self.location.path)
        return is_local and protocol.min_reader_version != 2 and features <= _TRANSPARENT_TO_READERS

    @cached_property
    def is_plain_to_write(self) -> bool:
        """Whether adding and removing whole files is all that the protocol asks of a writer."""
        protocol, properties = self.handle.protocol(), self.handle.metadata().configuration
        return (
            self.is_plain_to_read
            and set(protocol.writer_features or ()) <= _TRANSPARENT_TO_WRITERS
            and not self.has_enabled("delta.enableChangeDataFeed")
            and not _RULES_FOR_WRITERS.search(json.dumps(list(properties)) + self.handle.schema().to_json())
        )

    @cached_property
    def required_fields(self) -> list[tuple[str, ...]]:
        """The path of each NOT NULL field inside a struct. Delta has no such rule inside arrays and maps."""

        def below(field: pa.Field, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
            for child in field.type if pa.types.is_struct(field.type) else ():
                yield from [(*path, child.name)] * (not child.nullable)
                yield from below(child, (*path, child.name))

        return [path for field in self._fields for path in below(field, (field.name,))]

    @cached_property
    def _fields(self) -> pa.Schema:
        schema = self.handle.schema()
        if re.search(r'[tT]ype":"variant"', schema.to_json()):  # deltalake would give its bytes, as a struct.
            raise UnsupportedSql(f"queries or writes of {self.location}, which has a variant column")
        return pa.schema(schema.to_arrow())

    def has_enabled(self, property_name: str) -> bool:
        return self.handle.metadata().configuration.get(property_name, "").lower() == "true"

    def refuse_if_unwritable(self) -> None:
        for field in self._fields:
            if any(key.decode().startswith(_COMPUTED_BY_WRITERS) for key in field.metadata or ()):
                raise UnsupportedSql(f"writes to {self.location}, whose column {field.name} is generated")
        if lacking := sorted(set(self.handle.protocol().writer_features or ()) - _WRITABLE_BY_DELTALAKE):
            raise UnsupportedSql(f"writes to {self.location}, which uses Delta's {' and '.join(lacking)}")

    def refuse_if_deltalake_cannot_remove(self) -> None:
        """To be called before any of deltalake's own operations that remove files."""
        if not all(file.is_removable_by_deltalake for file in self.files):
            raise UnsupportedSql(f"this change to {self.location}, whose partition folders have special characters")

    def files_within(self, key_ranges: KeyRanges) -> list[DataFile]:
        keys = [key for key in key_ranges if key.column.name in self.partition_by]
        passed = {file.logged_path for key in key_ranges for file in self._files_below(key)}
        return [
            file
            for file in self.files
            if file.logged_path not in passed and all(key.may_include(file.partition[key.column.name]) for key in keys)
        ]

    def _files_below(self, key: KeyRange) -> Iterator[DataFile]:
        """The files whose dates all precede the range, as a history's closed ones do. DuckDB would open each to see."""
        if key.column.type in (DATE, TIMESTAMP):
            nulls, highest = (self.statistic(kind, key.column.name) for kind in ("null_count", "max"))
            for file, count, high in zip(self.files, nulls.to_pylist(), highest, strict=True):
                with suppress(ValueError, OverflowError):  # A date that Python cannot hold.
                    if count == 0 and (key.low is None or (high.is_valid and str(high.as_py())[:10] < key.low[:10])):
                        yield file

    def partition_filter(self, key_ranges: KeyRanges, alias: str = "") -> str | None:
        """A partition predicate in deltalake's SQL. Values that it might read differently are left out."""
        conditions = (
            f"{alias}{quote(key.column.name)} IN ({', '.join(map(string, key.listed))})"
            for key in key_ranges
            if key.listed and not key.has_null and key.column.name in self.partition_by
            if all(re.fullmatch(r"[\w -]+", text, re.ASCII) for text in (key.column.name, *key.listed))
        )
        return " AND ".join(conditions) or None

    def rows(self, connection: Connection, key_ranges: KeyRanges = ()) -> Query:
        """The rows within the key ranges, and perhaps others."""
        if self.is_plain_to_read:
            return self.read_files(connection, self.files_within(key_ranges))
        schema = self.scanned_schema()

        def batches() -> Iterator[pa.RecordBatch]:
            yield from pa.RecordBatchReader.from_stream(self.handle.scan(predicate=self.partition_filter(key_ranges)))

        # A scan that feeds a write directly can deadlock inside deltalake, so it is drained first.
        return connection.store(Query(f"SELECT * FROM {connection.stream(schema, batches)}", self.schema))

    def scanned_schema(self) -> pa.Schema:
        """Refuses a table that deltalake cannot scan."""
        try:
            return pa.schema(self.handle.scan().schema)
        except DeltaError as error:
            raise UnsupportedSql(f"reads of {self.location} ({error})") from error

    def read_files(
        self, connection: Connection, files: Collection[DataFile], columns: Schema = (), *, numbered: bool = False
    ) -> Query:
        """The rows of some of the table's files, followed on request by FILE_INDEX and ROW_INDEX."""
        columns = columns or self.schema
        schema = (*columns, FILE_INDEX, ROW_INDEX) if numbered else columns
        if not files:
            return no_rows(schema)
        stored, outputs = [], []
        for number, column in enumerate(columns):
            to = duckdb_type(column.type)
            if column.name in self.partition_by:
                values = (file.partition[column.name] for file in files)
                texts = ", ".join("NULL" if value in (None, "") else string(str(value)) for value in values)
                outputs.append(f"CAST([{texts}] AS {to}[])[CAST(file_index AS BIGINT) + 1]")
            else:
                stored.append(f"{string(column.name)}: {{name: 'c{number}', type: {string(to)}, default_value: NULL}}")
                outputs.append(f"c{number}")
        stored = stored or ["'': {name: 'unused', type: 'INTEGER', default_value: NULL}"]  # DuckDB needs one.
        outputs += ["CAST(file_index AS BIGINT)", "file_row_number"] * numbered
        # DuckDB reads each path as a glob.
        paths = (
            string(re.sub(r"[*?[]", r"[\g<0>]", os.path.join(str(self.location.path), file.path))) for file in files
        )
        sql = (
            f"SELECT {', '.join(outputs)} FROM read_parquet([{', '.join(paths)}],"
            f" hive_partitioning = false, schema = MAP {{{', '.join(stored)}}}{self._estimates(files, columns)})"
        )
        if any(file.vector for file in files):
            deleted = self._deleted_rows(connection, files)
            sql += f" ANTI JOIN ({deleted.sql}) AS gone(id) ON {row_id('file_index', 'file_row_number')} = gone.id"
        return Query(sql, schema)

    def _estimates(self, files: Collection[DataFile], columns: Schema) -> str:
        """Given a schema, DuckDB plans without the files' footers. The log's figures take their place."""
        ranges = (
            f"""'"c{number}"': MAP {{'min': '{ends[0]}', 'max': '{ends[1]}'}}"""
            for number, column in enumerate(columns)
            if (ends := self._integer_ranges.get(column.name))
        )
        options = f", column_statistics = MAP {{{listed}}}" if (listed := ", ".join(ranges)) else ""
        if all(file.rows for file in files):
            options += f", explicit_cardinality = {sum(file.rows or 0 for file in files)}"
        return options

    @cached_property
    def _integer_ranges(self) -> dict[str, tuple[int, int]]:
        """Only integers, which every writer logs exactly."""
        ranges = {}
        for name in (c.name for c in self.schema if c.type.is_integer and c.name not in self.partition_by):
            ends = [*self.statistic("min", name).to_pylist(), *self.statistic("max", name).to_pylist()]
            if None not in ends:
                ranges[name] = min(ends), max(ends)
        return ranges

    def _deleted_rows(self, connection: Connection, files: Collection[DataFile]) -> Query:
        schema, folder = pa.schema([("file", pa.int64()), ("row", pa.int64())]), Path(str(self.location.path))

        def batches() -> Iterator[pa.RecordBatch]:
            for index, file in enumerate(files):
                if file.vector:
                    rows = file.vector.read(folder).to_array()
                    columns = (array("q", [index]) * len(rows), rows)
                    yield pa.record_batch(
                        [pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(c)]) for c in columns], schema
                    )

        ids = f"SELECT {row_id('file', 'row')} FROM {connection.stream(schema, batches)}"
        return connection.store(Query(ids, (ROW_INDEX,)))


def row_id(file_index: str, row_index: str) -> str:
    """One number for the two, which halves the time of a join on them."""
    return f"((CAST({file_index} AS BIGINT) << 40) | {row_index})"


def no_rows(schema: Schema) -> Query:
    return Query(f"SELECT {', '.join(typed('NULL', column.type).sql for column in schema)} LIMIT 0", schema)


def reshaped(query: Query, schema: Schema) -> Query:
    """The rows under a schema that has more columns, or wider types."""
    if query.schema == schema:
        return query
    present = {c.name.lower(): Value(f"c{n}", c.type) for n, c in enumerate(query.schema)}
    given = ((present.get(c.name.lower()) or typed("NULL", c.type), c.type) for c in schema)
    # DuckDB's own cast pairs a struct's fields by name, and gives new ones NULL.
    values = (
        (typed(value.sql, to) if value.type == to or to.is_nested else cast(value, to)).sql for value, to in given
    )
    aliases = ", ".join(value.sql for value in present.values())
    return Query(f"SELECT {', '.join(values)} FROM ({query.sql}) AS q({aliases})", schema)
