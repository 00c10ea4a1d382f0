"""The Spark Engine. A relation is a temporary view."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp

from guzzle_magic.debug import timed
from guzzle_magic.engines.column_changes import rewrite_columns
from guzzle_magic.engines.file_batches import FileBatches
from guzzle_magic.engines.inspection import inspect
from guzzle_magic.engines.reject_split import split_staged
from guzzle_magic.engines.result_types import with_plain_types
from guzzle_magic.engines.spark import errors
from guzzle_magic.engines.spark.delta_target import SparkDeltaTarget
from guzzle_magic.engines.spark.file_reader import read_files
from guzzle_magic.engines.spark.schemas import frame_of, schema_of
from guzzle_magic.engines.spark.sessions import settings_for_run
from guzzle_magic.engines.spark.table_names import spark_name, with_located_tables
from guzzle_magic.engines.views import TemporaryViews, view_rows
from guzzle_magic.errors import GuzzleError, SqlError, Stopped
from guzzle_magic.plugins.engines import Catalog, FileRead, Relation, SplitRows, fetch
from guzzle_magic.plugins.formats import NEEDS_OWN_READER
from guzzle_magic.plugins.targets import TableLocation, is_view, missing_table
from guzzle_magic.sql.arrow import arrow_schema, spark_schema, tuples_of
from guzzle_magic.sql.column_changes import parse_column_change
from guzzle_magic.sql.inspection import parse_inspection
from guzzle_magic.sql.parsing import TableName, first_word, parse, tables_in
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.scripts import changes_rows
from guzzle_magic.sql.types import Schema, struct

T = TypeVar("T")
BATCH_ROWS = 500_000
UPLOAD_BYTES = 32 * 2**20


class SparkEngine:
    name = "spark"

    def __init__(self, spark: Any, timezone: str) -> None:
        self.spark, self.timezone = spark, timezone
        self._id = f"_guzzle_{uuid.uuid4().hex[:12]}"
        self._temporary_views = TemporaryViews(self)
        self._views: dict[str, Callable[[], Any]] = {}
        self._frames: dict[str, Any] = {}
        self._reads_natively = self._can_checkpoint = True
        self._is_cancelled = False
        self.pinned_versions: dict[str, int] = {}
        self._cleanup = ExitStack()
        errors.silence_duplicate_reports()
        with self.explaining():
            self._cleanup.enter_context(settings_for_run(spark, timezone))
            add_tag, remove_tag, self._interrupt_tag = _tagging(spark)
            add_tag(self._id)
            self._cleanup.callback(remove_tag, self._id)

    def view(self, query: str, catalog: Catalog | None = None) -> Relation:
        located = self.located(query, catalog)
        try:
            with timed("Spark", located):
                return self.relation(lambda: self.spark.sql(located))
        except SqlError as error:
            if catalog and errors.is_missing_table(error) and (location := self._missing_table(query, catalog)):
                raise missing_table(location) from error
            raise

    def stage(self, rows: Relation) -> Relation:
        frame = self.compute(rows, self.materialized)
        return self.relation(lambda: frame)

    def to_arrow(self, rows: Relation) -> pa.Table:
        columns = self.compute(with_plain_types(self, rows), lambda frame: _all_nullable(frame).toArrow()).columns
        local = pa.timestamp("us", self.timezone)
        zoned = [c.cast(local) if pa.types.is_timestamp(c.type) and c.type.tz else c for c in columns]
        return pa.Table.from_arrays(zoned, names=rows.names)

    def to_tuples(self, rows: Relation) -> list[tuple[Any, ...]]:
        return tuples_of(self.to_arrow(rows))

    def batches(self, rows: Relation) -> Iterator[pa.RecordBatch]:
        # Spark has no Arrow stream to the driver, so the rows come a few partitions at a time.
        part = "spark_partition_id()"
        sizes = fetch(self, f"SELECT part, count(*) FROM (SELECT {part} AS part FROM {rows}) GROUP BY 1 ORDER BY 1")
        waiting, count = [], 0
        for number, size in sizes:
            waiting.append(str(number))
            if (count := count + size) >= BATCH_ROWS or number == sizes[-1][0]:
                some = self.view(f"SELECT * FROM {rows} WHERE {part} IN ({', '.join(waiting)})")
                yield from self.to_arrow(some).to_batches()
                waiting, count = [], 0

    def checksum(self, rows: Relation) -> str:
        total = f"sum(CAST({_row_hash(rows, rows.names)} AS decimal(20)))"
        return "{} {}".format(*fetch(self, f"SELECT count(*), {total} FROM {rows}")[0])

    def with_hashes(self, rows: Relation, hashes: Mapping[str, Sequence[str]]) -> Relation:
        items = ", ".join(f"{_row_hash(rows, names)} AS {quote(name)}" for name, names in hashes.items())
        return self.view(f"SELECT *, {items} FROM {rows}")

    def from_arrow(self, rows: pa.Table) -> Relation:
        return self.relation(lambda: frame_of(self.spark, rows.cast(arrow_schema(spark_schema(rows.schema)))))

    def read(self, request: FileRead) -> Relation:
        if request.most_rows:
            return FileBatches(request).head(self, request.most_rows)
        return self.relation(lambda: read_files(self.spark, request, self._uploaded, natively=self._reads_natively))

    def gather(self, schema: Schema, parts: Sequence[Callable[[], Iterator[pa.RecordBatch]]]) -> Relation:
        def read(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in numbers:
                for number in batch[0].to_pylist():
                    yield from parts[number]()

        tasks = self.spark.range(0, len(parts), 1, len(parts))
        return self.stage(self.relation(lambda: tasks.mapInArrow(read, str(struct(schema)))))

    def split_rejects(self, checked: Relation) -> SplitRows:
        return split_staged(self, checked)

    def delta_table(self, location: TableLocation) -> SparkDeltaTarget:
        return SparkDeltaTarget(self, location)

    def verify(self, statement: str, catalog: Catalog) -> None:
        """Spark runs all of Spark SQL."""

    def execute(self, statement: str, catalog: Catalog) -> Relation | int | None:
        if self._temporary_views.run(statement, catalog):
            return None
        question = parse_inspection(statement)
        if question and (answer := inspect(self, question, catalog, self._temporary_views)):
            return answer
        if first_word(statement) in ("DROP", "TRUNCATE", "CREATE") and self._execute_on_folder(statement, catalog):
            return None
        try:
            rows = self.view(statement, catalog)
        except SqlError as error:
            if not (errors.needs_rewriting(error) and (change := parse_column_change(statement))):
                raise
            rewrite_columns(self, self.delta_table(catalog.locate(change.table.parts)), change)
            return None
        self._views[rows.name] = lambda: self._frames[rows.name]  # A statement must never run twice.
        if not changes_rows(statement):
            return rows if rows.schema else None
        affected = self.compute(rows, lambda frame: frame.collect())[0][0] if rows.schema else -1
        return affected if affected >= 0 else None  # Delta does not count the rows of files that lack statistics.

    def cancel(self) -> None:
        self._is_cancelled = True
        self._interrupt_tag(self._id)

    def close(self) -> None:
        with suppress(Exception):  # The session may be gone, and the run's own outcome matters more.
            self._cleanup.close()
        self._views.clear()  # Spark frees a checkpoint once nothing refers to it.
        self._frames.clear()

    def relation(self, make_frame: Callable[[], Any]) -> Relation:
        name = f"{self._id}_{len(self._views)}"
        self._views[name] = make_frame
        with self.explaining():
            self._define(name)
            self._cleanup.callback(self.spark.catalog.dropTempView, name)
            return Relation(name, schema_of(self._frames[name]))

    def compute(self, rows: Relation, action: Callable[[Any], T]) -> T:
        """Runs an action on the rows. If Spark's reader raises NEEDS_OWN_READER, ours reads the files instead."""
        try:
            with self.explaining():
                return action(self._frames[rows.name])
        except SqlError as error:
            if NEEDS_OWN_READER not in error.what or not self._reads_natively:
                raise
        self._reads_natively = False
        with self.explaining():
            for name in self._views:
                self._define(name)
            return action(self._frames[rows.name])

    def materialized(self, frame: Any) -> Any:
        """Unlike a cache, this is not worked out again when a table that it read changes."""
        if self._can_checkpoint:
            try:
                return frame.localCheckpoint()
            except Exception as error:
                if "NOT_SUPPORTED" not in str(error):
                    raise
                self._can_checkpoint = False  # Serverless.
        table = f"{self._id.lstrip('_')}_{uuid.uuid4().hex[:8]}"
        self._cleanup.callback(self.spark.sql, f"DROP TABLE IF EXISTS {table}")
        frame.toDF(*(f"c{n}" for n in range(len(frame.columns)))).write.format("delta").saveAsTable(table)
        return self.spark.table(table).toDF(*frame.columns)

    def located(self, sql: str, catalog: Catalog | None) -> str:
        return with_located_tables(sql, catalog, self) if catalog else sql

    def temporary_name(self, parts: Sequence[str]) -> str | None:
        if self._temporary_views.has(parts):
            return self._temporary_views.rows(parts[0]).name
        return parts[-1] if parts[-1] in self._views else None

    def timestamp_literal(self, expression: str) -> str:
        pattern = "'yyyy-MM-dd HH:mm:ss.SSSSSSXXX'"
        return literal(self.collect(f"SELECT date_format(CAST({expression} AS timestamp), {pattern})")[0][0])

    def to_read(self, location: TableLocation, catalog: Catalog, as_of: str) -> str:
        name, columns = spark_name(location), None
        if location.path or location.deferred:
            try:
                with self.explaining():
                    columns = self.spark.table(name).columns
            except SqlError as error:
                if not errors.is_missing_table(error):
                    raise
        if not columns and location.deferred:
            other, parts = location.deferred()
            return self.to_read(other.locate(parts), other, as_of)
        if not as_of and location.key in self.pinned_versions:
            name += f" VERSION AS OF {self.pinned_versions[location.key]}"
        if columns and is_view(columns) and not as_of:
            return view_rows(self, self.view(f"SELECT * FROM {name}"), location, catalog).name
        return f"{name}{as_of}"

    def exists(self, location: TableLocation) -> bool:
        return self.detail(location) is not None

    def detail(self, location: TableLocation) -> Any | None:
        try:
            (detail,) = self.collect(f"DESCRIBE DETAIL {spark_name(location)}")
        except SqlError as error:
            if errors.is_missing_table(error):
                return None
            raise
        if detail.id is None and location.path is None:
            raise SqlError(f"{location} is not a Delta table.", cure="Convert it with CONVERT TO DELTA.")
        return detail if detail.id else None  # A folder without a log is what a crashed first load leaves.

    def collect(self, sql: str) -> list[Any]:
        with self.explaining(), timed("Spark", sql):
            return self.spark.sql(sql).collect()

    def raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise Stopped("The run was stopped.")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        self.raise_if_cancelled()
        try:
            yield
        except Exception as error:
            if not errors.is_from_spark(error):
                raise
            self.raise_if_cancelled()
            raise errors.in_users_terms(error) from error

    def _uploaded(self, request: FileRead, indexes: Sequence[int]) -> Iterator[Any]:
        batches = FileBatches(replace(request, expected_types={}), indexes)
        chunk, size = [], 0
        for batch in batches():
            self.raise_if_cancelled()
            chunk.append(batch)
            if (size := size + batch.nbytes) >= UPLOAD_BYTES:
                # Handed to the executors chunk by chunk, so that the driver never holds the whole.
                yield self.materialized(frame_of(self.spark, pa.Table.from_batches(chunk)))
                chunk, size = [], 0
        yield frame_of(self.spark, pa.Table.from_batches(chunk, batches.arrow_schema))

    def _define(self, name: str) -> None:
        self._frames[name] = frame = self._views[name]()
        frame.createOrReplaceTempView(name)

    def _missing_table(self, query: str, catalog: Catalog) -> TableLocation | None:
        with suppress(GuzzleError):
            locations = (catalog.locate(n.parts) for n in tables_in(query) if not self.temporary_name(n.parts))
            return next((location for location in locations if not self.exists(location)), None)
        return None

    def _execute_on_folder(self, statement: str, catalog: Catalog) -> bool:
        """Runs the statements that Spark has only for catalog tables, as the embedded engine does."""
        try:
            tree = parse(statement)
        except GuzzleError:
            return False
        kind, table = str(tree.args.get("kind")).upper(), tree.find(exp.Table)
        if table is None or (location := catalog.locate(TableName.of(table).parts)).path is None:
            return False
        if isinstance(tree, exp.TruncateTable) and not tree.args.get("partition"):
            self.collect(f"DELETE FROM {spark_name(location)}")
        elif isinstance(tree, exp.Drop) and kind == "TABLE":
            if self.exists(location):
                location.delete_folder()
            elif not tree.args.get("exists"):
                raise missing_table(location)
        else:
            return isinstance(tree, exp.Create) and kind in ("DATABASE", "SCHEMA")
        return True


def _all_nullable(frame: Any) -> Any:
    """PySpark cannot convert a NULL struct whose fields are declared NOT NULL."""
    types = [field.dataType for field in frame.schema.fields]
    if not any("struct" in type_.simpleString() for type_ in types):
        return frame
    frame = frame.toDF(*(f"c{number}" for number in range(len(types))))
    nullable = (type_.toNullable() if hasattr(type_, "toNullable") else type_ for type_ in types)
    return frame.select([frame[number].cast(type_) for number, type_ in enumerate(nullable)])


def _tagging(spark: Any) -> tuple[Callable[[str], object], ...]:
    """How to tag this thread's Spark jobs, untag them, and cancel them."""
    if "connect" in type(spark).__module__:
        return spark.addTag, spark.removeTag, spark.interruptTag
    # A classic session's own tags do not reach the jobs of a Delta write.
    context = spark.sparkContext
    return context.addJobTag, context.removeJobTag, context.cancelJobsWithTag


def _row_hash(rows: Relation, names: Sequence[str]) -> str:
    # xxhash64 passes over NULLs and refuses maps.
    columns = (column for column in rows.schema if column.name in names)
    values = (f"CAST({quote(c.name)} AS string)" if c.type.is_nested else quote(c.name) for c in columns)
    return f"xxhash64({', '.join(f'{value} IS NULL, {value}' for value in values)})"
