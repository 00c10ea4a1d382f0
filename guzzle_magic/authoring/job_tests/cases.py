"""The model of a file in `conf/default/tests`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from guzzle_magic.config.documents import Section, read_document
from guzzle_magic.config.home import Home
from guzzle_magic.config.model import KeyPath, Model, Names, ReadContext
from guzzle_magic.config.settings import ConfigFile, ParameterValues
from guzzle_magic.config.validation import validate
from guzzle_magic.loading.sections import TypeName

Row = dict[str, Any]


class FixtureTable(Model):
    shorthand = "rows"

    rows: tuple[Row, ...] = Field((), description="Each row's values by column. One that is left out is NULL.")
    columns: dict[str, TypeName] = Field({}, description="Types, for the columns whose values do not show them.")
    partition_columns: Names = Field((), description="How the table is partitioned.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if not self.columns and not any(self.rows):
            yield (), "A table without rows needs its `columns`."


class InputFile(Model):
    shorthand = "text"

    text: str | None = Field(None, description="The file's content.")
    copy_of: str | None = Field(None, description="Or a file beside the tests, such as a workbook.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if (self.text is None) == (self.copy_of is None):
            yield (), "Give either the file's `text` or `copy_of`."
        if _leaves_its_folder(self.copy_of or ""):
            yield ("copy_of",), "It must be in or below the tests' folder."


class JobTestStep(Model):
    parameters: ParameterValues = Field({}, description="Such as business_date.")
    given: dict[str, FixtureTable] = Field({}, description="The tables before the run, by name or as ENDPOINT/NAME.")
    files: dict[str, InputFile] = Field({}, description="The files at the source endpoint, by name.")
    expect: dict[str, tuple[Row, ...]] = Field({}, description="All of each table's rows after the run, in any order.")
    status: Annotated[Literal["SUCCESS", "WARNING", "FAILED"], BeforeValidator(lambda v: str(v).upper())] | None = (
        Field(None, description="How the run ends. By default, as SUCCESS or WARNING.")
    )
    message: str | None = Field(None, description="Words that the run's message holds.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        for name in filter(_leaves_its_folder, self.files):
            yield ("files", name), "It must be below the endpoint."


class JobTest(JobTestStep):
    then: tuple[JobTestStep, ...] = Field((), description="Further runs, each on what the one before left.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        yield from super().mistakes()
        if not any(step.expect or step.status or step.message for step in (self, *self.then)):
            yield (), "This test checks nothing. Give it `expect`, `status` or `message`."


class JobTests(ConfigFile):
    job: str | None = Field(None, description="The job. By default, the one that has this file's name.")
    tests: dict[str, JobTest] = Field(min_length=1, description="The tests, by name.")


def read_tests(home: Home, path: Path) -> tuple[Section, JobTests]:
    document = read_document(path, home.relative(path), holds_rows=True)
    return document, validate(JobTests, document, ReadContext())


def _leaves_its_folder(name: str) -> bool:
    return bool(PurePath(name).anchor) or ".." in PurePath(name).parts
