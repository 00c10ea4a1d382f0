"""The change sets of merge, update_only and delete."""

from __future__ import annotations

from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.row_values import SEQUENCE, RowValues
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.surrogate_keys import new_keys
from guzzle_magic.plugins.engines import Relation, count_rows
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.merge import Clause, Merge, Side
from guzzle_magic.sql.quoting import all_of, any_of, quote_all


def plan_merge(values: RowValues, source: Relation, target: Target, *, marks_absent: bool) -> Merge:
    section, shape = values.shape.section, values.shape
    scope = shape.truncated("t.")
    is_fresh = f"NOT {values.is_stale()}"
    if section.operation is Operation.DELETE:
        return Merge(source.name, values.same_key, _deletes(values, is_fresh), scope)

    clauses = _deletes(values, all_of([is_fresh, values.is_delete])) if section.delete_when else []
    changed = [values.differ(values.updated_columns)]
    if values.has(Framework.CURRENT):
        changed.append(f"NOT {values.flag_is('Y')}")
    is_news = "true" if values.has(Framework.REFRESHED) else any_of(changed)
    if update := values.copied(values.updated_columns) | values.refreshed(is_current=True):
        clauses.append(Clause("matched", "update", all_of([is_fresh, f"NOT {values.is_delete}", is_news]), update))
    if section.operation is Operation.MERGE:
        clauses.append(Clause("source_only", "insert", f"NOT {values.is_delete}", values.inserted()))
    if marks_absent and section.delete_absent:
        clauses.append(Clause("target_only", "delete"))
    elif marks_absent and values.has(Framework.CURRENT):
        clauses += _flag_deleted(values, "target_only", "true", {})
    if values.has(Framework.SEQUENCE):
        source = _with_sequence(values, source, target, scope)
    return Merge(source.name, values.same_key, clauses, scope)


def _deletes(values: RowValues, condition: str) -> list[Clause]:
    if not values.shape.section.soft_delete:
        return [Clause("matched", "delete", condition)]
    # The flagged row remembers when it was deleted, so that an older change cannot bring it back.
    return _flag_deleted(values, "matched", condition, values.copied(values.order_columns.values()))


def _flag_deleted(values: RowValues, side: Side, condition: str, also: dict[str, str]) -> list[Clause]:
    update = values.refreshed(is_current=False, has_source_row=side == "matched") | also
    clauses = [Clause(side, "update", all_of([condition, f"NOT {values.flag_is('N')}"]), update, marks_deleted=True)]
    if values.has(Framework.REFRESHED) or also:
        is_news = "true" if values.has(Framework.REFRESHED) else values.differ(also)
        clauses.append(Clause(side, "update", all_of([condition, is_news]), update))
    return clauses


def _with_sequence(values: RowValues, source: Relation, target: Target, scope: str) -> Relation:
    engine, keys = values.context.engine, quote_all(values.shape.keys)
    known = f"SELECT DISTINCT {keys}, true AS _guzzle_known FROM {target.rows()} t WHERE {scope}"
    is_new = f"t._guzzle_known IS NULL AND NOT {values.is_delete}"
    rows = engine.stage(
        engine.view(f"SELECT s.*, {is_new} AS _guzzle_new FROM {source} s LEFT JOIN ({known}) t ON {values.same_key}")
    )
    number = new_keys(values, target, "s._guzzle_new", count_rows(engine, rows, "_guzzle_new"))
    return engine.stage(engine.view(f"SELECT s.*, {number} AS {SEQUENCE} FROM {rows} s"))
