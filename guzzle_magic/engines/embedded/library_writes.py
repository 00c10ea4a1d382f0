"""Changes a table through deltalake's own operations, which honour constraints and the change feed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import pyarrow as pa
from deltalake import Schema, write_deltalake

from guzzle_magic.engines.embedded.change_set import ChangeSet, ambiguous_match
from guzzle_magic.engines.embedded.connection import as_table, named, positional
from guzzle_magic.engines.embedded.open_table import OpenTable
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.plugins.engines import count_rows
from guzzle_magic.plugins.targets import Prepared, Stamp, Write
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.merge import Counts, Merge
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import BIGINT, Column

_ROW_NUMBER = Column("_guzzle_row_number", BIGINT)


def prepare_write(target: OpenTable, write: Write) -> AbstractContextManager[Prepared]:
    engine, replacing = target.engine, write.replacing
    if target.snapshot and (replacing or target.needs_rewriting):
        target.snapshot.refuse_if_deltalake_cannot_remove()
    rows = engine.stage(write.rows)
    inserted = count_rows(engine, rows)
    if replacing not in (None, "true") and target.snapshot:
        commit = _merging(target, Merge.replacing(str(replacing), rows.name, rows.schema))
        return nullcontext(Prepared(commit, lambda: not inserted))
    new_rows, deleted = Query(engine.query_of(rows).sql, target.schema), 0
    if replacing and target.snapshot:
        deleted = count_rows(engine, engine.relation(target.snapshot.rows(engine.connection)))
    elif target.needs_rewriting:
        new_rows = Query(f"{positional(target.current_rows())} UNION ALL {positional(new_rows)}", target.schema)
    overwrite = bool(replacing) or target.needs_rewriting
    commit = partial(_write_all, target, new_rows, Counts(inserted, 0, deleted), overwrite=overwrite)
    return nullcontext(Prepared(commit, lambda: not inserted))


def prepare_merge(target: OpenTable, merge: Merge) -> AbstractContextManager[Prepared]:
    return nullcontext(Prepared(_merging(target, merge)))


def _merging(target: OpenTable, merge: Merge) -> Callable[[Stamp | None], Counts]:
    """Works out the changes, and gives the function that commits them."""
    connection, schema = target.engine.connection, target.schema
    if target.snapshot:
        target.snapshot.refuse_if_deltalake_cannot_remove()
    stored = positional(target.current_rows(() if target.needs_rewriting else merge.key_ranges))
    numbered = connection.store(Query(f"SELECT *, row_number() OVER () FROM ({stored})", (*schema, _ROW_NUMBER)))
    changes = ChangeSet.compute(target, merge, numbered, numbered.schema)
    *old_values, row = changes.identity
    if connection.rows(f"SELECT count({row}) > count(DISTINCT {row}) FROM ({changes.sql})")[0][0]:
        raise ambiguous_match(target.name)
    values = ", ".join(changes.values)
    if target.snapshot is None or target.needs_rewriting:
        rows = (
            f"SELECT {values} FROM ({changes.sql}) WHERE {changes.does('insert', 'update')} UNION ALL"
            f" SELECT {values} FROM {as_table(numbered, 'old')}"
            f" ANTI JOIN ({changes.sql}) AS gone ON old.c{len(schema)} = gone.{row}"
        )
        return partial(_write_all, target, Query(rows, schema), changes.counts, overwrite=True)

    if target.snapshot.required_fields:  # deltalake's merge cannot cast to such a struct.
        raise UnsupportedSql(f"this change to {target.name}, which has NOT NULL fields inside a struct")
    # deltalake has no row ids, so a row is matched by all its old values. Equal rows change alike.
    action = f"if({changes.does('insert')}, 'insert', if({changes.does('update')}, 'update', 'delete'))"
    source = (
        f"SELECT * EXCLUDE ({row}), {action} AS action FROM ({changes.sql})"
        f" QUALIFY {row} IS NULL OR row_number() OVER (PARTITION BY {', '.join(old_values)}) = 1"
    )
    same_row = [f"(t.{quote(c.name)} IS NOT DISTINCT FROM s.{old})" for c, old in zip(schema, old_values, strict=True)]
    new_values = {quote(c.name): f"s.{new}" for c, new in zip(schema, changes.values, strict=True)}
    partitions = target.snapshot.partition_filter(merge.key_ranges, "t.")
    handle = target.snapshot.handle

    def commit(stamp: Stamp | None) -> Counts:
        add_new_columns(target)
        with connection.reader(source) as reader:
            merger = handle.merge(
                reader,
                " AND ".join(filter(None, ["s.action <> 'insert'", partitions, *same_row])),
                source_alias="s",
                target_alias="t",
                commit_properties=target.commit_properties(stamp),
            )
            merger.when_matched_delete("s.action = 'delete'").when_matched_update(new_values)
            merger.when_not_matched_insert(new_values, "s.action = 'insert'").execute()
        return changes.counts

    return commit


def add_new_columns(target: OpenTable) -> None:
    if target.snapshot and (new := target.schema[len(target.snapshot.schema) :]):
        fields = Schema.from_arrow(arrow_schema(new)).fields
        target.snapshot.handle.alter.add_columns(fields, commit_properties=target.commit_properties(None))


def _write_all(target: OpenTable, rows: Query, counts: Counts, stamp: Stamp | None, *, overwrite: bool) -> Counts:
    options: dict[str, Any] = {
        "mode": "error",
        "storage_options": dict(target.location.storage_options),
        "configuration": target.new_properties,
    }
    if snapshot := target.snapshot:
        options = {"mode": "overwrite" if overwrite else "append"}
        if target.needs_rewriting or target.schema != snapshot.schema:
            options["schema_mode"] = "overwrite" if overwrite else "merge"
    schema = arrow_schema(target.schema)
    if target.needs_rewriting:
        schema = pa.schema(f.with_metadata(c.delta_metadata) for f, c in zip(schema, target.schema, strict=True))
    with target.engine.connection.reader(named(target.checked(rows))) as reader:
        # pyarrow 15, which Databricks 16.4 has, can cast only a table.
        batches = (part for batch in reader for part in pa.Table.from_batches([batch]).cast(schema).to_batches())
        write_deltalake(
            snapshot.handle if snapshot else target.path,
            pa.RecordBatchReader.from_batches(schema, batches),
            partition_by=list(target.partition_by),
            commit_properties=target.commit_properties(stamp),
            **options,
        )
    return counts
