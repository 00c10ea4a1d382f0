"""The models of `conf/guzzle.yml`, environments and logical endpoints."""

from __future__ import annotations

from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, PlainValidator

from guzzle_magic.config.documents import Template
from guzzle_magic.config.model import Model, Names


def _one_value(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("A parameter takes one value, not a list or section.")
    return value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Europe/Paris.") from None
    return name


ParameterValues = dict[str, Annotated[Template, PlainValidator(_one_value, json_schema_input_type=str)]]


class File(Model):
    version: int = Field(1, ge=1, le=1, description="The file format's version.")


class RepositorySettings(Model):
    url: str | None = Field(None, description="SQLAlchemy URL. By default, SQLite in `.guzzle/`.")


class Settings(File):
    context_columns: Names = Field(("batch",), description="The columns that identify a batch's context.")
    stages: Names = Field(("SRI", "FND", "UCL", "OUT"), description="Stage names, in running order.")
    default_spark: str | None = Field(None, description="The Spark compute for jobs that need Spark.")
    repository: RepositorySettings = RepositorySettings.model_construct()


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
