"""The ingestion job's file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from guzzle_magic.config.model import KeyPath
from guzzle_magic.ingest.schema_section import RowSettings, SchemaSection
from guzzle_magic.jobs.base import ColumnFlow, Dataset, Job, SqlText
from guzzle_magic.jobs.ingestion.source_section import CHOICES, IngestionSource
from guzzle_magic.jobs.tabular import scripts, tables_named, target_sql, target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.rejects import reject_table
from guzzle_magic.loading.sections import RejectSection, TargetSection
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import quote


class IngestionJob(Job):
    """Loads files or a table into a table, checking every row and keeping the invalid ones."""

    source: IngestionSource = Field(description="What to read.")
    schema_: SchemaSection = Field(SchemaSection.model_construct(), alias="schema", description="The rows' rules.")
    target: TargetSection = Field(description="What to write.")
    reject: RejectSection | None = Field(None, description="Without it, one invalid row fails the job.")

    @field_validator("reject", mode="before")
    @classmethod
    def _at_the_target(cls, reject: Any, info: ValidationInfo) -> Any:
        """Its SQL is in the dialect of its endpoint, which must therefore be known."""
        has_target = isinstance(reject, dict) and "target" in info.data
        return {"endpoint": info.data["target"].endpoint, **reject} if has_target else reject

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
                "incremental": True if self.source.incremental_load else target.incremental,
            }
        )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        target, increments = self.full_target, self.source.incremental_load
        yield from ((("target", *key), message) for key, message in target.operation_mistakes())
        if increments and self.target.incremental is False and target.operation.is_merge:
            yield ("target", "incremental"), "The source holds only new rows, so the others would count as deleted."
        if increments and increments.lookback and not target.operation.needs_keys:
            yield ("source", "incremental_load", "lookback"), "Rows are read again, so this needs a merge by key."
        if target.properties.path is not None:
            if increments:
                yield ("source", "incremental_load"), "A watermark belongs to a table, and the target is a file."
            if self.reject and not self.reject.properties.table and self.reject.properties.path is None:
                yield (
                    ("reject",),
                    "The target is a file, so give the rejects a `properties.path`, or a `properties.table`.",
                )
        if self.reject and (kept := self.reject.properties).path is not None:
            if kept.table:
                yield ("reject", "properties", "path"), "Give either a `table`, or a `path` for files."
            if not kept.format_properties.file_ending:
                yield ("reject", "properties", "format"), f"Files of the format {kept.format} cannot be written."
        if increments and self.source.properties.uri is not None and not target.primary_key_columns:
            yield ("source", "incremental_load"), "To know a service's records again, this needs primary_key_columns."
        if target.properties.preserve_hierarchy and not self.source.properties.source_file_pattern:
            yield ("target", "properties", "preserve_hierarchy"), "This needs a source_file_pattern."

    def questions(self) -> Iterator[tuple[KeyPath, str]]:
        source = self.source
        is_overwritten = source.properties.has_fixed_name and source.properties.processed_file_path is None
        if is_overwritten and self.target.only_adds and source.on_changed_file is None:
            yield ("source", "on_changed_file"), f"The pattern is one file. What if it changes? Set this to {CHOICES}."

    @property
    def row_settings(self) -> RowSettings:
        return RowSettings(self.schema_, self.source.properties.format_properties, self.full_target)

    @property
    def reads_new_lines(self) -> bool:
        """Any other operation than a plain append needs all of a file's rows."""
        return self.source.on_changed_file == "grow" and self.target.only_adds

    def untransformed(self, columns: Iterable[str]) -> set[str]:
        """By `column_key`. Another job, or an earlier form of this one, may have had other transforms."""
        made = {column_key(column.name) for column in self.schema_.columns if column.transform_sql}
        return set(map(column_key, columns)) - made

    def awaits_file_of(self, context: RunContext) -> bool:
        """Whether the run is for a date, and a file of the right name may still be an earlier date's."""
        return context.has_explicit_date and self.source.properties.has_fixed_name

    def reads(self) -> Iterator[Dataset]:
        if pattern := self.source.properties.source_file_pattern:
            yield Dataset(self.source.endpoint, pattern, "files")
        yield from self.source.properties.tables(self.source.endpoint)
        for rule in (text.sql for text in self.sql_texts() if text.key[0] == "schema"):
            yield from (Dataset(self.target.endpoint, name) for name in tables_named(f"SELECT {rule}\n"))

    def writes(self) -> Iterator[Dataset]:
        yield from target_tables(self.target)
        if self.reject:
            (endpoint, table), path = reject_table(self.reject, self.target), self.reject.properties.path
            yield Dataset(endpoint, table) if path is None else Dataset(endpoint, path, "files")

    def column_flows(self) -> list[ColumnFlow]:
        source, target = self.source, next(target_tables(self.full_target))
        renames = source.column_mapping or {}
        return [source.properties.column_flow(source.endpoint, renames=renames, schema=self.schema_, target=target)]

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
