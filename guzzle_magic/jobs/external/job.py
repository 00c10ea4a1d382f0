"""The external job."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import EndpointName, KeyPath, Model, PathText
from guzzle_magic.config.rendering import render_sql
from guzzle_magic.display.blocks import Code
from guzzle_magic.errors import ConfigError, GuzzleError, listing
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.external import Call, Task, TaskRunner
from guzzle_magic.sql.lexing import regions

_SQL_START = re.compile(
    r"\s*(alter|analyze|create|delete|drop|insert|merge|optimize|restore|select|truncate|update|vacuum|with)\s+[^-\s]",
    re.IGNORECASE,
)


class ExternalConfig(Model):
    endpoint: EndpointName = Field(description="A shell, databricks or rest endpoint, or one that runs SQL.")
    properties: Task = Field(description="What to run there.")


class LineageProperties(Model):
    table: str | None = Field(None, description="A table.")
    source_file_pattern: PathText | None = Field(None, description="Files, in place of `table`.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.table) == bool(self.source_file_pattern):
            yield (), "Give either a `table` or a `source_file_pattern`."


class LineageEntry(Model):
    endpoint: EndpointName = Field(description="Where the data is.")
    properties: LineageProperties = Field(description="The table or files.")

    @property
    def dataset(self) -> Dataset:
        table, pattern = self.properties.table, self.properties.source_file_pattern
        return Dataset(self.endpoint, table) if table else Dataset(self.endpoint, str(pattern), "files")


class Lineages(Model):
    source: tuple[LineageEntry, ...] = Field((), description="What the work reads.")
    target: tuple[LineageEntry, ...] = Field((), description="What the work writes.")

    asks: ClassVar = {"source": Ask("Inputs"), "target": Ask("Outputs")}


class ExternalJob(Job):
    """Runs a shell or SQL script, a notebook, a Databricks notebook or job, or a REST call."""

    config: ExternalConfig = Field(description="The work.")
    lineages: Lineages = Field(Lineages.model_construct(), description="For dependencies and lineage.")

    asks: ClassVar = {"config": Ask("What to run"), "lineages": Ask("What it reads and writes")}

    _sql: str = PrivateAttr("")

    @model_validator(mode="after")
    def _find_sql(self, info: ValidationInfo) -> Self:
        """Goes by the script's first word, since a file checked on its own has no endpoint to ask."""
        script, parameters = self.config.properties.script or "", info.context and info.context.parameters
        if _SQL_START.match("".join(text for kind, text in regions(script) if kind != "comment")):
            with suppress(GuzzleError):  # The run reports it, if this is indeed SQL.
                self._sql = render_sql(script, parameters) if parameters else script
        return self

    def reads(self) -> Iterator[Dataset]:
        return (entry.dataset for entry in self.lineages.source)

    def writes(self) -> Iterator[Dataset]:
        return (entry.dataset for entry in self.lineages.target)

    def sql_texts(self) -> Iterator[SqlText]:
        if self._sql:
            yield SqlText(("config", "properties", "script"), self._sql, self.config.endpoint, is_script=True)

    def run(self, context: RunContext) -> None:
        endpoint, task, run = self.config.endpoint, self.config.properties, context.run
        datastore = context.datastore(endpoint)
        keys = datastore.task_keys if isinstance(datastore, TaskRunner) else ("script",)
        if unknown := sorted(task.model_fields_set - set(keys)):
            raise ConfigError(
                f"An endpoint of technology '{datastore.technology}' does not take {listing(unknown)}.",
                cure=f"It takes {listing(keys, most=10)}.",
            )
        if not isinstance(datastore, TaskRunner):
            context.run_script(endpoint, (render_sql(str(task.script), context.parameters, datastore.dialect),))
        elif context.is_preview:
            context.report.artifacts.append(Code(datastore.describe(task, context.parameters)))
        else:
            context.report.has_side_effects = True
            label, show = f"{run.name}-{run.job_instance_id}", context.report.artifacts.append
            datastore.perform(Call(task, context.parameters, label, context.home.root, context.progress, show))
