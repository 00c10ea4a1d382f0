"""The tables that a statement names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.engines.column_changes import column_of
from guzzle_magic.engines.embedded.connection import DuckDbEngine
from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.translator.scopes import allow_only
from guzzle_magic.errors import SqlError
from guzzle_magic.plugins.engines import Catalog, Relation
from guzzle_magic.plugins.targets import missing_table
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.types import Column

Step = Callable[[], object]


@dataclass(frozen=True)
class Tables:
    engine: DuckDbEngine
    catalog: Catalog

    def view(self, query: str) -> Relation:
        return self.engine.view(query, self.catalog)

    def named(self, table: exp.Table | TableName, *also_understood: str) -> DeltaTarget:
        if isinstance(table, exp.Table):
            allow_only(table, "this", "db", "catalog", "alias", *also_understood)
            table = TableName.of(table)
        return DeltaTarget(self.engine, self.catalog.locate(table.parts))

    def existing(self, table: exp.Table | TableName, *also_understood: str) -> DeltaTarget:
        if (target := self.named(table, *also_understood)).state is None:
            raise missing_table(target.location)
        return target


def partition_column_of(target: DeltaTarget, name: str) -> Column:
    if (column := column_of(target, name)).name not in target.partition_by:
        raise SqlError(f"{target.name} is not partitioned by '{name}'.")
    return column
