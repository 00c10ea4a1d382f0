"""The ingestion job's file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from pydantic import Field

from guzzle_magic.config.model import KeyPath
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.ingestion.sections import IngestionSource, SchemaSection
from guzzle_magic.jobs.tabular import scripts, target_sql, target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.rejects import reject_table
from guzzle_magic.loading.sections import RejectSection, TargetSection
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import quote


class IngestionJob(Job):
    """Loads files or a table into a table, checking every row and keeping the invalid ones."""

    source: IngestionSource
    schema_: SchemaSection = Field(SchemaSection.model_construct(), alias="schema")
    target: TargetSection
    reject: RejectSection | None = Field(None, description="Without it, one invalid row fails the job.")

    @cached_property
    def full_target(self) -> TargetSection:
        """The target, with what the schema section says about it."""
        target, columns = self.target, self.schema_.columns
        partitions = tuple(column.name for column in columns if column.partition_column)
        keys = tuple(column.name for column in columns if column.primary_key and column.primary_key.value)
        return target.model_copy(
            update={
                "partition_columns": target.partition_columns or partitions,
                "primary_key_columns": target.primary_key_columns or keys,
            }
        )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        return ((("target", *key), message) for key, message in self.full_target.operation_mistakes())

    def reads(self) -> Iterator[Dataset]:
        if pattern := self.source.properties.source_file_pattern:
            yield Dataset(self.source.endpoint, pattern, "files")
        yield from self.source.properties.tables(self.source.endpoint)

    def writes(self) -> Iterator[Dataset]:
        yield from target_tables(self.target)
        if self.reject:
            yield Dataset(*reject_table(self.reject, self.target))

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        for number, column in enumerate(self.schema_.columns):
            for key, rule in (("transform_sql", column.transform_sql), ("validate_sql", column.validate_sql)):
                if rule and rule.value:
                    yield SqlText(("schema", "columns", number, key), about_column(rule.value, quote(column.name)))
        if self.schema_.filter_sql:
            yield SqlText(("schema", "filter_sql"), self.schema_.filter_sql)
        yield from target_sql(self.target)
        if self.reject:
            yield from scripts("reject", reject_table(self.reject, self.target)[0], self.reject.properties)

    def run(self, context: RunContext) -> None:
        from guzzle_magic.jobs.ingestion.run import ingest

        ingest(self, context)
