"""The sections that recon and constraint-check jobs share: the rows to check, and where results are kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import EndpointName, Model, Names
from guzzle_magic.jobs.base import ColumnFlow, Dataset
from guzzle_magic.jobs.checks.findings import alias_of
from guzzle_magic.jobs.tabular import SqlRelationProperties
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.sql.quoting import quote


class CheckedRows(Model):
    endpoint: EndpointName = Field(description="Where the rows are.")
    properties: SqlRelationProperties = Field(description="The table or query.")
    primary_keys: Names = Field((), description="The columns that name a row in the detail.")

    asks: ClassVar = {
        "endpoint": Ask("Read from"),
        "properties": Ask(),
        "primary_keys": Ask("Key columns", picks="column"),
    }

    @property
    def alias(self) -> str:
        return alias_of(self.properties.table)

    def column_flow(self, expressions: Sequence[str], columns: Sequence[str]) -> ColumnFlow:
        used = [*expressions, *map(quote, columns)]
        return self.properties.column_flow(self.endpoint, expressions=used, alias=self.alias.strip("`"))

    def read(self, context: RunContext) -> Relation:
        context.run_script(self.endpoint, self.properties.pre_sql)
        return self.properties.read(context, self.endpoint)


class Results(Model):
    shorthand = "endpoint"

    endpoint: EndpointName = Field(description="Where the summary and detail tables are kept.")

    def tables(self, prefix: str) -> list[Dataset]:
        return [Dataset(self.endpoint, f"{prefix}_{part}") for part in ("summary", "detail")]
