"""Processing: a table or query, into a table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import EndpointName, KeyPath, Model, Names
from guzzle_magic.jobs.base import ColumnFlow, Dataset, Job, SqlText
from guzzle_magic.jobs.self_reference import with_empty_own_table
from guzzle_magic.jobs.tabular import SqlRelationProperties, target_sql, target_tables
from guzzle_magic.jobs.views import create_view, view_mistakes
from guzzle_magic.loading.additional_columns import AdditionalSqlColumn
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load, update_child_tables
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.loading.type_widening import inferred_decimals


class ProcessingSource(Model):
    endpoint: EndpointName
    properties: SqlRelationProperties
    incremental: bool | None = Field(None, description="As under `target`.")
    additional_columns: tuple[AdditionalSqlColumn, ...] = Field((), description="As under `target`, with SQL values.")
    optional_columns: Names = Field((), description="Columns that may stop coming.")

    asks: ClassVar = {"endpoint": Ask("Read from"), "properties": Ask(), "optional_columns": rare(picks="column")}


class ProcessingJob(Job):
    """Writes a table or a query's rows to a table: append, overwrite, merge, delete or keep history."""

    source: ProcessingSource
    target: TargetSection

    @cached_property
    def full_target(self) -> TargetSection:
        """The target, with what files before Guzzle 2.1 say about it under `source`."""
        source, target = self.source, self.target
        truncated = tuple(pair.name for pair in target.truncate_partition_columns)
        return target.model_copy(
            update={
                "incremental": source.incremental if target.incremental is None else target.incremental,
                "additional_columns": (*source.additional_columns, *target.additional_columns),
                "partition_columns": target.partition_columns or truncated,
            }
        )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.target.operation is Operation.VIEW:
            yield from view_mistakes(self.source.properties, self.full_target)
            return
        for key, message in self.full_target.operation_mistakes():
            is_under_source = key == ("additional_columns",) and not self.target.additional_columns
            yield ("source" if is_under_source else "target", *key), message
        yield from table_load_mistakes(self.target)

    def reads(self) -> Iterator[Dataset]:
        return self.source.properties.tables(self.source.endpoint)

    def writes(self) -> Iterator[Dataset]:
        return target_tables(self.target)

    def column_flows(self) -> list[ColumnFlow]:
        return [self.source.properties.column_flow(self.source.endpoint, target=next(self.writes()))]

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        for number, column in enumerate(self.source.additional_columns):
            if column.sql:
                yield SqlText(("source", "additional_columns", number, "value"), column.sql)
        yield from target_sql(self.target)

    def run(self, context: RunContext) -> None:
        source, target = self.source, self.full_target
        if target.soft_delete and target.operation is not Operation.DELETE and not target.delete_when:
            context.report.notes.append("soft_delete has no effect here: a full merge flags absent keys by itself.")
        if target.properties.history_columns and target.operation is not Operation.SCD2:
            context.report.notes.append(f"history_columns has no effect here: only {Operation.SCD2} keeps a history.")
        if target.operation is Operation.VIEW:
            context.run_script(source.endpoint, source.properties.pre_sql)
            create_view(context, source.endpoint, source.properties, target)
            context.run_script(source.endpoint, source.properties.post_sql)
            context.run_script(target.endpoint, target.properties.post_sql)
            return
        with Destination.open(context, target) as destination:
            update_child_tables(destination)
            if not destination.has_appended_in_stage():
                context.run_script(source.endpoint, source.properties.pre_sql)
                properties = with_empty_own_table(destination, source.endpoint, source.properties)
                rows = properties.read(context, source.endpoint)
                optional = (*source.optional_columns, *source.properties.exclude_columns)
                inferred = inferred_decimals(context, source.endpoint, rows)
                load(destination, Source(rows, rows.names, optional, inferred_columns=inferred))
            context.run_script(source.endpoint, source.properties.post_sql)
            context.run_script(target.endpoint, target.properties.post_sql)


def table_load_mistakes(target: TargetSection) -> Iterator[tuple[KeyPath, str]]:
    if target.truncate_partition_columns and target.operation is Operation.APPEND:
        yield ("target", "truncate_partition_columns"), "An append deletes nothing. Use `operation: overwrite`."
    if target.primary_key_columns and "operation" not in target.model_fields_set:
        what = "Without an `operation`, every run appends the rows, whatever their keys."
        yield ("target", "primary_key_columns"), f"{what} Write `operation: merge`, or `append`."
