"""The models of `conf/guzzle.yml`, environments and logical endpoints."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, time
from typing import Annotated, Any, ClassVar, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.documents import Template
from guzzle_magic.config.former_names import FormerNames
from guzzle_magic.config.model import AnyCase, KeyPath, Model, Names, OneOrMany, UrlText
from guzzle_magic.config.secret_fields import HEADERS, IS_SECRET, Secret


def _one_value(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("This takes one value, not a list or section.")
    return value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Europe/Paris.") from error
    return name


def _time_of_day(value: Any) -> time:
    try:
        return datetime.strptime(str(value), "%H:%M").time()
    except ValueError as error:
        raise ValueError(f"'{value}' is not a time of day. Write it as 06:30 or 18:00.") from error


TimeZone = Annotated[str, AfterValidator(_known_zone)]
TimeOfDay = Annotated[time, PlainValidator(_time_of_day), WithJsonSchema({"type": "string"})]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS = get_args(Weekday)
Unrendered = Annotated[Template, PlainValidator(_one_value), WithJsonSchema({"type": "string"})]
"""Text whose `${...}` are filled in when it is used, not when the file is read."""
ParameterValues = dict[str, Unrendered]


class ConfigFile(Model):
    version: int = Field(1, ge=1, le=1, description="The file format's version.")


class RepositorySettings(Model):
    url: UrlText | None = Field(None, description="SQLAlchemy URL. By default, SQLite in `.guzzle/`.")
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
    api_key: Secret | None = Field(None, description="A bearer token, as a secret reference.")


class Webhook(Model):
    shorthand = "url"

    # Filled in when a notice is sent, so that a machine without these secrets can still run jobs.
    url: Annotated[Unrendered, IS_SECRET] = Field(description="Where JSON is posted, as a secret reference.")
    headers: Annotated[dict[str, Unrendered], HEADERS] = Field({}, description="Such as Authorization.")
    teams: bool | None = Field(None, description="Adds an Adaptive Card. By default, for Teams Workflows' addresses.")


class Email(Model):
    to: Names = Field(min_length=1, description="The addresses.")
    sender: str = Field(alias="from", description="The sender's address.")
    host: Unrendered = Field(description="The SMTP server.")
    port: int | None = Field(None, ge=1, le=65535, description="By default 587, 465 or 25, as `security` has it.")
    security: Annotated[Literal["starttls", "tls", "none"], AnyCase] = Field("starttls", description="The encryption.")
    username: Unrendered | None = Field(None, description="The user, if the server wants one.")
    password: Annotated[Unrendered, IS_SECRET] | None = Field(None, description="The password, as a secret reference.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.username and self.security == "none":
            yield ("security",), "A password is not sent unencrypted. Use starttls or tls."


class Deadline(Model):
    job: str | None = Field(None, description="The job that must have run.")
    job_group: str | None = Field(None, description="Or the job group.")
    stage: str | None = Field(None, description="Or the stage.")
    context: dict[str, str] = Field({}, description="Count only runs in this context's batches.")
    by: TimeOfDay = Field(description="When it must have ended well, in the environment's time zone.")
    after: TimeOfDay = Field(time(0), description="Runs that ended before this time do not count.")
    days: Annotated[tuple[Annotated[Weekday, AnyCase], ...], OneOrMany] = Field(
        WEEKDAYS, min_length=1, description="The days on which it is due. By default, all."
    )

    @property
    def subject(self) -> str:
        return " ".join([str(self.job or self.job_group or self.stage), *(f"{k}={v}" for k, v in self.context.items())])

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.job) + bool(self.job_group) + bool(self.stage) != 1:
            yield (), "Give one of `job`, `job_group` and `stage`."


class Recipient(Model):
    webhook: Webhook | None = Field(None, description="Post notices here.")
    email: Email | None = Field(None, description="Or mail them.")
    on: Annotated[tuple[Annotated[Literal["failure", "warning"], AnyCase], ...], OneOrMany] = Field(
        ("failure",), description="The outcomes to tell of. By default, failures."
    )
    names: Names = Field((), description="Only jobs, groups and stages of these names; * matches any text.")
    environments: Names = Field((), description="Only these environments.")
    deadlines: tuple[Deadline, ...] = Field((), description="Also tell when one of these is missed.")

    def hears_of(self, environment: str) -> bool:
        return not self.environments or environment in self.environments

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.webhook) == bool(self.email):
            yield (), "Give either a `webhook` or an `email`. Each starts with its own `-`."


FEWEST_RETAINED_DAYS = 7
"""Delta's own least. A shorter period could take the files of a read that is still running."""


class RetentionSettings(Model):
    table_days: int | None = Field(
        None, ge=FEWEST_RETAINED_DAYS, le=36500, description="Delete the files of table versions older than this."
    )
    history_days: int | None = Field(
        None, ge=FEWEST_RETAINED_DAYS, le=36500, description="Delete runs older than this."
    )


class HomeConfig(ConfigFile):
    context_columns: Names = Field((), description="If given, the only columns that a context may have.")
    stages: Names = Field((), description="If given, the only stages that a context may have, in running order.")
    default_spark: str | None = Field(None, description="The Spark compute for jobs that need Spark.")
    default_environment: str | None = Field(None, description="The environment of commands that name none.")
    default_endpoint: str | None = Field(
        None, description="Where `.sql` and `.py` jobs read and write. By default, the only Delta endpoint."
    )
    repository: RepositorySettings = RepositorySettings.model_construct()
    openlineage: OpenLineageSettings | None = Field(None, description="Where run events are sent. By default, nowhere.")
    notify: tuple[Recipient, ...] = Field((), description="Who is told of failures, warnings and missed deadlines.")
    retention: RetentionSettings = Field(
        RetentionSettings.model_construct(), description="How far back `undo` reaches. By default, nothing is deleted."
    )
    former_names: FormerNames = Field(
        FormerNames.model_construct(), description="Written by `config rename`, so that load state is found again."
    )

    asks: ClassVar = {
        "default_environment": Ask(),
        "default_endpoint": Ask(),
        "default_spark": Ask("Default compute"),
        "repository": Ask(),
    }


class MappedEndpoint(Model):
    shorthand = "physical_endpoint"

    physical_endpoint: str


class Environment(ConfigFile):
    endpoint_mapping: dict[str, MappedEndpoint] = Field({}, description="Logical to physical endpoint.")
    custom_parameters: ParameterValues = Field({}, description="Parameter values for every job.")
    defer: str | None = Field(None, description="The environment whose Delta tables are read where this one has none.")
    timezone: TimeZone = Field("UTC", description="The zone of business dates, and of timestamps written without one.")

    asks: ClassVar = {
        "endpoint_mapping": Ask("Endpoints"),
        "custom_parameters": Ask("Parameters"),
        "timezone": Ask("Time zone"),
        "defer": Ask("Read missing tables from"),
    }


class LogicalEndpoint(ConfigFile):
    technology: str
    description: str = ""
