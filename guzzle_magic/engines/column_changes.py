"""Drops, renames or retypes a Delta table's columns by rewriting it, so that it needs no further table feature."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.errors import SqlError, nearest
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.targets import Target, Write, commit_change
from guzzle_magic.sql.column_changes import ColumnChange
from guzzle_magic.sql.conversions import convert_or_fail
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import Column, find


def column_of(target: Target, name: str) -> Column:
    if (column := find(target.schema, name)) is None:
        raise SqlError(f"{target.name} has no column '{name}'.", cure=nearest(name, (c.name for c in target.schema)))
    return column


def rewrite_columns(engine: Engine, target: Target, change: ColumnChange) -> None:
    """One commit, which keeps the table's id. It fails if a value would not survive its new type."""
    named = {column_of(target, name).name for name in change.names if find(target.schema, name) or not change.if_exists}
    if not named:
        return
    outcome = {old: _changed(target, old, change) if old.name in named else old for old in target.schema}
    kept = {old: new for old, new in outcome.items() if new}
    if len(kept) == len(target.partition_by):
        raise SqlError("A table needs a column that it is not partitioned by.")
    cure = "Correct it with UPDATE first, or choose another type."
    values = (
        convert_or_fail(old.name, quote(old.name), old.type, new.type, cure, rounds=False, is_declared=True)
        if old.name in named
        else quote(old.name)
        for old, new in kept.items()
    )
    items = (
        f"CAST({value} AS {new.type}) AS {quote(new.name)}" for value, new in zip(values, kept.values(), strict=True)
    )
    rows = engine.view(f"SELECT {', '.join(items)} FROM {target.rows()}")
    new_names = {old.name: new.name for old, new in kept.items()}
    target.define(tuple(kept.values()), [new_names[name] for name in target.partition_by])
    commit_change(target, Write(rows, "true"))


def _changed(target: Target, column: Column, change: ColumnChange) -> Column | None:
    if change.new_type:
        return replace(column, type=change.new_type)
    if change.new_name:
        if find(target.schema, change.new_name) not in (None, column):
            raise SqlError(f"{target.name} already has a column '{change.new_name}'.")
        return replace(column, name=change.new_name)
    if column.name in target.partition_by:
        raise SqlError(f"{target.name} is partitioned by '{column.name}', which therefore cannot be dropped.")
    return None
