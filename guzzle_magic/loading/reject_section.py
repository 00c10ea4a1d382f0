"""The `reject` section of a job."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
)

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import (
    AnyCase,
    EndpointName,
    Model,
    PathText,
)
from guzzle_magic.loading.sections import FormatName, FormatOptions, TableProperties, TableText


class RejectProperties(TableProperties):
    table: TableText | None = Field(None, description="By default, the target's name with `_rejects`.")
    path: PathText | None = Field(None, description="In place of `table`: a folder, with a file for each source file.")
    format: FormatName = Field("delimited", description="The format of the files under `path`.")
    format_properties: FormatOptions = Field({}, validate_default=True, description="How they are written.")
    auto_create_table: bool = Field(True, description="Create the table if it is missing.")
    merge_schema: bool = Field(True, description="Add new source columns to the reject table.")

    asks: ClassVar = {
        "table": Ask(only="tables"),
        "path": Ask("Folder", only="files"),
        **dict.fromkeys(("format", "format_properties"), rare(only="files")),
        **dict.fromkeys(("auto_create_table", "merge_schema"), rare(only="tables")),
    }


def _without_percent_sign(value: Any) -> Any:
    return value.removesuffix("%").strip() if isinstance(value, str) else value


class RejectSection(Model):
    endpoint: EndpointName | None = Field(None, description="By default, the target's.")
    failure_threshold: Annotated[float, BeforeValidator(_without_percent_sign)] = Field(
        100, ge=0, le=100, description="The percentage of a file that may be invalid."
    )
    columns_to_be_loaded: Annotated[Literal["source", "common", "target"], AnyCase] = Field(
        "source", description="With `common` or `target`, the reject table gains no source columns."
    )
    properties: RejectProperties = Field(RejectProperties.model_construct(), description="The reject table.")

    asks: ClassVar = {"failure_threshold": Ask("Fail above (%)"), "properties": Ask(), "endpoint": rare("Keep them at")}

    @classmethod
    def traits(cls, draft: dict[str, Any]) -> set[str]:
        return set() if "endpoint" in draft else {"tables"}
