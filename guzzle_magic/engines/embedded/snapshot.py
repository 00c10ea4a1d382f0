"""Reads one version of a Delta table."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError

from guzzle_magic.engines.embedded.connection import Connection
from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.values import Value, typed
from guzzle_magic.errors import DataError, UnsupportedSql
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.arrow import spark_type
from guzzle_magic.sql.duckdb_quoting import duckdb_type, string
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import BIGINT, Column, Schema

FILE_INDEX = Column("_guzzle_file_index", BIGINT)
ROW_INDEX = Column("_guzzle_row_index", BIGINT)

# Under these features a table's Parquet files still hold exactly its rows, under their own names.
_TRANSPARENT_TO_READERS = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# And these ask nothing more of a writer, unless a property or a column switches them on.
_TRANSPARENT_TO_WRITERS = {"timestampNtz", "appendOnly", "invariants", "checkConstraints", "changeDataFeed"}
_WRITABLE_BY_DELTALAKE = _TRANSPARENT_TO_WRITERS | {
    "columnMapping",
    "deletionVectors",
    "generatedColumns",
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
    partition: Mapping[str, object]

    @property
    def path(self) -> str:
        """Below the table's folder, except in a shallow clone."""
        return unquote(self.logged_path).removeprefix("file:")

    @property
    def is_removable_by_deltalake(self) -> bool:
        """See `file_writes.commit_verbatim`."""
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
            return Column(field.name, type_, field.nullable, comment=comment and comment.decode())

        return tuple(map(column, self._fields))

    @cached_property
    def partition_by(self) -> tuple[str, ...]:
        return tuple(self.handle.metadata().partition_columns)

    @cached_property
    def files(self) -> list[DataFile]:
        actions = self.handle.get_add_actions(flatten=True)

        def values(name: str) -> list[object]:
            return pa.chunked_array(actions.column(name)).to_pylist()

        if actions.num_rows == 0:
            return []
        partitions = [values(f"partition.{name}") for name in self.partition_by]
        return [
            DataFile(path, size, rows, dict(zip(self.partition_by, partition, strict=True)))
            for path, size, rows, *partition in zip(
                *map(values, ("path", "size_bytes", "num_records")), *partitions, strict=True
            )
        ]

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
            and properties.get("delta.enableChangeDataFeed", "").lower() != "true"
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
        return pa.schema(self.handle.schema().to_arrow())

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
        return [file for file in self.files if all(key.may_include(file.partition[key.column.name]) for key in keys)]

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
            return self.read_files(self.files_within(key_ranges))
        try:
            schema = pa.schema(self.handle.scan().schema)
        except DeltaError as error:
            raise UnsupportedSql(f"reads of {self.location} ({error})") from error

        def batches() -> Iterator[pa.RecordBatch]:
            yield from pa.RecordBatchReader.from_stream(self.handle.scan(predicate=self.partition_filter(key_ranges)))

        # A scan that feeds a write directly can deadlock inside deltalake, so it is drained first.
        return connection.store(Query(f"SELECT * FROM {connection.stream(schema, batches)}", self.schema))

    def read_files(self, files: Collection[DataFile], *, numbered: bool = False) -> Query:
        """The rows of some of the table's files, followed on request by FILE_INDEX and ROW_INDEX."""
        schema = (*self.schema, FILE_INDEX, ROW_INDEX) if numbered else self.schema
        if not files:
            return no_rows(schema)
        stored, outputs = [], []
        for number, column in enumerate(self.schema):
            to = duckdb_type(column.type)
            if column.name in self.partition_by:
                values = (file.partition[column.name] for file in files)
                texts = ", ".join("NULL" if value in (None, "") else string(str(value)) for value in values)
                outputs.append(f"CAST([{texts}] AS {to}[])[CAST(file_index AS BIGINT) + 1]")
            else:
                stored.append(f"{string(column.name)}: {{name: 'c{number}', type: {string(to)}, default_value: NULL}}")
                outputs.append(f"c{number}")
        outputs += ["CAST(file_index AS BIGINT)", "file_row_number"] * numbered
        # DuckDB reads each path as a glob.
        paths = (
            string(re.sub(r"[*?[]", r"[\g<0>]", os.path.join(str(self.location.path), file.path))) for file in files
        )
        return Query(
            f"SELECT {', '.join(outputs)} FROM read_parquet([{', '.join(paths)}],"
            f" hive_partitioning = false, schema = MAP {{{', '.join(stored)}}})",
            schema,
        )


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
