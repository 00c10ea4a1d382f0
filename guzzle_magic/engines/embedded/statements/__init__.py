"""Spark's statements on Delta tables, as pre and post SQL use them.

Each rule first prepares its statement, which raises for anything unsupported and changes
nothing, and returns the step that runs it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from guzzle_magic.engines.embedded.connection import DuckDbEngine
from guzzle_magic.engines.embedded.statements import ddl, dml, maintenance
from guzzle_magic.engines.embedded.statements.tables import Step, Tables
from guzzle_magic.engines.embedded.translator.statement_forms import parse_maintenance
from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported
from guzzle_magic.engines.inspection import inspect
from guzzle_magic.engines.views import TemporaryViews
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.plugins.engines import Catalog, Relation
from guzzle_magic.sql.inspection import parse_inspection
from guzzle_magic.sql.parsing import Node, parse
from guzzle_magic.sql.temporary_views import dropped_view

_RULES: dict[type[Node], Callable[[Tables, Any], Step]] = {
    exp.Insert: dml.insert,
    exp.Update: dml.update_or_delete,
    exp.Delete: dml.update_or_delete,
    exp.Merge: dml.merge,
    exp.TruncateTable: dml.truncate,
    exp.Create: ddl.create,
    exp.Drop: ddl.drop,
}


def verify_statement(engine: DuckDbEngine, statement: str, catalog: Catalog, views: TemporaryViews) -> None:
    if not views.run(statement, catalog):
        _prepare(Tables(engine, catalog), statement, views)


def run_statement(
    engine: DuckDbEngine, statement: str, catalog: Catalog, views: TemporaryViews
) -> Relation | int | None:
    if views.run(statement, catalog):
        return None
    result = _prepare(Tables(engine, catalog), statement, views)()
    return result if isinstance(result, Relation | int) else None


def _prepare(tables: Tables, statement: str, views: TemporaryViews) -> Step:
    refuse_unsupported(statement)
    if question := parse_inspection(statement):
        if (answer := inspect(tables.engine, question, tables.catalog, views)) is None:
            raise UnsupportedSql("SHOW and DESCRIBE at an endpoint that has no `path`")
        return lambda: answer
    if form := parse_maintenance(statement):
        return maintenance.prepare(tables, form)
    if dropped_view(statement):
        raise UnsupportedSql("DROP VIEW at an endpoint that has no `path`")
    tree = parse(statement)
    if type(tree) in _RULES:
        return _RULES[type(tree)](tables, tree)
    rows = tables.view(statement)
    return lambda: rows
