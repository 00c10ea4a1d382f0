"""The models of `conf/guzzle.yml`, environments and logical endpoints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from guzzle_magic.config.documents import Template
from guzzle_magic.config.model import KeyPath, Model, Names


def _one_value(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("This takes one value, not a list or section.")
    return value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Europe/Paris.") from None
    return name


Unrendered = Annotated[Template, PlainValidator(_one_value), WithJsonSchema({"type": "string"})]
"""Text whose `${...}` are filled in later than the file is read."""
ParameterValues = dict[str, Unrendered]


class File(Model):
    version: int = Field(1, ge=1, le=1, description="The file format's version.")


class RepositorySettings(Model):
    url: str | None = Field(None, description="SQLAlchemy URL. By default, SQLite in `.guzzle/`.")
    schema_: str | None = Field(
        None, alias="schema", description="In place of `url`: the schema in Spark's catalog for a Delta repository."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.url and self.schema_:
            yield ("schema",), "Give a `url` or a `schema`, not both."


class OpenLineageSettings(Model):
    url: str = Field(description="The server that receives run events, such as http://localhost:5000.")
    endpoint: str = Field("api/v1/lineage", description="The path that events are posted to.")
    namespace: str = Field("guzzle", description="The namespace of this home's jobs.")
    api_key: str | None = Field(None, description="A bearer token, as a secret reference.")


class Settings(File):
    context_columns: Names = Field((), description="If given, the only columns that a context may have.")
    stages: Names = Field((), description="If given, the only stages that a context may have, in running order.")
    default_spark: str | None = Field(None, description="The Spark compute for jobs that need Spark.")
    repository: RepositorySettings = RepositorySettings.model_construct()
    openlineage: OpenLineageSettings | None = Field(None, description="Where run events are sent. By default, nowhere.")


class MappedEndpoint(Model):
    shorthand = "physical_endpoint"

    physical_endpoint: str


class Environment(File):
    endpoint_mapping: dict[str, MappedEndpoint] = Field({}, description="Logical to physical endpoint.")
    custom_parameters: ParameterValues = Field({}, description="Parameter values for every job.")
    timezone: Annotated[str, AfterValidator(_known_zone)] = Field(
        "UTC", description="The zone of business dates, and of timestamps written without one."
    )


class LogicalEndpoint(File):
    technology: str
    description: str = ""
