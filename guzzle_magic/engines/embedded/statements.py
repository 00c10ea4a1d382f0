"""Spark's statements that change a Delta table, as pre and post SQL use them.

Each rule first prepares its statement, which raises for anything unsupported and changes
nothing, and returns the step that runs it.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.snapshot import no_rows
from guzzle_magic.errors import SqlError, UnsupportedSql, nearest
from guzzle_magic.plugins.engines import Catalog, Relation
from guzzle_magic.plugins.targets import Commit, missing_table
from guzzle_magic.sql.merge import Clause, Merge, Side
from guzzle_magic.sql.parsing import Node, TableName, parse, text_of, type_of
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.translation.coercion import can_store
from guzzle_magic.sql.translation.scopes import Query, allow_only
from guzzle_magic.sql.translation.translator import survey
from guzzle_magic.sql.types import Column, find

if TYPE_CHECKING:
    from guzzle_magic.engines.embedded.engine import EmbeddedEngine

Step = Callable[[], object]


def verify_statement(engine: EmbeddedEngine, statement: str, catalog: Catalog) -> None:
    _prepare(engine, statement, catalog)


def run_statement(engine: EmbeddedEngine, statement: str, catalog: Catalog) -> Relation | None:
    result = _prepare(engine, statement, catalog)()
    return result if isinstance(result, Relation) else None


def _prepare(engine: EmbeddedEngine, statement: str, catalog: Catalog) -> Step:
    survey(statement)
    tree = parse(statement)
    if type(tree) in _RULES:
        return _RULES[type(tree)](_Statement(engine, catalog), tree)
    rows = engine.view(statement, catalog)
    return lambda: rows


@dataclass(frozen=True)
class _Statement:
    engine: EmbeddedEngine
    catalog: Catalog

    def insert(self, node: exp.Insert) -> Step:
        allow_only(node, "this", "expression", "overwrite")
        listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
        target = self._existing(node.this.this if listed else node.this)
        columns = [_column(target, name.name) for name in listed] or target.schema
        source = self.engine.view(text_of(node.expression), self.catalog)
        if len(source.schema) != len(columns):
            raise SqlError(f"INSERT gives {len(source.schema)} values for the {len(columns)} columns of {target.name}.")
        for given, column in zip(source.schema, columns, strict=True):
            if not can_store(given.type, column.type):
                raise SqlError(
                    f"A {given.type} cannot be stored in the {column.type} column {column.name}.", cure="Add a CAST."
                )
        values = (
            f"CAST({quote(c.name) if c in columns else 'NULL'} AS {c.type}) AS {quote(c.name)}" for c in target.schema
        )
        aliases = ", ".join(quote(column.name) for column in columns)
        rows = self.engine.view(f"SELECT {', '.join(values)} FROM {source} AS given({aliases})")
        return lambda: target.write(rows, Commit(), "true" if node.args.get("overwrite") else None)

    def update_or_delete(self, node: exp.Update | exp.Delete) -> Step:
        allow_only(node, "this", "expressions", "where")
        target = self._existing(node.this)
        where = text_of(node.args["where"].this) if node.args.get("where") else "true"
        if isinstance(node, exp.Update):
            clause = Clause("target_only", "update", values=_assignments(target, node.expressions))
        else:
            clause = Clause("target_only", "delete")
        nothing = self.engine.view("SELECT 1 AS _guzzle_nothing WHERE false")
        alias = node.this.alias_or_name
        return self._merging(target, Merge(nothing.name, "false", [clause], where, nothing.name, alias, self.catalog))

    def merge(self, node: exp.Merge) -> Step:
        allow_only(node, "this", "using", "on", "whens")
        target, using = self._existing(node.this), node.args["using"]
        source = self.engine.view(f"SELECT * FROM {text_of(using)}", self.catalog)
        aliases = using.alias_or_name or source.name, node.this.alias_or_name
        clauses = [_clause(when, target, aliases[0]) for when in node.args["whens"].expressions]
        return self._merging(
            target, Merge(source.name, text_of(node.args["on"]), clauses, "true", *aliases, self.catalog)
        )

    def truncate(self, node: exp.TruncateTable) -> Step:
        allow_only(node, "expressions")
        target = self._existing(node.expressions[0])
        return lambda: target.write(self.engine.relation(no_rows(target.schema)), Commit(), "true")

    def create(self, node: exp.Create) -> Step:
        allow_only(node, "this", "kind", "replace", "exists", "expression", "properties")
        if node.kind in ("DATABASE", "SCHEMA"):
            return lambda: None  # A database is a folder, which its first table makes.
        if node.kind != "TABLE":
            raise UnsupportedSql(f"CREATE {node.kind}")
        definitions = node.this.expressions if isinstance(node.this, exp.Schema) else []
        target = self._target(node.this.this if definitions else node.this)
        if node.expression:
            rows = self.engine.view(text_of(node.expression), self.catalog)
        else:
            rows = self.engine.relation(no_rows(tuple(map(_defined_column, definitions))))
        partition_by = _partition_columns(node.args.get("properties"), self.engine.query_of(rows))

        def run() -> None:
            if target.state and not node.args.get("replace"):
                if node.args.get("exists"):
                    return
                raise SqlError(f"The table {target.name} already exists.", cure="Add IF NOT EXISTS.")
            target.define(rows.schema, partition_by)
            target.write(rows, Commit(), "true")

        return run

    def drop(self, node: exp.Drop) -> Step:
        allow_only(node, "tables", "kind", "exists", "purge")
        if node.kind != "TABLE":
            raise UnsupportedSql(f"DROP {node.kind}")
        table = node.args["tables"][0]
        target = self._target(table) if node.args.get("exists") else self._existing(table)
        return lambda: shutil.rmtree(target.path) if target.state else None

    def _merging(self, target: DeltaTarget, merge: Merge) -> Step:
        self.engine.view(merge.changes(self.engine.relation(no_rows(target.schema)).name, target.schema), self.catalog)
        return lambda: target.merge(merge, Commit())

    def _target(self, table: exp.Table) -> DeltaTarget:
        allow_only(table, "this", "db", "catalog", "alias")
        return self.engine.delta_table(self.catalog.locate(TableName.of(table).parts))

    def _existing(self, table: exp.Table) -> DeltaTarget:
        if (target := self._target(table)).state is None:
            raise missing_table(target.location)
        return target


def _column(target: DeltaTarget, name: str) -> Column:
    if (column := find(target.schema, name)) is None:
        raise SqlError(f"{target.name} has no column '{name}'.", cure=nearest(name, (c.name for c in target.schema)))
    return column


def _assignments(target: DeltaTarget, assignments: Sequence[Node]) -> dict[str, str]:
    return {_column(target, each.this.name).name: text_of(each.expression) for each in assignments}


def _clause(when: exp.When, target: DeltaTarget, source_alias: str) -> Clause:
    side: Side = "matched" if when.args["matched"] else "target_only" if when.args["source"] else "source_only"
    condition = text_of(when.args["condition"]) if when.args.get("condition") else "true"
    then = when.args["then"]
    values = {c.name: f"{quote(source_alias)}.{quote(c.name)}" for c in target.schema}
    if isinstance(then, exp.Update):
        is_star = isinstance(then.expressions[0], exp.Star)
        return Clause(side, "update", condition, values if is_star else _assignments(target, then.expressions))
    if isinstance(then, exp.Insert):
        if not isinstance(then.this, exp.Star):
            pairs = zip(then.this.expressions, then.expression.expressions, strict=True)
            values = {_column(target, name.name).name: text_of(value) for name, value in pairs}
        return Clause(side, "insert", condition, values)
    return Clause(side, "delete", condition)


def _defined_column(definition: exp.ColumnDef) -> Column:
    for constraint in definition.constraints:
        if not isinstance(constraint.kind, exp.NotNullColumnConstraint):
            raise UnsupportedSql(f"`{text_of(constraint)}` in CREATE TABLE")
    return Column(definition.name, type_of(definition.args["kind"]), nullable=not definition.constraints)


def _partition_columns(properties: exp.Properties | None, rows: Query) -> list[str]:
    names: list[str] = []
    for each in properties.expressions if properties else ():
        if isinstance(each, exp.PartitionedByProperty):
            names = [part.name for part in each.this.expressions]
        elif not (isinstance(each, exp.FileFormatProperty) and each.name.lower() == "delta"):
            raise UnsupportedSql(f"`{text_of(each)}` in CREATE TABLE")
    columns = [find(rows.schema, name) for name in names]
    if None in columns:
        raise UnsupportedSql("a partition column that is not in the column list")
    return [column.name for column in columns if column]


_RULES: dict[type[Node], Callable[[_Statement, Any], Step]] = {
    exp.Insert: _Statement.insert,
    exp.Update: _Statement.update_or_delete,
    exp.Delete: _Statement.update_or_delete,
    exp.Merge: _Statement.merge,
    exp.TruncateTable: _Statement.truncate,
    exp.Create: _Statement.create,
    exp.Drop: _Statement.drop,
}
