"""Turns the several changes that a feed has for one key into that key's next versions."""

from __future__ import annotations

from collections.abc import Sequence

from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.duplicate_keys import CHANGE_COUNT, CHANGE_NUMBER
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.loading.schema_evolution import IS_DELETE
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.sql.quoting import quote, quote_all


def versions_of(
    values: RowValues, changes: Relation, table: Relation, tracked: Sequence[str], start: str, end_of_previous: str
) -> Relation:
    """One row for each version or delete that the table lacks. `start` and `end_of_previous` are SQL over a change.

    Consecutive changes that agree in the tracked columns are one version, as if each had come in a run of its own.
    """
    engine, shape = values.context.engine, values.shape
    in_order = f"PARTITION BY {quote_all(shape.keys)} ORDER BY {CHANGE_NUMBER}"
    is_closed = f"{values.stored(Framework.END)} IS NOT NULL"
    is_known = f"if({is_closed}, {values.is_stale(or_equal=bool(shape.section.delete_when))}, {values.is_stale()})"
    fresh = engine.stage(
        engine.view(
            f"""SELECT s.* FROM {changes} s LEFT ANTI JOIN (SELECT * FROM {table} t WHERE {shape.truncated("t.")}) t
                ON {values.same_key} AND {is_known}"""
        )
    )
    previous_is_delete = f"t.{IS_DELETE}" if shape.section.delete_when else "false"
    begins_version = (
        f"t.{CHANGE_NUMBER} IS NULL OR {values.is_delete} <> {previous_is_delete}"
        f" OR (NOT {values.is_delete} AND {values.differ(tracked)})"
    )
    beginnings = f"""
        SELECT s.*, {start} AS _guzzle_own_start, {end_of_previous} AS _guzzle_ends_previous,
               {values.is_delete} AS _guzzle_deletes
        FROM {fresh} s LEFT JOIN {fresh} t ON {values.same_key} AND t.{CHANGE_NUMBER} = s.{CHANGE_NUMBER} - 1
        WHERE {begins_version}"""
    versions = f"""
        SELECT *, row_number() OVER ({in_order}) = 1 AS _guzzle_is_first,
               lead(_guzzle_own_start) OVER ({in_order}) AS _guzzle_next_start,
               lead(_guzzle_ends_previous) OVER ({in_order}) AS _guzzle_end,
               coalesce(lead(_guzzle_deletes) OVER ({in_order}), false) AS _guzzle_is_then_deleted,
               count_if(_guzzle_deletes) OVER ({in_order}) > 0 AS _guzzle_follows_delete,
               coalesce(lead({CHANGE_NUMBER}) OVER ({in_order}) - 1, {CHANGE_COUNT}) AS _guzzle_last_change
        FROM ({beginnings})"""
    # The other columns are updated in place, so a version has those of its last change.
    latest = {*values.updated_columns, *values.order_columns} - set(tracked)
    items = (f"{'t' if name in latest else 's'}.{quote(name)}" for name in changes.names)
    return engine.view(
        f"""SELECT {", ".join(items)}, s._guzzle_is_first, s._guzzle_next_start, s._guzzle_end,
                   s._guzzle_is_then_deleted, s._guzzle_follows_delete
            FROM ({versions}) s JOIN {fresh} t ON {values.same_key} AND t.{CHANGE_NUMBER} = s._guzzle_last_change"""
    )
