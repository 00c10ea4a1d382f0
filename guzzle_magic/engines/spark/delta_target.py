"""A Delta table as a Target of the Spark engine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, Protocol

from guzzle_magic.engines import delta_history
from guzzle_magic.engines.spark.schemas import schema_of
from guzzle_magic.engines.spark.table_names import spark_name
from guzzle_magic.errors import GuzzleError, WriteConflict
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import (
    DELETION_VECTORS,
    MOST_SMALL_FILES,
    SMALL_FILE_BYTES,
    WHOLE_TABLE,
    Change,
    Comments,
    Prepared,
    Restore,
    Stamp,
    TableLocation,
    TableState,
)
from guzzle_magic.sql.key_ranges import KeyRanges, within
from guzzle_magic.sql.merge import CLAUSE, Clause, Counts, Merge
from guzzle_magic.sql.quoting import all_of, literal, quote, quote_all
from guzzle_magic.sql.struct_evolution import as_grown, grown, new_fields
from guzzle_magic.sql.types import Column, Schema, are_same, find, struct

# Spark writes such names only to a table that maps its columns.
_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_MAPPING = "delta.columnMapping.mode"


class SparkRunner(Engine, Protocol):
    """The Spark engine, as its tables use it."""

    spark: Any

    def explaining(self) -> AbstractContextManager[None]: ...

    def collect(self, sql: str) -> list[Any]: ...

    def compute(self, rows: Relation, action: Callable[[Any], Any]) -> Any: ...

    def detail(self, location: TableLocation) -> Any | None: ...


class SparkDeltaTarget:
    def __init__(self, engine: SparkRunner, location: TableLocation) -> None:
        self._engine, self._location = engine, location
        self.name, self._sql_name = str(location), spark_name(location)
        self.state: TableState | None = None
        self.schema: Schema = ()
        self.partition_by: tuple[str, ...] = ()
        self._detail = engine.detail(location)
        if self._detail:
            self.state = TableState(self._detail.id, self._latest_commits(1)[0]["version"])
            self.partition_by = tuple(self._detail.partitionColumns)
            with engine.explaining():
                self.schema = schema_of(engine.spark.table(self._sql_name))
        self._stored = (self.schema, self.partition_by)
        self._new_properties: dict[str, str] = {}

    def enable_deletion_vectors(self) -> None:
        if not self._detail or self._detail.properties.get(DELETION_VECTORS, "").lower() != "true":
            self._new_properties[DELETION_VECTORS] = "true"

    def define(self, schema: Schema, partition_by: Sequence[str]) -> None:
        self.schema, self.partition_by = schema, tuple(partition_by)

    def rows(self, key_ranges: KeyRanges = ()) -> Relation:
        def value(column: Column) -> str:
            stored = find(self._stored[0], column.name)
            return as_grown(quote(column.name), stored.type, column.type) if stored else f"CAST(NULL AS {column.type})"

        items = (f"{value(column)} AS {quote(column.name)}" for column in self.schema)
        source = f"FROM {self._sql_name} VERSION AS OF {self.state.version}" if self.state else "LIMIT 0"
        return self._engine.view(f"SELECT {', '.join(items)} {source}")

    def prepare(self, change: Change) -> AbstractContextManager[Prepared]:
        """Spark writes and commits in one statement. Rows that a load checks first are already staged."""
        if isinstance(change, Merge):
            return nullcontext(Prepared(partial(self._merge, change)))
        rows = change.rows
        if change.unfilled and self.state and (self.schema, self.partition_by) == self._stored:
            # Delta gives a column that is left out its generated value, its next identity, its default, or NULL.
            filled = quote_all(name for name in rows.names if name not in change.unfilled)
            rows = self._engine.view(f"SELECT {filled} FROM {rows}")
        is_empty = partial(self._engine.compute, rows, lambda frame: frame.isEmpty())
        return nullcontext(Prepared(partial(self._write, rows, change.replacing), is_empty))

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        return delta_history.version_of(stamp, self._history(after_version))

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        return delta_history.stamps_in(self._history(after_version))

    def restores(self, after_version: int) -> list[Restore]:
        return delta_history.restores_in(self._history(after_version), lambda: self._history(-1))

    @property
    def comment(self) -> str:
        return (self._detail and self._detail.description) or ""

    def set_comments(self, comments: Comments) -> None:
        assert self.state
        self._refuse_if_stale()
        if columns := [f"{quote(name)} COMMENT {literal(text)}" for name, text in comments.items() if name]:
            self._engine.collect(f"ALTER TABLE {self._sql_name} ALTER COLUMN {', '.join(columns)}")
        if WHOLE_TABLE in comments:
            self._engine.collect(f"COMMENT ON TABLE {self._sql_name} IS {literal(comments[WHOLE_TABLE])}")
        # Counted and not looked up, so that another writer's commit is never taken for one of these.
        self.state = TableState(self.state.id, self.state.version + bool(columns) + (WHOLE_TABLE in comments))

    def tidy(self) -> None:
        # Spark cannot cheaply list small files, so the table is compacted every so many commits.
        every, detail = MOST_SMALL_FILES, self._detail
        is_due = self.state and self.state.version % every == every - 1
        if (
            is_due
            and detail
            and detail.numFiles >= every / 2
            and detail.sizeInBytes < detail.numFiles * SMALL_FILE_BYTES
        ):
            with suppress(GuzzleError):  # The load has landed, and a later one tries again.
                self._engine.collect(f"OPTIMIZE {self._sql_name}")

    def _write(self, rows: Relation, replacing: str | None, stamp: Stamp | None) -> Counts:
        engine = self._engine
        if self.state is None:
            replacing = None
        if replacing not in (None, "true"):
            rows = engine.stage(rows)
            if count_rows(engine, rows, f"NOT coalesce({replacing}, false)"):
                return self._merge(Merge.replacing(str(replacing), rows.name, rows.schema), stamp)
        deleted = self._count(replacing) if replacing else 0
        self._refuse_if_stale()
        self._set_properties()
        options = self._new_properties | ({"userMetadata": delta_history.stamp_text(stamp)} if stamp else {})
        if replacing == "true":
            is_unchanged = are_same(self.schema, self._stored[0]) and self.partition_by == self._stored[1]
            options["overwriteSchema"] = str(not is_unchanged).lower()
        elif replacing:
            options["replaceWhere"] = replacing
        if replacing != "true":
            self._reshape()
        self._save(rows, "overwrite" if replacing else "append" if self.state else "error", options)
        metrics = self._committed("numOutputRows", stamp)
        return Counts(
            inserted=int(metrics.get("numOutputRows", 0)) - int(metrics.get("numCopiedRows", 0)), deleted=deleted
        )

    def _merge(self, merge: Merge, stamp: Stamp | None) -> Counts:
        engine = self._engine
        if self.state is None:
            changes = merge.changes(self.rows().name, self.schema)
            return self._write(engine.view(f"SELECT * EXCEPT ({CLAUSE}) FROM ({changes})"), None, stamp)
        counts = None
        if needs_own_count(merge) or merge.avoids_empty_commit:
            changes = merge.changes(f"(SELECT * FROM {self.rows()} t WHERE {within(merge.key_ranges, 't')})", ())
            counts = merge.count(dict(fetch(engine, f"SELECT {CLAUSE}, count(*) FROM ({changes}) GROUP BY 1")))
        if merge.avoids_empty_commit and counts == Counts() and self.schema == self._stored[0]:
            return Counts()
        self._refuse_if_stale()
        self._set_properties()
        self._reshape()
        engine.collect(merge_statement(merge, self._sql_name, self.schema))
        metrics = self._committed("numTargetRowsInserted", None)
        return counts or counts_from_metrics(merge, metrics)

    def _count(self, where: str) -> int:
        if where == "true" and self.state:
            return count_rows(self._engine, f"{self._sql_name} VERSION AS OF {self.state.version}")
        return count_rows(self._engine, self.rows(), where)

    def _save(self, rows: Relation, mode: str, options: dict[str, str]) -> None:
        location, is_new = self._location, self.state is None
        if is_new and any(_NEEDS_MAPPING.search(column.name) for column in self.schema):
            options = options | {_MAPPING: "name"}
        if is_new and location.path is None:
            self._create_schema()

        def save(frame: Any) -> None:
            if options.get("overwriteSchema") == "true":
                for column in (column for column in self.schema if column.delta_metadata):
                    frame = frame.withMetadata(column.name, column.delta_metadata)
            writer = frame.write.format("delta").mode(mode).options(**options).partitionBy(*self.partition_by)
            writer.save(location.path) if location.path else writer.saveAsTable(self._sql_name)

        self._engine.compute(rows, save)

    def _create_schema(self) -> None:
        """Looks first, since Unity Catalog wants the right to create one even for IF NOT EXISTS."""
        name = ".".join(map(quote, self._location.parts[:-1]))
        with self._engine.explaining():
            exists = self._engine.spark.catalog.databaseExists(name)
        if not exists:
            self._engine.collect(f"CREATE SCHEMA IF NOT EXISTS {name}")

    def _set_properties(self) -> None:
        """A new table gets them as options of its first write instead."""
        if self.state and self._new_properties:
            listed = ", ".join(f"'{name}' = '{value}'" for name, value in self._new_properties.items())
            self._engine.collect(f"ALTER TABLE {self._sql_name} SET TBLPROPERTIES ({listed})")
            self._new_properties = {}

    def _reshape(self) -> None:
        """Gives an existing table the defined schema, in a commit that changes no row."""
        stored = self._stored[0]
        if self.state is None or self.schema == stored:
            return
        if grown(struct(stored), struct(self.schema)).children != self.schema:
            self._save(self.rows(), "overwrite", {"overwriteSchema": "true"})
            return
        if any(_NEEDS_MAPPING.search(column.name) for column in self.schema):
            self._engine.collect(f"ALTER TABLE {self._sql_name} SET TBLPROPERTIES ('{_MAPPING}' = 'name')")
        columns = ", ".join(f"{new.name} {new.type}" for new in new_fields(struct(stored), struct(self.schema)))
        self._engine.collect(f"ALTER TABLE {self._sql_name} ADD COLUMNS ({columns})")

    def _refuse_if_stale(self) -> None:
        if self.state and self._latest_commits(1)[0]["version"] != self.state.version:
            raise WriteConflict(where=self.name)

    def _committed(self, metric: str, stamp: Stamp | None) -> dict[str, str]:
        """Advances `state` to the commit just made, and returns its metrics: none if nothing changed."""
        self._detail = self._detail or self._engine.detail(self._location)
        assert self._detail
        before = self.state.version if self.state else -1
        commits = [commit for commit in self._latest_commits(10) if commit["version"] > before]
        own = [c for c in commits if metric in c["operationMetrics"]]
        own = [c for c in own if stamp and c["userMetadata"] == delta_history.stamp_text(stamp)] or own
        self.state = TableState(self._detail.id, (own or commits)[0]["version"] if commits else before)
        self._stored, self._new_properties = (self.schema, self.partition_by), {}
        return own[0]["operationMetrics"] if own else {}

    def _history(self, after_version: int) -> list[dict[str, Any]]:
        if self.state is None or self.state.version <= after_version:
            return []
        commits = self._latest_commits(self.state.version - after_version + 10)
        return [commit for commit in commits if after_version < commit["version"] <= self.state.version]

    def _latest_commits(self, limit: int) -> list[dict[str, Any]]:
        rows = self._engine.collect(f"DESCRIBE HISTORY {self._sql_name} LIMIT {limit}")
        return [
            row.asDict()
            | {"timestamp": row.timestamp.timestamp() * 1000, "operationMetrics": row.operationMetrics or {}}
            for row in rows
        ]


_SIDES = {"matched": "MATCHED", "source_only": "NOT MATCHED", "target_only": "NOT MATCHED BY SOURCE"}
_METRICS = {
    ("source_only", "insert"): "numTargetRowsInserted",
    ("matched", "update"): "numTargetRowsMatchedUpdated",
    ("matched", "delete"): "numTargetRowsMatchedDeleted",
    ("target_only", "update"): "numTargetRowsNotMatchedBySourceUpdated",
    ("target_only", "delete"): "numTargetRowsNotMatchedBySourceDeleted",
}


def merge_statement(merge: Merge, table: str, schema: Schema) -> str:
    clauses = sorted(merge.clauses, key=lambda clause: list(_SIDES).index(clause.side))
    on = all_of([merge.on, merge.scope, within(merge.key_ranges, quote(merge.target_alias))])
    return (
        f"MERGE INTO {table} AS {quote(merge.target_alias)} USING {merge.source} AS {quote(merge.source_alias)}"
        f" ON {on} {' '.join(_when(merge, clause, schema) for clause in clauses)}"
    )


def _when(merge: Merge, clause: Clause, schema: Schema) -> str:
    values = {quote(c.name): f"CAST({clause.values[c.name]} AS {c.type})" for c in schema if c.name in clause.values}
    action = {
        "insert": f"INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})",
        "update": f"UPDATE SET {', '.join(f'{name} = {value}' for name, value in values.items())}",
        "delete": "DELETE",
    }[clause.action]
    condition = all_of([clause.condition, merge.scope if clause.side == "target_only" else "true"])
    return f"WHEN {_SIDES[clause.side]} AND {condition} THEN {action}"


def needs_own_count(merge: Merge) -> bool:
    """Whether one of Delta's metrics would mix rows that users count apart."""
    kinds = {(clause.side, clause.action) for clause in merge.clauses}
    return len({(clause.side, clause.action, clause.counts_as) for clause in merge.clauses}) > len(kinds)


def counts_from_metrics(merge: Merge, metrics: Mapping[str, str]) -> Counts:
    clause_of = {_METRICS[clause.side, clause.action]: number for number, clause in enumerate(merge.clauses)}
    return merge.count({number: int(metrics.get(metric, 0)) for metric, number in clause_of.items()})
