"""What a job type is: the model of its file, what it reads and writes, and how it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from guzzle_magic.config.model import KeyPath, Model, Names
from guzzle_magic.config.settings import File
from guzzle_magic.loading.context import RunContext


@dataclass(frozen=True)
class Dataset:
    endpoint: str
    name: str
    """A table's name or a file pattern, as the job gives it."""
    kind: Literal["table", "files"] = "table"


@dataclass(frozen=True)
class SqlText:
    key: KeyPath
    sql: str
    endpoint: str | None = None
    """Where it runs. None for an expression, which the engine works out."""
    is_script: bool = False
    """Pre or post SQL."""


class JobHeader(Model):
    shorthand = "type"

    type: str = Field(description="The job type.")
    description: str = ""
    tags: Names = ()


class Job(File, ABC):
    job: JobHeader

    @abstractmethod
    def reads(self) -> Iterator[Dataset]: ...

    @abstractmethod
    def writes(self) -> Iterator[Dataset]: ...

    @abstractmethod
    def sql_texts(self) -> Iterator[SqlText]:
        """All the job's SQL, from which its engine is chosen."""

    @abstractmethod
    def run(self, context: RunContext) -> None:
        """Does the work and fills in `context.report`. In a preview it must change nothing."""
