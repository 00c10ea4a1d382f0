"""SHOW and DESCRIBE for both engines, with Spark's columns. Spark's own catalog knows no endpoint's folders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from guzzle_magic.engines.views import TemporaryViews
from guzzle_magic.errors import SqlError, nearest
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.plugins.targets import is_view
from guzzle_magic.sql import types
from guzzle_magic.sql.inspection import Inspection
from guzzle_magic.sql.quoting import name_parts
from guzzle_magic.sql.types import Column, Schema, Type

_DESCRIPTION = ("col_name", "data_type", "comment")


@runtime_checkable
class FolderCatalog(Catalog, Protocol):
    def database_folders(self) -> list[str]: ...

    def table_folders(self, database: Sequence[str]) -> list[str]: ...

    def in_folders(self) -> Iterable[tuple[str, ...]]:
        """The tables of every database, as a job would name them."""


def inspect(engine: Engine, statement: Inspection, catalog: Catalog, views: TemporaryViews) -> Relation | None:
    """None where the question is for Spark's catalog."""
    has_folders = isinstance(catalog, FolderCatalog) and catalog.locate(["_"]).path
    if has_folders or statement.subject == "query" or views.has(name_parts(statement.options.get("table", "_"))):
        return getattr(_Inspector(engine, catalog, views), statement.subject)(**statement.options)
    return None


@dataclass(frozen=True)
class _Inspector:
    """A method for each subject of a statement."""

    engine: Engine
    catalog: Any
    temporary: TemporaryViews

    def databases(self, pattern: str = "*") -> Relation:
        return self._rows(["namespace"], [(name,) for name in _matching(self.catalog.database_folders(), pattern)])

    def database(self, database: str) -> Relation:
        known, name = self.catalog.database_folders(), database.strip("`")
        if name.lower() not in map(str.lower, known):
            raise SqlError(f"There is no database {name}.", cure=nearest(name, known))
        folder = self.catalog.locate([name, "_"]).path.removesuffix("/_")
        facts = {"Catalog Name": "spark_catalog", "Namespace Name": name, "Comment": "", "Location": folder}
        return self._rows(["info_name", "info_value"], list(facts.items()))

    def tables(self, database: str = "", pattern: str = "*") -> Relation:
        return self._listing("tableName", database, pattern)

    def views(self, database: str = "", pattern: str = "*") -> Relation:
        return self._listing("viewName", database, pattern)

    def columns(self, table: str, database: str = "") -> Relation:
        schema, _ = self._definition(f"{database}.{table}" if database and len(name_parts(table)) == 1 else table)
        return self._rows(["col_name"], [(column.name,) for column in schema])

    def query(self, query: str) -> Relation:
        return self._rows(_DESCRIPTION, list(map(_described, self.engine.view(query, self.catalog).schema)))

    def table(self, table: str, column: str = "") -> Relation:
        schema, partition_by = self._definition(table)
        if column := column.strip("`"):
            if (found := types.find(schema, column)) is None:
                raise SqlError(f"{table} has no column '{column}'.", cure=nearest(column, (c.name for c in schema)))
            facts = [text or "NULL" for text in _described(found)]
            return self._rows(["info_name", "info_value"], list(zip(_DESCRIPTION, facts, strict=True)))
        rows = {one.name: _described(one) for one in schema}
        heading = [("# Partition Information", "", ""), ("# col_name", "data_type", "comment")] if partition_by else []
        return self._rows(_DESCRIPTION, [*rows.values(), *heading, *(rows[name] for name in partition_by)])

    def _definition(self, table: str) -> tuple[Schema, Sequence[str]]:
        """Its columns, and the names of those that it is partitioned by."""
        if not self.temporary.has(parts := name_parts(table)):
            stored = self.engine.delta_table(self.catalog.locate(parts))
            if stored.state and not is_view(column.name for column in stored.schema):
                return stored.schema, stored.partition_by
        return self.engine.view(f"SELECT * FROM {table}", self.catalog).schema, ()

    def _listing(self, heading: str, database: str, pattern: str) -> Relation:
        parts = self.catalog.locate([*(name_parts(database) if database else ()), "_"]).parts[:-1]
        names = _matching(self.catalog.table_folders(parts), pattern)
        if heading == "viewName":
            stored = {name: self.engine.delta_table(self.catalog.locate([*parts, name])) for name in names}
            names = [name for name in names if is_view(column.name for column in stored[name].schema)]
        rows = [(".".join(parts), name, False) for name in names]
        rows += (("", name, True) for name in _matching(self.temporary.names, pattern))
        return self._rows(["namespace", heading, "isTemporary"], rows)

    def _rows(self, names: Sequence[str], rows: Sequence[Sequence[object]]) -> Relation:
        schema = pa.schema((name, pa.bool_() if name == "isTemporary" else pa.string()) for name in names)
        return self.engine.from_arrow(
            pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows], schema)
        )


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    """In Spark's patterns, `*` is any text and `|` separates choices."""
    try:
        wanted = re.compile(pattern.strip().replace("*", ".*"), re.IGNORECASE)
    except re.error:
        return []
    return sorted(filter(wanted.fullmatch, names))


def _described(column: Column) -> tuple[str, str, str | None]:
    return column.name, _type_text(column.type), column.comment


def _type_text(type_: Type) -> str:
    parts = (f"{c.name}:" * (type_.kind == "struct") + _type_text(c.type) for c in type_.children)
    return f"{type_.kind}<{','.join(parts)}>" if type_.is_nested else str(type_)
