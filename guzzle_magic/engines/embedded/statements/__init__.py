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
from guzzle_magic.plugins.engines import Catalog, Relation
from guzzle_magic.sql.parsing import Node, parse

_RULES: dict[type[Node], Callable[[Tables, Any], Step]] = {
    exp.Insert: dml.insert,
    exp.Update: dml.update_or_delete,
    exp.Delete: dml.update_or_delete,
    exp.Merge: dml.merge,
    exp.TruncateTable: dml.truncate,
    exp.Create: ddl.create,
    exp.Drop: ddl.drop,
}


def verify_statement(engine: DuckDbEngine, statement: str, catalog: Catalog) -> None:
    _prepare(Tables(engine, catalog), statement)


def run_statement(engine: DuckDbEngine, statement: str, catalog: Catalog) -> Relation | None:
    result = _prepare(Tables(engine, catalog), statement)()
    return result if isinstance(result, Relation) else None


def _prepare(tables: Tables, statement: str) -> Step:
    refuse_unsupported(statement)
    if form := parse_maintenance(statement):
        return maintenance.prepare(tables, form)
    tree = parse(statement)
    if type(tree) in _RULES:
        return _RULES[type(tree)](tables, tree)
    rows = tables.view(statement)
    return lambda: rows
