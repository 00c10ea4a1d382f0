"""The `schema` section of an ingestion job: each column's type, transform and rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, field_validator

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import AnyCase, KeyPath, Model, Sql, ignored
from guzzle_magic.loading.sections import TargetSection, TypeName
from guzzle_magic.plugins.formats import Format, column_key


class ColumnRule(Model):
    shorthand = "value"

    discard: bool = Field(True, description="Keep the rows that break the rule out of the target.")


class TypeRule(ColumnRule):
    value: TypeName | None = Field(None, description="A Spark type, or varchar(n).")
    validate_: bool = ignored(True, "types are always checked.", alias="validate")


class FlagRule(ColumnRule):
    value: bool | None = Field(None, description="Switches the rule.")


class SqlRule(ColumnRule):
    value: Sql | None = Field(None, description="A SQL expression.")


class ColumnRules(Model):
    shorthand = "name"

    name: str = Field(description="The column.")
    transform_sql: SqlRule | None = Field(None, description="Computes the value. `@` is the column as it came.")
    data_type: TypeRule | None = Field(None, description="A Spark type, or varchar(n).")
    nullable: FlagRule | None = Field(None, description="false requires a value.")
    primary_key: FlagRule | None = Field(None, description="Flagged columns must be unique together in each file.")
    validate_sql: SqlRule | None = Field(None, description="A row is invalid if this is false. `@` is the typed value.")
    partition_column: bool = Field(False, description="Partition a new table by this column.")
    optional: bool = Field(False, description="The source may lack this column.")
    description: str = Field("", exclude=True, description="What the column means. It becomes a Delta comment.")
    validate_: bool = ignored(True, "rules always apply.", alias="validate")

    asks: ClassVar = {
        "name": Ask(),
        "data_type": Ask("Type", picks="type"),
        "nullable": Ask("May be empty"),
        "primary_key": Ask("Unique"),
        "transform_sql": Ask("Compute as"),
        "validate_sql": Ask("Valid if"),
        "partition_column": Ask("Partition by it"),
        "optional": Ask(),
        "description": rare(),
    }


Strategy = Literal["source", "target", "schema", "source_without_validation", "target_without_validation"]


class SchemaSection(Model):
    schema_derivation_strategy: Annotated[Strategy, AnyCase] = Field(
        "source", description="Where unlisted columns come from. With `schema`, only listed ones are loaded."
    )
    discard: bool = Field(False, description="Discard invalid rows whatever each rule says.")
    filter_sql: Sql | None = Field(None, description="Load only the rows for which this holds.")
    columns: tuple[ColumnRules, ...] = Field((), description="Types, transforms and rules, by column.")
    strict_schema_check: bool = ignored(False)

    asks: ClassVar = {
        "columns": Ask(),
        "filter_sql": rare("Only rows where"),
        "schema_derivation_strategy": rare("Other columns come from"),
        "discard": rare("Discard all invalid rows"),
    }

    @field_validator("columns", mode="before")
    @classmethod
    def _from_map(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        return [{"name": name} | (r if isinstance(r, dict) else {"data_type": r}) for name, r in columns.items()]

    @property
    def strategy(self) -> str:
        named = self.schema_derivation_strategy.removesuffix("_without_validation")
        # Guzzle's editor writes `schema` even where no column is listed, and the job then loads them all.
        return "source" if named == "schema" and not self.columns else named

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        keys = [column_key(column.name) for column in self.columns]
        for number, key in enumerate(keys):
            if key in keys[:number]:
                yield ("columns", number), f"The column '{self.columns[number].name}' is listed twice."


class RowSettings(NamedTuple):
    """What decides how rows are typed and checked, for a job, a retry of its rejects, or a rule of `tail`."""

    schema: SchemaSection
    format: Format
    target: TargetSection
