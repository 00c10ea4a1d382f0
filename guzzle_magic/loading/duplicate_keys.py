"""Makes sure that the source has one row per key, or for a history one row per change."""

from __future__ import annotations

from collections.abc import Sequence

from guzzle_magic.errors import DataError, counted
from guzzle_magic.loading.schema_evolution import TableShape, order_column
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.quoting import quote_all
from guzzle_magic.sql.types import STRING, Column

EXAMPLES = 3
CHANGE_NUMBER, CHANGE_COUNT = "_guzzle_change_number", "_guzzle_change_count"
"""Where a history's feed has several changes for a key: each one's place in their order, and how many they are."""


class DuplicateKeys(DataError):
    """The source has several rows for a primary key, and no setting says which one wins."""


def one_row_per_key(engine: Engine, shape: TableShape, rows: Relation) -> Relation:
    """Keeps each key's latest row by `keep_latest_by`, or raises. `rows` must be staged. NULL keys are equal.

    A feed into a history keeps all of a key's changes, and numbers them.
    """
    keys, order = quote_all(shape.keys), shape.section.keep_latest_by
    _refuse_misleading_order(engine, order, rows)
    duplicates = _duplicates(engine, keys, rows)
    cure = "Remove the duplicates, or set target.keep_latest_by to the column that tells which is newest."
    sequence = [order_column(number) for number in range(len(order))]
    if duplicates and shape.keeps_every_change:
        rows = engine.stage(engine.view(_numbered(rows, keys, sequence)))
        ties = _duplicates(engine, f"{keys}, {CHANGE_NUMBER}", rows)
        duplicates = [(*key, copies, total) for *key, _, copies, total in ties]
    elif duplicates and order:
        newest_first = ", ".join(f"{name} DESC NULLS LAST" for name in sequence)
        latest = engine.view(
            f"SELECT DISTINCT {quote_all(rows.names)}"
            f" FROM (SELECT *, rank() OVER (PARTITION BY {keys} ORDER BY {newest_first}) AS _guzzle_rank FROM {rows})"
            " WHERE _guzzle_rank = 1"
        )
        rows = engine.stage(latest)
        duplicates = _duplicates(engine, keys, rows)
    if order:
        cure = f"They differ but tie on {', '.join(order)}. Add a column to target.keep_latest_by that breaks the tie."
    if duplicates:
        examples = (f"{describe_key(shape, key)} ({copies} rows)" for *key, copies, _ in duplicates)
        total = counted(duplicates[0][-1], "duplicate key")
        raise DuplicateKeys(f"The source has {total}, such as {'; '.join(examples)}. Nothing was written.", cure=cure)
    return rows


def _numbered(rows: Relation, keys: str, sequence: Sequence[str]) -> str:
    """Without repeated deliveries of a change. Changes that tie share a number."""
    return (
        f"SELECT *, rank() OVER (PARTITION BY {keys} ORDER BY {', '.join(sequence)}) AS {CHANGE_NUMBER},"
        f" count(*) OVER (PARTITION BY {keys}) AS {CHANGE_COUNT} FROM (SELECT DISTINCT * FROM {rows})"
    )


def _refuse_misleading_order(engine: Engine, order: Sequence[str], rows: Relation) -> None:
    """Refuses text that would sort wrongly. ISO times, padded numbers and long numbers of one length sort well."""
    for number, name in enumerate(order):
        x = order_column(number)
        if Column(x, STRING) not in rows.schema:
            continue
        are_numbers = f"bool_and({x} RLIKE '^ *-?(0|[1-9][0-9]*)([.,][0-9]+)? *$')"
        # From a leading 9, the next run's numbers may be longer.
        are_even = f"bool_and({x} RLIKE '^[1-8][0-9]{{7,}}$') AND min(length({x})) = max(length({x}))"
        has_dates = f"bool_or({x} RLIKE '^ *([0-9][0-9]?[-/. ][0-9A-Za-z]+|[A-Za-z]+ [0-9][0-9]?,?)[-/. ][0-9]{{2,4}}')"
        is_misleading = f"({are_numbers} AND NOT ({are_even})) OR {has_dates}"
        [(example,)] = fetch(engine, f"SELECT if({is_misleading}, max({x}), NULL) FROM {rows}")
        if example is not None:
            raise DataError(
                f"keep_latest_by would compare '{name}' as text, though it holds values such as '{example}'."
                " As text, 9 comes after 10. Nothing was written.",
                cure="Give the column a number or time type, with data_type or CAST.",
            )


def describe_key(shape: TableShape, values: list[object]) -> str:
    return ", ".join(f"{name}={'NULL' if v is None else v}" for name, v in zip(shape.keys, values, strict=True))


def _duplicates(engine: Engine, keys: str, rows: Relation) -> list[tuple]:  # type: ignore[type-arg]
    repeated = f"FROM {rows} GROUP BY {keys} HAVING count(*) > 1"
    # There are seldom any, and on Spark their count and order take two more stages.
    if not fetch(engine, f"SELECT 1 {repeated} LIMIT 1"):
        return []
    return fetch(engine, f"SELECT {keys}, count(*), count(*) OVER () {repeated} ORDER BY {keys} LIMIT {EXAMPLES}")
