"""Plans the merge for any operation that matches rows by primary key."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.merges import plan_merge
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.loading.scd2 import end_dates_needed, plan_scd2
from guzzle_magic.loading.schema_evolution import TableShape
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.plugins.targets import Target
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges, within
from guzzle_magic.sql.merge import Merge
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import DATE, STRING, Column

MOST_LISTED_PARTITIONS = 200


def plan_changes(values: RowValues, source: Relation, target: Target, *, marks_absent: bool) -> Merge:
    engine, shape = values.context.engine, values.shape
    marks_absent &= values.can_mark_deleted
    # Absent keys, and the highest sequence number, may be anywhere.
    needs_all = marks_absent or values.has(Framework.SEQUENCE) or target.state is None
    key_ranges = () if needs_all else _key_ranges(engine, shape, source)
    if shape.section.operation is not Operation.SCD2:
        return replace(
            plan_merge(values, source, target, marks_absent=marks_absent), key_ranges=key_ranges, keys=shape.keys
        )
    rows = target.rows([*key_ranges, *end_dates_needed(values, source)])
    table = engine.view(f"SELECT * FROM {rows} t WHERE {within(key_ranges, 't')}")
    merge = plan_scd2(values, source, target, table, marks_absent=marks_absent)
    return replace(merge, key_ranges=key_ranges, keys=shape.keys, closed_by=shape.framework[Framework.END].name)


def _key_ranges(engine: Engine, shape: TableShape, source: Relation) -> KeyRanges:
    """The bounds of the source's keys, which let the merge skip the table's other files."""
    columns = (Column(name, shape.type_of(name)) for name in shape.keys)
    # Only these types have the same text in every engine and time zone.
    keys = [key for key in columns if key.type.is_integer or key.type in (STRING, DATE)]
    if not keys:
        return ()
    summaries = (_summary(quote(key.name), is_listed=key.name in shape.partition_by) for key in keys)
    (found,) = fetch(engine, f"SELECT {', '.join(summaries)} FROM {source}")
    return [KeyRange(key, **summary) for key, summary in zip(keys, found, strict=True)]


def _summary(key: str, *, is_listed: bool) -> str:
    fields = [f"CAST({bound}({key}) AS string) AS {name}" for bound, name in (("min", "low"), ("max", "high"))]
    fields.append(f"count({key}) < count(*) AS has_null")
    if is_listed:
        values = f"collect_set(CAST({key} AS string))"
        fields.append(f"if(size({values}) <= {MOST_LISTED_PARTITIONS}, sort_array({values}), NULL) AS listed")
    return f"struct({', '.join(fields)})"
