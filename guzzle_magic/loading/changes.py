"""Plans the change set of any operation that goes by keys."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.loading.key_ranges import reach_of
from guzzle_magic.loading.merges import plan_merge
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.loading.scd2 import plan_scd2
from guzzle_magic.loading.sections import Framework, Operation
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.key_ranges import within
from guzzle_magic.sql.merge import Merge


def plan_changes(values: RowValues, source: Relation, target: Target, *, marks_absent: bool) -> Merge:
    engine, shape = values.context.engine, values.shape
    marks_absent &= values.can_mark_deleted
    # Absent keys, and the highest sequence number, may be anywhere.
    needs_all = marks_absent or values.has(Framework.SEQUENCE) or target.state is None
    reach = () if needs_all else reach_of(engine, shape, source)
    if shape.section.operation is not Operation.SCD2:
        return replace(plan_merge(values, source, target, marks_absent=marks_absent), reach=reach, keys=shape.keys)
    table = engine.view(f"SELECT * FROM {target.rows(reach)} t WHERE {within(reach, 't')}")
    return replace(plan_scd2(values, source, target, table, marks_absent=marks_absent), reach=reach, keys=shape.keys)
