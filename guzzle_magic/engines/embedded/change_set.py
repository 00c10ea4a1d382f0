"""Works out what a merge changes, before anything is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from guzzle_magic.engines.embedded.connection import positional
from guzzle_magic.engines.embedded.open_table import OpenTable
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.errors import DataError
from guzzle_magic.sql.key_ranges import within
from guzzle_magic.sql.merge import Action, Counts, Merge
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import Column


@dataclass(frozen=True)
class ChangeSet:
    """The rows that a merge inserts, updates or deletes, staged in DuckDB."""

    merge: Merge
    sql: str
    """The new values as c0, c1..., then the old row's identity, then the clause's number."""
    values: list[str]
    identity: list[str]
    clause: str
    counts: Counts

    @classmethod
    def compute(cls, target: OpenTable, merge: Merge, rows: Query, identity: Sequence[Column]) -> ChangeSet:
        engine = target.engine
        carried = {f"_guzzle_old_{n}": f"{quote(merge.target_alias)}.{quote(c.name)}" for n, c in enumerate(identity)}
        # A view of its own, so that the long query's text, and with it its translation, is the same every day.
        near = engine.view(f"SELECT * FROM {engine.relation(rows)} t WHERE {within(merge.key_ranges, 't')}")
        changes = engine.view(merge.changes(near.name, target.schema, carried), merge.catalog)
        sql = positional(engine.connection.store(engine.query_of(changes)))
        *columns, clause = (f"c{n}" for n in range(len(changes.schema)))
        counts = merge.count(dict(engine.connection.rows(f"SELECT {clause}, count(*) FROM ({sql}) GROUP BY 1")))
        return cls(merge, sql, columns[: len(target.schema)], columns[len(target.schema) :], clause, counts)

    def does(self, *actions: Action) -> str:
        """The condition for the changes of these kinds."""
        numbers = [str(n) for n, clause in enumerate(self.merge.clauses) if clause.action in actions]
        return f"{self.clause} IN ({', '.join(numbers)})" if numbers else "false"


def ambiguous_match(table: str) -> DataError:
    return DataError("Several source rows match the same target row.", where=table, cure="Keep one source row per key.")
