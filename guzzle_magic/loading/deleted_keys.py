"""Keeps a change feed's deletes as tombstones, so that an older change that arrives late cannot restore a row."""

from __future__ import annotations

from collections.abc import Iterable

from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.loading.schema_evolution import IS_DELETE, TableShape, order_column
from guzzle_magic.plugins.engines import Relation, fetch, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.conversions import aligned
from guzzle_magic.sql.quoting import all_of, literal, quote, with_suffix
from guzzle_magic.sql.struct_evolution import grown
from guzzle_magic.sql.types import struct


def without_superseded(destination: Destination, shape: TableShape, rows: Relation) -> Relation:
    """Leaves out the rows that are older than an earlier run's delete, and stores this run's deletes."""
    context, section, engine = destination.context, destination.section, destination.context.engine
    if not (section.delete_when and section.keep_latest_by):
        return rows
    partition = shape.named([pair.name for pair in section.truncate_partition_columns], "truncate_partition_columns")
    # By name, since jobs that share the table may list other columns.
    keys = {quote(f"key_{name}"): quote(name) for name in (*shape.keys, *partition)}
    order_columns = {
        quote(f"order_{column_key(name)}"): order_column(n) for n, name in enumerate(section.keep_latest_by)
    }
    job = literal(context.state_name)
    items = {"job": job, "load_id": f"CAST({destination.ledger.stamp.load_id} AS bigint)", **keys, **order_columns}
    deletes = engine.view(
        f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in items.items())} FROM {rows} WHERE {IS_DELETE}"
    )

    table = open_table(context, section.endpoint, with_suffix(section.properties.table, "_deleted_keys"))
    # A key or a sequence may have been widened since. A database's columns keep their types.
    held = holding_both if destination.is_delta else grown
    table.define(held(struct(table.schema), struct(deletes.schema)).children, table.partition_by)
    # Tombstones are written before the table's commit, so those of a load that failed or was undone are void.
    void, fresh = f"job = {job} AND load_id > {_last_load_in_effect(destination)}", rows
    if table.state:
        is_older = f"struct({_fields('s', order_columns.values())}) < struct({_fields('d', order_columns)})"
        same_key = all_of(f"s.{key} <=> d.{name}" for name, key in keys.items())
        fresh = engine.stage(
            engine.view(
                f"SELECT s.* FROM {rows} s LEFT ANTI JOIN (SELECT * FROM {table.rows()} WHERE job = {job}"
                f" AND NOT ({void})) d ON {same_key} AND {is_older}"
            )
        )
    pending = f"SELECT 1 FROM {deletes} UNION ALL SELECT 1 FROM {table.rows()} WHERE {void} LIMIT 1"
    if not context.is_preview and fetch(engine, pending):
        commit_change(table, Write(engine.view(f"SELECT {aligned(table.schema, deletes.schema)} FROM {deletes}"), void))
        table.tidy()
    return fresh


def _last_load_in_effect(destination: Destination) -> int:
    last, target = destination.ledger.last_load(), destination.target
    if last is None or target.state is None:
        return 0
    is_changed_by_hand = target.state.version != last.version
    is_emptied = is_changed_by_hand and not has_rows(destination.context.engine, target.rows())
    return 0 if is_emptied else last.load_id


def _fields(alias: str, names: Iterable[str]) -> str:
    return ", ".join(f"{alias}.{name} AS o{number}" for number, name in enumerate(names))
