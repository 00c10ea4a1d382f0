"""Separates valid from invalid rows by staging them and querying twice. It works on any engine."""

from __future__ import annotations

from guzzle_magic.plugins.engines import (
    FILE,
    FINDING_COLUMNS,
    KEEP,
    PROBLEM,
    Engine,
    Findings,
    Relation,
    SplitRows,
    fetch,
)
from guzzle_magic.sql.quoting import quote_all


def split_staged(engine: Engine, checked: Relation) -> SplitRows:
    rows = engine.stage(checked)
    counts = fetch(engine, f"SELECT {FILE.name}, count(*), count({PROBLEM.name}) FROM {rows} GROUP BY 1")
    invalid = None
    if any(problems for _, _, problems in counts):
        columns = quote_all(column.name for column in FINDING_COLUMNS)
        invalid = engine.view(f"SELECT {columns} FROM {rows} WHERE {PROBLEM.name} IS NOT NULL")
    findings = Findings({file: total for file, total, _ in counts}, invalid)
    kept = engine.view(f"SELECT {quote_all(column.name for column in rows.data)} FROM {rows} WHERE {KEEP.name}")
    return SplitRows(kept, lambda: findings)
