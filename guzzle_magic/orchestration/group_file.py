"""The model of a job group's file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, Model, OneOrMany, Sql
from guzzle_magic.config.settings import ConfigFile, ParameterValues
from guzzle_magic.errors import nearest

ROW_VALUE = re.compile(r"#\{\s*([^{}]*?)\s*\}")


class RunCondition(StrEnum):
    SUCCESS_WARNING = "success_warning"
    FAILED_ABORTED = "failed_aborted"
    COMPLETED = "completed"


class Retry(Model):
    shorthand = "count"

    count: int = Field(0, ge=0, le=1000, description="How many more times a failed job is tried.")
    interval: float = Field(0, ge=0, le=86_400, description="Seconds between tries.")


class Dependency(Model):
    shorthand = "job"

    job: str = Field(description="The `id` of an entry, or a job, which stands for all its entries.")
    when: Annotated[RunCondition, AnyCase] = Field(
        RunCondition.SUCCESS_WARNING, description="How that must end for this one to run."
    )

    asks: ClassVar = {"job": Ask(picks="entry"), "when": Ask()}


class RowQuery(Model):
    endpoint: EndpointName
    sql: Sql = Field(description="Run as the group starts. `#{column}` stands for a row's value.")


class GroupEntry(Model):
    id: str | None = Field(None, description="A name for the entry, where its job is listed more than once.")
    job_parameters: ParameterValues = Field({}, description="Values that outrank the caller's.")
    depends_on: Annotated[tuple[Dependency, ...], OneOrMany] = Field((), description="What must end first.")
    retry: Retry | None = Field(None, description="In place of the group's.")
    for_each: RowQuery | None = Field(None, description="Runs the entry once for each row of a query.")

    asks: ClassVar = {
        "depends_on": Ask(picks="entry"),
        "job_parameters": Ask("Parameters"),
        "id": Ask(),
        "retry": Ask("Retries"),
    }


def _as_named_entry(value: Any) -> Any:
    if isinstance(value, str) and value:
        return {value: {}}
    if not isinstance(value, dict) or len(value) != 1 or value.keys() & GroupEntry.model_fields.keys():
        raise ValueError(
            "An entry is `- NAME`, or `- NAME:` with its keys indented under the name."
            " A name such as '#{job}' needs quotes."
        )
    return value


class JobGroup(ConfigFile):
    description: str = ""
    parallel: int = Field(1, ge=1, le=256, description="How many jobs may run at once.")
    auto_dependency: bool = Field(False, description="Make the readers of a table wait for its writers.")
    retry: Retry = Field(Retry.model_construct(), description="For each job that fails.")
    jobs: Annotated[tuple[Annotated[dict[str, GroupEntry], BeforeValidator(_as_named_entry)], ...], OneOrMany] = Field(
        description="Jobs, in starting order: each a name, or a name with its keys."
    )

    asks: ClassVar = {
        "description": Ask(),
        "parallel": Ask("Jobs at a time"),
        "auto_dependency": Ask("Order by tables"),
    }

    @property
    def entries(self) -> list[tuple[str, GroupEntry]]:
        return [named for listed in self.jobs for named in listed.items()]

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if not self.jobs:
            yield ("jobs",), "List at least one job."
        ids = [entry.id for _, entry in self.entries]
        known = {name for job, entry in self.entries for name in (job, entry.id) if name}
        for number, (job, entry) in enumerate(self.entries):
            here = ("jobs", number, job)
            if entry.id and entry.id in ids[:number]:
                yield (*here, "id"), f"Another entry has the id '{entry.id}'."
            for position, dependency in enumerate(entry.depends_on):
                if dependency.job not in known:
                    cure = nearest(dependency.job, known)
                    yield (*here, "depends_on", position), f"This group has no entry '{dependency.job}'. {cure}"
            if "environment" in entry.job_parameters:
                yield (*here, "job_parameters", "environment"), "A group runs in one environment: the caller's."
            yield from (((*here, *key), message) for key, message in _row_value_mistakes(job, entry))


def _row_value_mistakes(job: str, entry: GroupEntry) -> Iterator[tuple[KeyPath, str]]:
    texts: dict[KeyPath, str] = {(): job} | {("job_parameters", k): v for k, v in entry.job_parameters.items()}
    using = {key: text for key, text in texts.items() if ROW_VALUE.search(text)}
    if entry.for_each and not using:
        yield ("for_each",), "Nothing here uses a row's value. Write '#{column}' in quotes: a bare # starts a comment."
    for key, text in using.items():
        if not entry.for_each:
            yield key, "#{...} stands for a row's value, and this entry has no `for_each`."
        elif not ROW_VALUE.fullmatch(text):
            yield key, "#{...} must be a whole job name or value. Join texts in the query."
