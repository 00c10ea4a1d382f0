"""The housekeeping job type."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import Field

from guzzle_magic.jobs.base import ColumnFlow, Dataset, Job, SqlText
from guzzle_magic.jobs.housekeeping.section import HousekeepingSection
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.sql.quoting import quote


class HousekeepingJob(Job):
    """Deletes, or moves to another table, the dates that no retention strategy keeps."""

    housekeeping: HousekeepingSection = Field(description="The table, and what it keeps.")

    @property
    def checked_target(self) -> TargetSection:
        return self.housekeeping.target

    def reads(self) -> Iterator[Dataset]:
        section = self.housekeeping
        names = (section.properties.table, *section.properties.table_dependency)
        return (Dataset(section.endpoint, name) for name in names)

    def writes(self) -> Iterator[Dataset]:
        section = self.housekeeping
        yield Dataset(section.endpoint, section.properties.table)
        if section.operation == "move" and section.properties.secondary_table:
            yield Dataset(section.endpoint, section.properties.secondary_table)

    def column_flows(self) -> list[ColumnFlow]:
        section, tables = self.housekeeping, self.housekeeping.properties
        names = [section.housekeeping_column]
        for strategy in section.retention_strategies:
            names += (*strategy.strict_retention_grain, *(name for values in strategy.partitions for name in values))
        target = Dataset(section.endpoint, str(tables.secondary_table)) if section.operation == "move" else None
        query = f"SELECT * FROM {tables.table}"
        return [ColumnFlow(section.endpoint, query, filters=list(map(quote, names)), target=target)]

    def sql_texts(self) -> Iterator[SqlText]:
        return iter(())

    def run(self, context: RunContext) -> None:
        from guzzle_magic.jobs.housekeeping.run import run_housekeeping

        run_housekeeping(self.housekeeping, context)
