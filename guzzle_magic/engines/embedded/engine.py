"""The embedded Engine. A relation is a DuckDB query that is pasted wherever its name is used."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from guzzle_magic.engines.embedded.commit_times import version_at
from guzzle_magic.engines.embedded.connection import Connection, as_table, named
from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.table_scans import open_snapshot, table_scan
from guzzle_magic.engines.embedded.translator.pushdown import Scan
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.translate import translate_query
from guzzle_magic.engines.file_batches import FileBatches
from guzzle_magic.engines.reject_split import split_staged
from guzzle_magic.engines.result_types import with_plain_types
from guzzle_magic.engines.views import TemporaryViews, view_rows
from guzzle_magic.errors import SqlError, SqlSyntaxError
from guzzle_magic.plugins.engines import (
    FINDING_COLUMNS,
    KEEP,
    PROBLEM,
    Catalog,
    FileRead,
    Findings,
    Relation,
    SplitRows,
    fetch,
)
from guzzle_magic.plugins.targets import TableLocation, is_view, missing_table
from guzzle_magic.sql.arrow import arrow_schema, spark_schema, tuples_of
from guzzle_magic.sql.duckdb_quoting import duckdb_type
from guzzle_magic.sql.parsing import TableName, tables_in
from guzzle_magic.sql.quoting import quote_all
from guzzle_magic.sql.types import BIGINT, VOID, Column, is_interval, struct
from guzzle_magic.storage.scratch import scratch_folder


class EmbeddedEngine:
    name = "embedded"

    def __init__(self, timezone: str) -> None:
        self.connection, self.timezone = Connection(timezone), timezone
        self.temporary_views = TemporaryViews(self)
        self._queries: dict[str, Query | Scan] = {}
        self._file_streams: dict[str, FileBatches] = {}
        self._splitters: list[RejectSplitter] = []
        self.pinned_versions: dict[str, int] = {}

    def relation(self, query: Query | Scan) -> Relation:
        # Names repeat from run to run, and with them the SQL, whose translation is cached.
        name = f"_guzzle_{len(self._queries)}"
        self._queries[name] = query
        return Relation(name, query.schema)

    def query_of(self, rows: Relation) -> Query:
        source = self._queries[rows.name]
        return Query(source.sql, source.schema)

    def view(self, query: str, catalog: Catalog | None = None) -> Relation:
        tables = {name: self._table(name, catalog) for name in tables_in(query)}
        return self.relation(translate_query(query, tables, self.connection.timezone))

    def stage(self, rows: Relation) -> Relation:
        return self.relation(self.connection.store(self.query_of(rows)))

    def to_arrow(self, rows: Relation) -> pa.Table:
        query = self.query_of(with_plain_types(self, rows))
        held = tuple(Column(c.name, BIGINT) if is_interval(c.type) else c for c in query.schema)
        columns = self.connection.arrow(named(Query(query.sql, held))).columns
        for number, column in enumerate(query.schema):
            if column.type == VOID:
                columns[number] = pa.nulls(len(columns[number]))
            elif is_interval(column.type):
                columns[number] = columns[number].cast(pa.duration("us"))
        return pa.Table.from_arrays(columns, names=rows.names)

    def to_tuples(self, rows: Relation) -> list[tuple[Any, ...]]:
        # A result in Arrow is planned twice, but DuckDB's own times and maps are not what Spark's would be.
        if any(c.type.holds("timestamp", "timestamp_ntz", "map", "interval", "variant") for c in rows.schema):
            return tuples_of(self.to_arrow(rows))
        return self.connection.rows(named(self.query_of(rows)))

    def batches(self, rows: Relation) -> Iterator[pa.RecordBatch]:
        with self.connection.reader(named(self.query_of(rows))) as reader:
            for batch in reader:
                self.connection.raise_if_cancelled()
                yield batch

    def checksum(self, rows: Relation) -> str:
        query = f"SELECT count(*), sum({_row_hash(rows, rows.names)}) FROM {as_table(self.query_of(rows))}"
        return "{} {}".format(*self.connection.rows(query)[0])

    def with_hashes(self, rows: Relation, hashes: Mapping[str, Sequence[str]]) -> Relation:
        items = ", ".join(f"CAST({_row_hash(rows, names)} >> 1 AS BIGINT)" for names in hashes.values())
        schema = (*rows.schema, *(Column(name, BIGINT) for name in hashes))
        return self.relation(Query(f"SELECT *, {items} FROM {as_table(self.query_of(rows))}", schema))

    def from_arrow(self, rows: pa.Table) -> Relation:
        schema = spark_schema(rows.schema)
        if not rows.schema.equals(arrow_schema(schema)):
            rows = rows.cast(arrow_schema(schema))
        name = self.connection.stream(rows.schema, lambda: iter(rows.to_batches()))
        return self.relation(Query(f"SELECT * FROM {name}", schema))

    def read(self, request: FileRead) -> Relation:
        batches = FileBatches(request)
        if request.most_rows:
            return batches.head(self, request.most_rows)
        batches.read_now_if_small()
        sql = f"SELECT * FROM {self.connection.stream(batches.arrow_schema, batches)} AS files"
        self._file_streams[sql] = batches
        return self.relation(Query(sql, batches.schema))

    def split_rejects(self, checked: Relation) -> SplitRows:
        query = self.query_of(checked)
        files = next((batches for sql, batches in self._file_streams.items() if sql in query.sql), None)
        if files is None:
            return split_staged(self, checked)
        if replace(PROBLEM, type=VOID) in checked.schema:  # No row can be invalid.
            kept = self.view(f"SELECT {quote_all(column.name for column in checked.data)} FROM {checked}")
            return SplitRows(kept, lambda: Findings(files.rows_by_file, None))
        self._splitters.append(splitter := RejectSplitter(self.connection))

        def findings() -> Findings:
            invalid = splitter.invalid()
            return Findings(files.rows_by_file, self.relation(invalid) if invalid else None)

        return SplitRows(self.relation(splitter.kept(query, [column.name for column in checked.data])), findings)

    def delta_table(self, location: TableLocation) -> DeltaTarget:
        return DeltaTarget(self, location)

    def verify(self, statement: str, catalog: Catalog) -> None:
        from guzzle_magic.engines.embedded.statements import verify_statement

        try:
            with self.temporary_views.planning():
                verify_statement(self, statement, catalog, self.temporary_views)
        except SqlError as error:
            # Any other may come from a table that an earlier statement has yet to make or alter.
            if isinstance(error, SqlSyntaxError):
                raise

    def execute(self, statement: str, catalog: Catalog) -> Relation | int | None:
        from guzzle_magic.engines.embedded.statements import run_statement

        return run_statement(self, statement, catalog, self.temporary_views)

    def cancel(self) -> None:
        self.connection.cancel()

    def close(self) -> None:
        self.connection.close()
        self._file_streams.clear()  # They hold rows, and are in a cycle that would last until garbage is collected.
        for splitter in self._splitters:
            splitter.discard()

    def _table(self, name: TableName, catalog: Catalog | None) -> Query | Scan:
        if query := self._queries.get(str(name)):
            return query
        if self.temporary_views.has(name.parts):
            if name.is_past:
                raise SqlError(f"{name} is a temporary view, which has no versions.")
            return self._queries[self.temporary_views.rows(str(name)).name]
        return self._stored_table(name, catalog)

    def _stored_table(self, name: TableName, catalog: Catalog | None) -> Query | Scan:
        location = catalog.locate(name.parts) if catalog else TableLocation(name.parts, None)
        version = self.pinned_versions.get(location.key) if name.version is None else name.version
        if catalog is None or (snapshot := open_snapshot(location, version)) is None:
            if location.deferred is None:
                raise missing_table(location)
            other, parts = location.deferred()
            return self._stored_table(replace(name, parts=parts), other)
        if name.timestamp:
            [(moment,)] = fetch(self, f"SELECT unix_micros(CAST({name.timestamp} AS timestamp))")
            if moment is None:
                raise SqlError(f"TIMESTAMP AS OF {name.timestamp} is NULL.")
            return self._stored_table(TableName(name.parts, version_at(snapshot, moment)), catalog)
        rows = table_scan(snapshot, self.connection)
        if name.version is None and is_view(column.name for column in rows.schema):
            return self._queries[view_rows(self, self.relation(rows), location, catalog).name]
        return rows


class RejectSplitter:
    """Sets invalid rows aside while the kept ones stream past, so that no file is staged or read twice."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._path = scratch_folder() / f"invalid-{uuid.uuid4().hex}.arrow"
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._writing = threading.Lock()

    def kept(self, checked: Query, names: list[str]) -> Query:
        column = {c.name: f"c{n}" for n, c in enumerate(checked.schema)}
        sink = self._connection.sink(self._set_aside, duckdb_type(struct(FINDING_COLUMNS)))
        finding = ", ".join(f"{c.name} := {column[c.name]}" for c in FINDING_COLUMNS)
        keep = column[KEEP.name]
        return Query(
            f"SELECT {', '.join(column[name] for name in names)} FROM {as_table(checked)}"
            f" WHERE CASE WHEN {column[PROBLEM.name]} IS NULL THEN {keep}"
            f" ELSE coalesce({sink}(struct_pack({finding})), {keep}) END",
            tuple(c for c in checked.schema if c.name in names),
        )

    def invalid(self) -> Query | None:
        if self._writer is None:
            return None
        self._writer.close()
        return Query(f"SELECT * FROM {self._connection.stream(self._schema, self._batches)}", FINDING_COLUMNS)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _set_aside(self, findings: pa.ChunkedArray) -> None:
        with self._writing:
            for chunk in findings.chunks:
                batch = pa.RecordBatch.from_struct_array(chunk)
                if self._writer is None:
                    self._schema = batch.schema
                    self._writer = pa.ipc.new_stream(str(self._path), batch.schema)
                self._writer.write_batch(batch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self._path)) as file:
            yield from pa.ipc.open_stream(file)


def _row_hash(rows: Relation, names: Sequence[str]) -> str:
    def value(number: int) -> str:
        # DuckDB gives some different lists and wide decimals the same hash, so they are hashed as text.
        type_ = rows.schema[number].type
        return f"CAST(c{number} AS VARCHAR)" if type_.is_nested or type_.precision > 18 else f"c{number}"

    return f"hash(hash({', '.join(value(n) for n, name in enumerate(rows.names) if name in names)}))"
