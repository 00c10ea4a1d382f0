"""Issues the values of `w_sequence_key`, each only once.

A table's highest key falls when that row is deleted or the table is restored. So the highest key ever issued is kept
in a table of one row beside it, which no delete, restore or loss of the repository touches.
"""

from __future__ import annotations

from collections.abc import Sequence

from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.destination import open_table
from guzzle_magic.loading.row_values import RowValues
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.targets import Target, Write, commit_change
from guzzle_magic.sql.quoting import literal, quote, with_suffix

SUFFIX = "_issued_keys"


def new_keys(values: RowValues, target: Target, is_inserted: str, count: int, then_by: Sequence[str] = ()) -> str:
    """Reserves `count` keys. Gives the SQL that hands them to the inserted rows, in the order of their primary keys."""
    order = ", ".join(f"s.{quote(key)}" for key in (*values.shape.keys, *then_by))
    last = _reserve(values, target, count)
    return f"CAST({last} AS bigint) + row_number() OVER (PARTITION BY {is_inserted} ORDER BY {order})"


def _reserve(values: RowValues, target: Target, count: int) -> int:
    """Gives the last key that was issued before."""
    context, section, engine = values.context, values.shape.section, values.context.engine
    record = open_table(context, section.endpoint, with_suffix(section.properties.table, SUFFIX))
    version = literal(f"{target.state.version} of {target.state.id}" if target.state else "none")
    # If the table is still at the version that a reservation was made for, that load never committed.
    in_effect = f"if(table_version = {version}, previous_highest_key, highest_key)"
    recorded = f"(SELECT max({in_effect}) FROM {record.rows()})" if record.state else "0"
    stored = f"(SELECT max({values.stored(Framework.SEQUENCE)}) FROM {target.rows()} t)"
    issued, highest = (int(key or 0) for key in fetch(engine, f"SELECT {recorded}, {stored}")[0])
    last = max(issued, highest) if target.state else 0
    if (count or last != issued) and not context.is_preview:
        row = engine.view(
            f"SELECT CAST({last + count} AS bigint) AS highest_key, CAST({last} AS bigint) AS previous_highest_key,"
            f" {version} AS table_version"
        )
        record.define(record.schema or row.schema, ())
        commit_change(record, Write(row, "true"))
        record.tidy()
    return last
