"""A change set as Spark's own MERGE statement."""

from __future__ import annotations

from collections.abc import Mapping

from guzzle_magic.sql.key_ranges import within
from guzzle_magic.sql.merge import Clause, Counts, Merge
from guzzle_magic.sql.quoting import all_of, quote
from guzzle_magic.sql.types import Schema

_SIDES = {"matched": "MATCHED", "source_only": "NOT MATCHED", "target_only": "NOT MATCHED BY SOURCE"}
_METRICS = {
    ("source_only", "insert"): "numTargetRowsInserted",
    ("matched", "update"): "numTargetRowsMatchedUpdated",
    ("matched", "delete"): "numTargetRowsMatchedDeleted",
    ("target_only", "update"): "numTargetRowsNotMatchedBySourceUpdated",
    ("target_only", "delete"): "numTargetRowsNotMatchedBySourceDeleted",
}


def merge_statement(merge: Merge, table: str, schema: Schema) -> str:
    clauses = sorted(merge.clauses, key=lambda clause: list(_SIDES).index(clause.side))
    on = all_of([merge.on, merge.scope, within(merge.key_ranges, quote(merge.target_alias))])
    return (
        f"MERGE INTO {table} AS {quote(merge.target_alias)} USING {merge.source} AS {quote(merge.source_alias)}"
        f" ON {on} {' '.join(_when(merge, clause, schema) for clause in clauses)}"
    )


def _when(merge: Merge, clause: Clause, schema: Schema) -> str:
    values = {quote(c.name): f"CAST({clause.values[c.name]} AS {c.type})" for c in schema if c.name in clause.values}
    action = {
        "insert": f"INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})",
        "update": f"UPDATE SET {', '.join(f'{name} = {value}' for name, value in values.items())}",
        "delete": "DELETE",
    }[clause.action]
    condition = all_of([clause.condition, merge.scope if clause.side == "target_only" else "true"])
    return f"WHEN {_SIDES[clause.side]} AND {condition} THEN {action}"


def needs_own_count(merge: Merge) -> bool:
    """Whether one of Delta's metrics would mix rows that users count apart."""
    kinds = {(clause.side, clause.action) for clause in merge.clauses}
    return len({(clause.side, clause.action, clause.counts_as) for clause in merge.clauses}) > len(kinds)


def counts_from_metrics(merge: Merge, metrics: Mapping[str, str]) -> Counts:
    clause_of = {_METRICS[clause.side, clause.action]: number for number, clause in enumerate(merge.clauses)}
    return merge.count({number: int(metrics.get(metric, 0)) for metric, number in clause_of.items()})
