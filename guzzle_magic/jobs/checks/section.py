"""The `checks` section, which any job may have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, Model, Names, Sql
from guzzle_magic.loading.sections import TableText

KINDS = ("unique", "not_null", "accepted_values", "references", "row_count_change", "sql")


def _rows_or_percent(text: str) -> str:
    number = text.removesuffix("%").strip().removeprefix("+").removeprefix("-")
    if "${" not in text and not number.replace(".", "", text.endswith("%")).isdecimal():
        raise ValueError(f"'{text}' is neither a number of rows nor a percentage. Examples: 0, -100, 50%.")
    return text


OnViolation = Annotated[Literal["fail", "warn"], AnyCase]
Bound = Annotated[str, AfterValidator(_rows_or_percent)]


class AcceptedValues(Model):
    column: str = Field(description="The column.")
    values: Names = Field(min_length=1, description="What it may hold besides NULL.")

    asks: ClassVar = {"column": Ask(picks="column")}


class ForeignKey(Model):
    columns: Names = Field(min_length=1, description="The columns that point at the other table.")
    table: TableText = Field(description="The other table.")
    to: Names = Field((), description="Its columns. By default, those of the same names.")
    endpoint: EndpointName | None = Field(None, description="Where it is. By default, beside the checked table.")

    asks: ClassVar = {"columns": Ask(picks="column"), "table": Ask(picks="table"), "to": Ask()}

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.to and len(self.to) != len(self.columns):
            yield ("to",), "List as many columns here as under `columns`."


class RowCountChange(Model):
    min: Bound | None = Field(None, description="The least growth, in rows or percent. -10% allows a tenth to go.")
    max: Bound | None = Field(None, description="The most growth, in rows or percent.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.min is None and self.max is None:
            yield (), "Give a `min`, a `max` or both."

    def allows(self, before: int, after: int) -> bool:
        def in_rows(bound: str | None) -> float:
            """No bound, and a percentage of nothing, are met by any change."""
            if bound is None or (bound.endswith("%") and not before):
                return after - before
            return float(bound[:-1]) * before / 100 if bound.endswith("%") else int(bound)

        return in_rows(self.min) <= after - before <= in_rows(self.max)


class Check(Model):
    shorthand = "sql"

    unique: Names = Field((), description="No two rows have the same values in these columns.")
    not_null: Names = Field((), description="Each of these columns has a value.")
    accepted_values: AcceptedValues | None = Field(None, description="A column holds only listed values.")
    references: ForeignKey | None = Field(None, description="Each row has a partner in another table.")
    row_count_change: RowCountChange | None = Field(None, description="The table grows or shrinks within bounds.")
    sql: Sql | None = Field(None, description="True for every row, or for their totals. NULL is a violation.")
    where: Sql | None = Field(None, description="Check only the rows for which this holds.")
    name: str | None = Field(None, description="What messages call the check.")
    on_violation: OnViolation = Field("fail", description="With `warn`, the job goes on and ends as WARNING.")
    table: TableText | None = Field(None, description="For a job that has no target: the table to check after it.")
    endpoint: EndpointName | None = Field(None, description="Where that table is.")

    asks: ClassVar = {
        "unique": Ask(picks="column"),
        "not_null": Ask("Never empty", picks="column"),
        "sql": Ask("True for each row"),
        "on_violation": Ask("If broken"),
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            yield (), f"Give exactly one of {', '.join(KINDS)}. Each check starts with its own `-`."
        if re.match(r"(?i)\s*select\s", self.sql or ""):
            yield (), "Give a condition, not a query: `amount >= 0`, `count(*) > 0` or `NOT EXISTS (SELECT ...)`."
        if slip := re.match(rf"({'|'.join(KINDS)}):", self.sql or ""):
            yield (), f"This is read as SQL. Write `{slip[1]}: ...` with a space after the colon, and without quotes."
        if bool(self.table) != bool(self.endpoint):
            yield (), "`table` and `endpoint` go together."

    def expressions(self) -> dict[str, str]:
        return {key: sql for key, sql in (("sql", self.sql), ("where", self.where)) if sql}
