"""The `housekeeping` section of a job."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, Model, Names, checked
from guzzle_magic.config.parameters import parse_date
from guzzle_magic.jobs.housekeeping.retention import parse_terms
from guzzle_magic.loading.sections import TableText, TargetSection


def _retention_text(text: str) -> str:
    if "${" not in text:
        checked(parse_terms)(text)
    return text


def _date_of(value: Any) -> Any:
    return checked(parse_date)(value, "The value").date() if isinstance(value, str) else value


class ReferencePoint(Model):
    shorthand = "reference_type"

    reference_type: Annotated[Literal["current_time", "max_value", "value"], AnyCase] = Field(
        "current_time", description="Count back from today, from the table's latest date up to today, or from `value`."
    )
    value: Annotated[date | None, BeforeValidator(_date_of)] = Field(
        None, description="A date, such as ${business_date}."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if (self.reference_type == "value") != (self.value is not None):
            yield (), "`reference_type: value` and a `value` go together."


class Strategy(Model):
    shorthand = "retention_strategy"

    retention_strategy: Annotated[str, AfterValidator(_retention_text)] = Field(
        description="What to keep: '10d, 4w, *m' is 10 days, 4 week ends and every month end. Also q and y."
    )
    partitions: tuple[dict[str, str], ...] = Field(
        (), description="The rows that it applies to, as column-to-value maps. By default, all."
    )
    day_of_week: int = Field(1, ge=1, le=7, description="The day that ends a week, from 1 (Monday) to 7 (Sunday).")
    strict_retention_period_end: bool = Field(
        False, description="Keep only a period's very last date, not the latest earlier one that has rows."
    )
    strict_retention_grain: Names = Field((), description="Find that latest date for each value of these columns.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if {} in self.partitions:  # Such as `{region: }`, which would otherwise cover every row.
            yield ("partitions",), "An entry has no value. To cover all rows, leave `partitions` out."


class HousekeepingProperties(Model):
    table: TableText = Field(description="The table to thin out.")
    secondary_table: TableText | None = Field(None, description="The table that `move` appends to.")
    table_dependency: Names = Field((), description="Further tables that the job depends on.")

    asks: ClassVar = {"table": Ask(picks="table"), "secondary_table": Ask(picks="table")}


class HousekeepingSection(Model):
    endpoint: EndpointName = Field(description="Where the tables are.")
    properties: HousekeepingProperties = Field(description="The tables.")
    housekeeping_column: str = Field(description="The date or timestamp column that gives a row's age.")
    operation: Annotated[Literal["delete", "move"], AnyCase] = Field(
        "delete", description="What becomes of the rows that no strategy keeps."
    )
    reference_point: ReferencePoint = Field(ReferencePoint.model_construct(), description="Where counting starts.")
    retention_strategies: tuple[Strategy, ...] = Field(min_length=1, description="A row stays if any of them keeps it.")

    asks: ClassVar = {
        "endpoint": Ask(),
        "properties": Ask(),
        "housekeeping_column": Ask("Date column", picks="column"),
        "operation": Ask(),
    }

    @property
    def target(self) -> TargetSection:
        return TargetSection.model_validate({"endpoint": self.endpoint, "properties": {"table": self.properties.table}})

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.operation == "move" and not self.properties.secondary_table:
            yield ("operation",), "This needs properties.secondary_table."
        if self.properties.secondary_table and "operation" not in self.model_fields_set:
            yield ("properties", "secondary_table"), "Say `operation: move`, or `delete` to keep no copy."
