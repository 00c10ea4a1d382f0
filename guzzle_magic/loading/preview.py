"""Shows what a load would do to a table, without writing."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from guzzle_magic.display.blocks import Grid
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import Change, Prepared, Target
from guzzle_magic.sql.merge import CLAUSE, Clause, Counts, Merge
from guzzle_magic.sql.quoting import all_of, quote, quote_all

SAMPLE_ROWS = 10


class PreviewTarget:
    """Stands in for a target, and counts and samples the rows instead of committing them."""

    def __init__(self, context: RunContext, target: Target) -> None:
        self._engine, self._artifacts, self._target = context.engine, context.report.artifacts, target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def prepare(self, change: Change) -> AbstractContextManager[Prepared]:
        if isinstance(change, Merge):
            return nullcontext(Prepared(lambda stamp: self._merge(change)))
        rows = self._engine.stage(change.rows)
        inserted = count_rows(self._engine, rows)
        return nullcontext(Prepared(lambda stamp: self._write(rows, inserted, change.replacing), lambda: not inserted))

    def _write(self, rows: Relation, inserted: int, replacing: str | None) -> Counts:
        self._show(rows, inserted)
        deleted = count_rows(self._engine, self._target.rows(), replacing) if replacing else 0
        return Counts(inserted=inserted, deleted=deleted)

    def _merge(self, merge: Merge) -> Counts:
        changes = self._engine.stage(self._engine.view(merge.changes(self._target.rows().name, self._target.schema)))
        by_clause = dict(fetch(self._engine, f"SELECT {CLAUSE}, count(*) FROM {changes} GROUP BY 1"))
        labels = ", ".join(f"'{clause.counts_as}'" for clause in merge.clauses)
        labelled = f"SELECT get(array({labels}), {CLAUSE}) AS `(change)`, * EXCEPT ({CLAUSE}) FROM {changes}"
        self._show(self._engine.view(labelled), sum(by_clause.values()))
        return merge.count(by_clause)

    def tidy(self) -> None:
        """A preview changes nothing."""

    def _show(self, rows: Relation, total: int) -> None:
        self._artifacts.append(sample(self._engine, rows, f"Rows for {self._target.name}", total))


def sample(engine: Engine, rows: Relation, caption: str, total: int) -> Grid:
    return Grid(rows.names, fetch(engine, f"SELECT * FROM {rows} LIMIT {SAMPLE_ROWS}"), caption, total)


def after_write(engine: Engine, stored: Relation, new: Relation, replacing: str | None) -> Relation:
    """The rows that the table would hold after the write."""
    if replacing == "true":
        return new
    survivors = f"SELECT * FROM {stored} WHERE NOT coalesce({replacing or 'false'}, false)"
    return engine.view(f"{survivors} UNION ALL SELECT * FROM {new}")


def after_merge(engine: Engine, stored: Relation, merge: Merge) -> Relation:
    """The rows that the table would hold after the merge."""
    # Updates of no column carry over the rows that the merge leaves alone.
    total = replace(merge, clauses=[*merge.clauses, Clause("matched", "update"), Clause("target_only", "update")])
    survives = all_of(f"{CLAUSE} <> {n}" for n, clause in enumerate(merge.clauses) if clause.action == "delete")
    query = f"SELECT {quote_all(stored.names)} FROM ({total.changes(stored.name, stored.schema)}) WHERE {survives}"
    if merge.scope != "true":
        outside = f"{stored} AS {quote(merge.target_alias)} WHERE NOT coalesce({merge.scope}, false)"
        query += f" UNION ALL SELECT * FROM {outside}"
    return engine.view(query, merge.catalog)
