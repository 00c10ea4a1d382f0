"""`config try`: tests a connection or previews a job or group, from its file or from values that are not saved yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.authoring.editing.password_placeholders import MaskedValues
from guzzle_magic.authoring.editing.saving import with_draft
from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.engine_work import contents, with_engine
from guzzle_magic.config.home import Folder
from guzzle_magic.config.secret_fields import SecretSearch
from guzzle_magic.display.blocks import Block, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import GuzzleError, Stopped, counted, listing
from guzzle_magic.plugins.datastores import ListsTables
from guzzle_magic.runtime.session import Session


@dataclass(frozen=True)
class Attempt:
    name: str
    status: str
    message: str


@dataclass(frozen=True, repr=False)
class Attempts(Result):
    attempts: Sequence[Attempt]

    @property
    def failure(self) -> str | None:
        return "\n".join(f"{a.name}: {a.message}" for a in self.attempts if a.status == "FAILED") or None

    def to_json(self) -> dict[str, Any]:
        return {"status": "FAILED" if self.failure else "SUCCESS", "attempts": [vars(a) for a in self.attempts]}

    def blocks(self) -> Iterable[Block]:
        for attempt in self.attempts:
            yield from (Heading(attempt.name, attempt.status), Paragraph(attempt.message))
        if not self.attempts:
            yield Paragraph("The environment maps no endpoint, so there is nothing to connect to.")


class TryArguments(WithParameters):
    positional = ("kind", "name", "text")
    cell = "text"

    kind: Literal["endpoint", "environment", "compute", "job", "job_group"] = Field(description="The kind of file.")
    name: str = Field(description="Its name.")
    text: str | None = Field(None, description="Text to try in place of the file: the body of a %%guzzle cell.")


@command(TryArguments)
def try_file(session: Session, arguments: TryArguments) -> Result:
    """Connect to an endpoint, an environment's endpoints or a compute, or preview a job or group. Writes nothing."""
    from guzzle_magic.orchestration.groups import preview_job_group
    from guzzle_magic.orchestration.job_runner import run_job

    name, given = KINDS[arguments.kind].plain_name(session.home, arguments.name), arguments.parameters
    if arguments.text is not None:
        session = with_draft(session, arguments.kind, arguments.name, arguments.text)
    if arguments.kind == "job":
        return run_job(session, name, given, is_preview=True)
    if arguments.kind == "job_group":
        return preview_job_group(session, name, given)
    if arguments.kind == "compute":
        return Attempts([_try_compute(session, name, given)])
    if arguments.kind == "endpoint":
        return Attempts([_try_endpoint(session, name, name, given)])
    mapping = session.home.environment(name)[1].endpoint_mapping
    given = {**given, "environment": name}
    return Attempts(
        [
            _try_endpoint(session, f"{key} → {to.physical_endpoint}", to.physical_endpoint, given)
            for key, to in mapping.items()
        ]
    )


def _attempt(title: str, document: Mapping[str, Any], connect: Callable[[], str | None]) -> Attempt:
    try:
        if found := connect():
            return Attempt(title, "SUCCESS", found)
        return Attempt(title, "WARNING", "Its settings are valid. It has nothing to list, so it was not contacted.")
    except Stopped:
        raise
    except GuzzleError as error:
        return Attempt(title, "FAILED", MaskedValues(dict(document), SecretSearch()).scrub(str(error)))


def _try_endpoint(session: Session, title: str, name: str, given: Mapping[str, str]) -> Attempt:
    from guzzle_magic.runtime.scope import read_datastore

    def connect() -> str | None:
        datastore = read_datastore(document, scope.reading)
        if not datastore.holds_files and not isinstance(datastore, ListsTables):
            return None
        names = contents(session, scope, datastore)
        found = counted(len(names), "file" if datastore.holds_files else "table")
        return f"It holds {found}{': ' if names else ''}{listing(names)}."

    scope, document = session.scope(given), session.home.document(Folder.PHYSICAL_ENDPOINT, name)
    return _attempt(title, document, connect)


def _try_compute(session: Session, name: str, given: Mapping[str, str]) -> Attempt:
    from guzzle_magic.plugins.engines import fetch

    def connect() -> str:
        with_engine(session, scope, lambda engine: fetch(engine, "SELECT 1"))
        return "Spark answered a query."

    scope, path = session.scope({**given, "guzzle.spark.name": name}), session.home.path_of(Folder.COMPUTE, name)
    return _attempt(name, session.home.read(path) if path else {}, connect)
