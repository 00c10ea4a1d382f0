"""Measures the source's keys before a merge."""

from __future__ import annotations

from guzzle_magic.loading.schema_evolution import Shape
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.key_ranges import KeyRange, KeyRanges
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import DATE, STRING, Column

MOST_LISTED_PARTITIONS = 200


def reach_of(engine: Engine, shape: Shape, source: Relation) -> KeyRanges:
    columns = (Column(name, shape.type_of(name)) for name in shape.keys)
    # These have one spelling for each value, in every engine and time zone.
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
