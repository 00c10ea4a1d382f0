"""The constant and audit columns that a job adds to its rows."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, ClassVar

from pydantic import (
    Field,
)

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import (
    AnyCase,
    KeyPath,
    Model,
    Sql,
)
from guzzle_magic.sql.quoting import literal


class Framework(StrEnum):
    CREATED = "w_created_ts"
    REFRESHED = "w_refresh_ts"
    CURRENT = "w_current_record_flag"
    START = "w_eff_start_date_ts"
    END = "w_eff_end_date_ts"
    SEQUENCE = "w_sequence_key"
    VERSION = "w_version_key"


HISTORY_COLUMNS = [
    {"name": "valid_from", "framework_column": Framework.START.value},
    {"name": "valid_to", "framework_column": Framework.END.value},
    {"name": "is_current", "framework_column": Framework.CURRENT.value},
]
"""What a form, or a load of a DataFrame, adds when a history is chosen."""


class AdditionalColumn(Model):
    name: str = Field(description="The column.")
    value: str | None = Field(None, description="A literal.")
    framework_column: Annotated[Framework, AnyCase] | None = Field(None, description="The role that the load gives it.")
    framework_generated: bool = Field(False, description="Ignore `value`, as files before Guzzle 2.1 ask.")

    asks: ClassVar = {
        "name": Ask(),
        "framework_column": Ask(
            "Holds",
            choices={
                Framework.START: "Valid from",
                Framework.END: "Valid until",
                Framework.CURRENT: "Is current",
                Framework.CREATED: "When it was added",
                Framework.REFRESHED: "When it last changed",
                Framework.SEQUENCE: "A surrogate key",
                Framework.VERSION: "A version number",
            },
        ),
        "value": Ask("Or a value"),
    }

    @property
    def sql(self) -> str | None:
        return None if self.value is None or self.framework_generated else literal(self.value)

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.sql is None and self.framework_column is None:
            yield (), "Give a `value` or a `framework_column`."
        if self.sql and self.framework_column in (Framework.CURRENT, Framework.SEQUENCE, Framework.VERSION):
            yield ("value",), f"{self.framework_column} is always generated, so it takes no value."


class AdditionalSqlColumn(AdditionalColumn):
    value: Sql | None = Field(None, description="A SQL expression over the source's columns.")

    @property
    def sql(self) -> str | None:
        return None if self.value is None or self.framework_generated else f"({self.value}\n)"
