"""Constraint checks: conditions that every row must meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import KeyPath, Names
from guzzle_magic.errors import DataError, counted
from guzzle_magic.jobs.base import ColumnFlow, Dataset, Job, SqlText, tables_named
from guzzle_magic.jobs.checks.checked_rows import CheckedRows, Results
from guzzle_magic.jobs.checks.violations import TABLE_PREFIX, Constraint, ViolationCounts, list_broken
from guzzle_magic.loading.context import Report, RunContext


class ConstrainedRows(CheckedRows):
    grouping_columns: Names = Field((), description="The summary counts each group on its own.")

    asks: ClassVar = {"endpoint": Ask("Read from"), "grouping_columns": Ask("Group by", picks="column")}


class ConstraintChecksJob(Job):
    """Counts the rows of a table or query that break each rule, and lists them."""

    source: ConstrainedRows = Field(description="The rows to check.")
    validation_rules: dict[str, Constraint] = Field(min_length=1, description="The rules, by name.")
    results: Results | None = Field(
        None, description="Also append every result to constraint_check_summary and constraint_check_detail."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self._has_detail and not self.source.primary_keys:
            yield ("source",), "detail_check_enabled needs `primary_keys`."

    def reads(self) -> Iterator[Dataset]:
        endpoint = self.source.endpoint
        found = list(self.source.properties.tables(endpoint))
        for text in self.expressions():
            found += (Dataset(endpoint, name) for name in tables_named(f"SELECT {text.sql}"))
        return iter(dict.fromkeys(found))

    def writes(self) -> Iterator[Dataset]:
        yield from self.results.tables(TABLE_PREFIX) if self.results else ()

    def column_flows(self) -> list[ColumnFlow]:
        columns = [*self.source.grouping_columns, *self.source.primary_keys]
        return [self.source.column_flow([text.sql for text in self.expressions()], columns)]

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        yield from self.expressions()

    def expressions(self) -> Iterator[SqlText]:
        for name, rule in self.validation_rules.items():
            for key, sql in (("sql", rule.sql), ("constraint_data", rule.constraint_data)):
                if sql:
                    yield SqlText(("validation_rules", name, key), f"({sql}\n)")

    def run(self, context: RunContext) -> None:
        source = self.source
        tally = ViolationCounts(
            context,
            self.validation_rules,
            source.read(context),
            endpoint=source.endpoint,
            alias=source.alias,
            groups=source.grouping_columns,
            keys=source.primary_keys,
        )
        tally.summary().publish(context, self.results.endpoint if self.results else None)
        if self._has_detail:
            tally.detail().publish(context, self.results.endpoint if self.results else None)
        self._judge(context.report, tally)
        context.run_script(source.endpoint, source.properties.post_sql)

    @property
    def _has_detail(self) -> bool:
        return any(rule.detail_check_enabled for rule in self.validation_rules.values())

    def _judge(self, report: Report, tally: ViolationCounts) -> None:
        rules, message = self.validation_rules, f"Broken: {list_broken(tally.broken)}."
        report.rows_read = tally.rows_checked
        if any(rules[name].on_violation == "fail" for name in tally.broken):
            raise DataError(message)
        if tally.broken or not tally.rows_checked:
            report.warnings.append(message if tally.broken else "There are no rows to check.")
        else:
            report.notes.append(f"No violation of {counted(len(rules), 'rule')}.")
