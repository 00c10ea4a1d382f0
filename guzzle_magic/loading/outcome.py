"""The rows that a table would hold after a change, as a query. Nothing is written."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.merge import CLAUSE, Clause, Merge
from guzzle_magic.sql.quoting import all_of, quote, quote_all


def after_write(engine: Engine, stored: Relation, new: Relation, replacing: str | None) -> Relation:
    if replacing == "true":
        return new
    survivors = f"SELECT * FROM {stored} WHERE NOT coalesce({replacing or 'false'}, false)"
    return engine.view(f"{survivors} UNION ALL SELECT * FROM {new}")


def after_merge(engine: Engine, stored: Relation, merge: Merge) -> Relation:
    # Updates of no column carry over the rows that the merge leaves alone.
    total = replace(merge, clauses=[*merge.clauses, Clause("matched", "update"), Clause("target_only", "update")])
    survives = all_of(f"{CLAUSE} <> {n}" for n, clause in enumerate(merge.clauses) if clause.action == "delete")
    query = f"SELECT {quote_all(stored.names)} FROM ({total.changes(stored.name, stored.schema)}) WHERE {survives}"
    if merge.scope != "true":
        outside = f"{stored} AS {quote(merge.target_alias)} WHERE NOT coalesce({merge.scope}, false)"
        query += f" UNION ALL SELECT * FROM {outside}"
    return engine.view(query, merge.catalog)
