"""Request and reply bodies. Commands take text, so JSON's numbers and booleans become what a user would type."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema

from guzzle_magic.commands.dispatch import as_json
from guzzle_magic.commands.history import NoSuchRun
from guzzle_magic.commands.parser import PARAMETER_NAME
from guzzle_magic.errors import CommandFailed, GuzzleError, UsageError
from guzzle_magic.orchestration.uploads.template import TooLarge
from guzzle_magic.repository.backend import RepositoryUnavailable
from guzzle_magic.repository.run_queue import QueueFull
from guzzle_magic.runtime.session import Forbidden

MOST_BYTES = 1_000_000
MOST_PARAMETERS = 1000


def as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError("This takes one value, not a list or an object.")
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    if text and ("\0" in text or text.encode(errors="ignore").decode() != text):
        raise ValueError("This holds a NUL or half a character.")
    return text


def _required(text: str | None) -> str:
    if text is None:
        raise ValueError("This key is required.")
    return text


Value = Annotated[
    str | None, PlainValidator(as_text), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
]
Name = Annotated[Value, AfterValidator(_required), WithJsonSchema({"type": "string"})]
Names = Annotated[list[Name], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""One value stands for a list of one."""
Values = dict[str, Value] | None


class Flat(BaseModel):
    """Any further key is a parameter."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value]

    parameters: Values = Field(None, description="The same as further keys.")

    def given(self, *further: Mapping[str, str | None] | None) -> dict[str, str]:
        return merged(self.model_extra, self.parameters, *further)


def merged(*parts: Mapping[str, str | None] | None) -> dict[str, str]:
    """A null counts as not given."""
    values: dict[str, str] = {}
    for name, value in (item for part in parts if part for item in part.items()):
        if len(name) > 200 or not PARAMETER_NAME.fullmatch(name):
            raise UsageError(f"{name[:200]!r} cannot be a parameter's name.", cure="Use letters, digits, _ . and -.")
        if value is not None and values.setdefault(name, value) != value:
            raise UsageError(f"{name} is given twice.", cure="Keep one.")
    if len(values) > MOST_PARAMETERS:
        raise UsageError(f"A call takes up to {MOST_PARAMETERS:,} parameters.")
    return values


RETRY_SECONDS = 5


class Unauthenticated(GuzzleError):
    pass


_STATUSES: dict[type[GuzzleError], tuple[int, str]] = {
    Unauthenticated: (401, "No token, or one that is unknown or revoked."),
    Forbidden: (403, "The token's role does not allow it."),
    NoSuchRun: (404, "There is no such run or path."),
    TooLarge: (413, "The body is too large."),
    QueueFull: (429, "The queue is full."),
    RepositoryUnavailable: (503, "The repository cannot be reached."),
    UsageError: (400, "The call is wrong: a value, or a name that the home does not have."),
    GuzzleError: (422, "The call was understood, and failed."),
}
"""The HTTP status of each error class. Subclasses come before their bases."""
REFUSALS: dict[int | str, dict[str, Any]] = {status: {"description": text} for status, text in _STATUSES.values()}


class Reply(JSONResponse):
    """JSON as `--json` prints it, with secrets masked."""

    def render(self, content: Any) -> bytes:
        return as_json(content).encode(errors="backslashreplace")


def refusal(error: GuzzleError) -> Reply:
    status = next(status for kind, (status, _) in _STATUSES.items() if isinstance(error, kind))
    retry = {"Retry-After": str(RETRY_SECONDS)}
    # Basic is accepted and not offered: a browser would ask for it, and then send it on any site's behalf.
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(status)
    result = {"result": error.result.to_json()} if isinstance(error, CommandFailed) else {}
    return Reply(error.to_json() | result, status, headers)
