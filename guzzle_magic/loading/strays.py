"""The source's rows outside the partition that truncate_partition_columns names, which a rerun does not replace."""

from __future__ import annotations

from collections.abc import Collection

from guzzle_magic.errors import DataError, counted
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.copies import compared_values, without_copies
from guzzle_magic.loading.shaping import Shape
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, has_rows
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.plugins.targets import Target


def refuse_strays(engine: Engine, shape: Shape, rows: Relation) -> None:
    if strays := count_rows(engine, rows, f"NOT {shape.truncated()}"):
        raise DataError(
            f"{strays:,} of the source's rows lie outside the partition that truncate_partition_columns names.",
            cure="Filter the source to that partition, or leave the column out so that it gets the named value.",
        )


def without_stored_strays(
    context: RunContext, shape: Shape, rows: Relation, target: Target, compared: Collection[str]
) -> Relation:
    """`compared` are the columns, by `column_key`, that tell whether the table has a row."""
    engine, is_inside = context.engine, shape.truncated()
    strays, stored = (engine.view(f"SELECT * FROM {side} WHERE NOT ({is_inside})") for side in (rows, target.rows()))
    if not has_rows(engine, strays):
        return rows
    keys = {*compared, *(column_key(pair.name) for pair in shape.section.truncate_partition_columns)}
    columns = tuple(column for column in rows.data if column_key(column.name) in keys)
    unstored = without_copies(strays, columns, compared_values(columns, stored))
    new = engine.stage(engine.view(f"SELECT * FROM {rows} WHERE {is_inside} UNION ALL {unstored}"))
    if skipped := count_rows(engine, rows) - count_rows(engine, new):
        context.report.notes.append(f"Skipped {counted(skipped, 'row')} already loaded into other partitions.")
    return new
