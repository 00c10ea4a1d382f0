"""A stand-in for a target that counts and samples what a load would write."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from guzzle_magic.display.results import Grid
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.plugins.targets import Change, Prepared, Target
from guzzle_magic.sql.merge import CLAUSE, Counts, Merge

SAMPLE_ROWS = 10


class PreviewTarget:
    def __init__(self, context: RunContext, target: Target) -> None:
        self._engine, self._exhibits, self._target = context.engine, context.report.artifacts, target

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
        self._exhibits.append(sample(self._engine, rows, f"Rows for {self._target.name}", total))


def sample(engine: Engine, rows: Relation, caption: str, total: int) -> Grid:
    return Grid(rows.names, fetch(engine, f"SELECT * FROM {rows} LIMIT {SAMPLE_ROWS}"), caption, total)
