"""Results and errors as HTTP replies."""

from __future__ import annotations

from typing import Any

from fastapi.responses import JSONResponse

from guzzle_magic.commands.dispatch import as_json
from guzzle_magic.commands.history import NoSuchRun
from guzzle_magic.errors import CommandFailed, GuzzleError, UsageError
from guzzle_magic.orchestration.uploads.template import TooLarge
from guzzle_magic.repository.backend import RepositoryUnavailable
from guzzle_magic.repository.run_queue import QueueFull
from guzzle_magic.runtime.session import Forbidden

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
"""The most particular kinds come first."""
REFUSALS: dict[int | str, dict[str, Any]] = {status: {"description": text} for status, text in _STATUSES.values()}


class Reply(JSONResponse):
    """Written as `--json` writes, so with secrets masked."""

    def render(self, content: Any) -> bytes:
        return as_json(content).encode(errors="backslashreplace")


def refusal(error: GuzzleError) -> Reply:
    status = next(status for kind, (status, _) in _STATUSES.items() if isinstance(error, kind))
    retry = {"Retry-After": str(RETRY_SECONDS)}
    # Basic is accepted and not offered: a browser would ask for it, and then send it on any site's behalf.
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(status)
    result = {"result": error.result.to_json()} if isinstance(error, CommandFailed) else {}
    return Reply(error.to_json() | result, status, headers)
