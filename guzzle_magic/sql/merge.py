"""A merge, described as Spark's MERGE would: which rows match, and what is done with each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.quoting import all_of, quote
from guzzle_magic.sql.types import Column, Schema

CLAUSE = "_guzzle_clause"
_CHOSEN = "_guzzle_chosen"
_IN_SOURCE = "_guzzle_in_source"
_IN_TARGET = "_guzzle_in_target"

Side = Literal["matched", "source_only", "target_only"]
Action = Literal["insert", "update", "delete"]


@dataclass(frozen=True)
class Counts:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0


@dataclass(frozen=True)
class Clause:
    side: Side
    action: Action
    condition: str = "true"
    values: Mapping[str, str] = field(default_factory=dict)
    """Target column to expression. Other columns are kept by an update and NULL in an insert."""
    marks_deleted: bool = False
    """An update that users count as a delete."""

    @property
    def counts_as(self) -> Action:
        return "delete" if self.marks_deleted else self.action


@dataclass(frozen=True)
class Merge:
    """Each row takes the first clause of its side whose condition holds."""

    source: str
    """The name of a relation, or a query in brackets."""
    on: str
    clauses: Sequence[Clause]
    scope: str = "true"
    """The target rows that take part. The others stay as they are and match nothing."""
    source_alias: str = "s"
    target_alias: str = "t"
    catalog: Any = None
    """Where the tables that the conditions' subqueries name are found."""
    key_ranges: KeyRanges = ()
    """Covers every target row that can match or change. A target may skip the others."""
    keys: Sequence[str] = ()
    """The columns that `on` compares, for a target that would index them."""
    unfilled: Collection[str] = ()
    """The columns for which new rows bring no value. They get NULL, or the target's default."""
    avoids_empty_commit: bool = False
    """Make no commit if no row changes, even where finding that out takes a pass of its own."""
    closed_by: str | None = None
    """A history's end date. Rows that have one lie outside `scope` for good, so a target may store them apart."""

    @classmethod
    def replacing(cls, where: str, rows: str, schema: Schema) -> Merge:
        """Deletes the target rows that meet a condition, and inserts all the given rows."""
        # The source's columns are renamed, so that the condition's bare names mean the target's.
        values = {column.name: f"_guzzle_new_{number}" for number, column in enumerate(schema)}
        clauses = [Clause("target_only", "delete"), Clause("source_only", "insert", values=values)]
        return cls(f"(SELECT * FROM {rows} AS new({', '.join(values.values())}))", "false", clauses, scope=where)

    def changes(self, target: str, schema: Schema, carried: Mapping[str, str] | None = None) -> str:
        """A query with one row per change: the new values, any carried ones, and the clause's number."""
        s, t = quote(self.source_alias), quote(self.target_alias)
        sides = {clause.side for clause in self.clauses}
        join = {
            (True, True): "FULL",
            (True, False): "LEFT",
            (False, True): "RIGHT",
            (False, False): "INNER",
        }["source_only" in sides, "target_only" in sides]
        is_on_side = {
            "matched": f"{s}.{_IN_SOURCE} IS NOT NULL AND {t}.{_IN_TARGET} IS NOT NULL",
            "source_only": f"{t}.{_IN_TARGET} IS NULL",
            "target_only": f"{s}.{_IN_SOURCE} IS NULL",
        }
        choices = " ".join(
            f"WHEN {all_of([is_on_side[clause.side], clause.condition])} THEN {number}"
            for number, clause in enumerate(self.clauses)
        )
        # An equality that never holds gets a hash join, where `false` would compare every pair.
        on = f"{s}.{_IN_SOURCE} = (NOT {t}.{_IN_TARGET})" if self.on == "false" else self.on
        outputs = [f"{self._new_value(column)} AS {quote(column.name)}" for column in schema]
        outputs += [f"{value} AS {quote(name)}" for name, value in (carried or {}).items()]
        return f"""
            SELECT {", ".join([*outputs, CLAUSE])}
            FROM (SELECT *, true AS {_IN_SOURCE} FROM {self.source}) AS {s}
            {join} JOIN (SELECT *, true AS {_IN_TARGET} FROM {target} AS {t} WHERE {self.scope}) AS {t}
            ON {on}
            LATERAL VIEW explode(array(CASE {choices} END)) {_CHOSEN} AS {CLAUSE}
            WHERE {CLAUSE} IS NOT NULL"""

    def count(self, rows_by_clause: Mapping[int, int]) -> Counts:
        totals = {"insert": 0, "update": 0, "delete": 0}
        for number, rows in rows_by_clause.items():
            totals[self.clauses[number].counts_as] += rows
        return Counts(*totals.values())

    def _new_value(self, column: Column) -> str:
        numbers_by_value: dict[str, list[str]] = {}
        for number, clause in enumerate(self.clauses):
            if column.name in clause.values:
                numbers_by_value.setdefault(clause.values[column.name], []).append(str(number))
        choices = " ".join(
            f"WHEN {CLAUSE} IN ({', '.join(numbers)}) THEN CAST({value} AS {column.type})"
            for value, numbers in numbers_by_value.items()
        )
        kept = f"{quote(self.target_alias)}.{quote(column.name)}"
        return f"CASE {choices} ELSE {kept} END" if choices else kept
