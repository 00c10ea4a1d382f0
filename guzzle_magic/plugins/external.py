"""What an external job hands to the endpoint that does its work."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import AnyCase, KeyPath, Model, PathText
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.secret_fields import Headers
from guzzle_magic.config.settings import Unrendered
from guzzle_magic.display.blocks import Block, Code
from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.secret_masking import redact

MOST_CHARACTERS_SHOWN = 10_000


class Task(Model):
    """The endpoint fills in the parameters of `Unrendered` text, since it alone knows how they stay data."""

    script: Unrendered | None = Field(None, description="Shell commands or SQL statements, as the endpoint takes.")
    notebook: PathText | None = Field(None, description="A notebook: a file, or a path in a Databricks workspace.")
    job: str | None = Field(None, description="The id or name of a Databricks job.")
    uri: Unrendered | None = Field(None, description="What to call, below a rest endpoint's URL.")
    parameters: dict[str, str] = Field(
        {}, description="A script's environment variables, a notebook's or job's parameters, or a call's query."
    )
    kernel: str | None = Field(None, description="The Jupyter kernel. By default, the notebook's own.")
    http_method: Annotated[Literal["get", "post", "put", "patch", "delete"], AnyCase] = Field(
        "get", description="The call's method."
    )
    headers: Headers = Field({}, description="The call's headers.")
    body: Unrendered | None = Field(None, description="The call's body, as JSON text.")
    timeout_seconds: float | None = Field(
        None, gt=0, description="Stop the work and fail after this long. By default, 300 for a call and else no limit."
    )

    asks: ClassVar = {
        key: Ask(only=f"task.{key}")
        for key in ("script", "notebook", "job", "uri", "parameters", "kernel", "http_method", "headers", "body")
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if sum(value is not None for value in (self.script, self.notebook, self.job, self.uri)) != 1:
            yield (), "Give one of `script`, `notebook`, `job` and `uri`."


@dataclass(frozen=True)
class Call:
    task: Task
    parameters: Parameters
    label: str
    """The job's name and the run's id."""
    home: Path
    progress: Callable[[str], None]
    show: Callable[[Block], None]
    """Adds to what the run displays and keeps."""
    started: float = field(default_factory=time.monotonic)

    def still_waiting(self, activity: str) -> None:
        """To be called often. It raises once the run is stopped or out of time."""
        self.progress(activity)
        if (limit := self.task.timeout_seconds) and time.monotonic() - self.started > limit:
            raise GuzzleError(
                f"The work did not end within {limit:g} s.", cure="Raise timeout_seconds if it needs more."
            )

    def show_output(self, text: str) -> None:
        # Secrets are masked before the cut, which could leave half of one.
        if text := redact(text).strip():
            self.show(Code(text if len(text) <= MOST_CHARACTERS_SHOWN else f"…{text[-MOST_CHARACTERS_SHOWN:]}"))


class TaskRunner(Datastore):
    """A datastore that external jobs can hand work to."""

    task_keys: ClassVar[tuple[str, ...]]
    """The keys of a Task that mean something here."""

    def describe(self, task: Task, parameters: Parameters) -> str:
        """What `perform` would do, for a preview."""
        raise NotImplementedError

    def perform(self, call: Call) -> None:
        """Does the work, and raises GuzzleError if it fails."""
        raise NotImplementedError
