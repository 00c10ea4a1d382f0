"""Authenticates a caller by token, and checks their role."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Depends, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from guzzle_magic.errors import GuzzleError
from guzzle_magic.frontends.rest.bodies import Unauthenticated, refusal
from guzzle_magic.repository.backend import RepositoryUnavailable
from guzzle_magic.repository.tokens import Tokens
from guzzle_magic.runtime.session import Caller, Forbidden, Role, Session

HEALTH = "/health"
SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, and the token as the password."},
}


class RequireToken:
    """Middleware, so that no route can forget it and no body is read before its caller is authenticated."""

    def __init__(self, app: ASGIApp, root: Path) -> None:
        self._app, self._root = app, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["path"] != HEALTH:
            try:
                caller = await to_thread.run_sync(self._caller, Headers(scope=scope).get("authorization", ""))
                scope["guzzle.session"] = Session(self._root, caller=caller)
            except GuzzleError as error:
                answer = refusal(error)
        await answer(scope, receive, send)

    def _caller(self, authorization: str) -> Caller:
        if not (text := _token_in(authorization)):
            raise Unauthenticated(
                "This call has no token.", cure="Send `Authorization: Bearer TOKEN`, or the token as Basic's password."
            )
        try:
            token = Session(self._root).repository.part(Tokens).find(text)
        except GuzzleError as error:
            # Its message names servers and files, and the caller is not authenticated yet.
            raise RepositoryUnavailable("Tokens cannot be checked just now.", cure="Call again later.") from error
        if token is None:
            raise Unauthenticated("This token is unknown or revoked.", cure="`guzzle token create` makes one.")
        return Caller(token.name, Role(token.role))


def _token_in(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return credentials.strip() if scheme.lower() == "bearer" else ""


def needs(role: str) -> dict[str, Any]:
    """The options of a route that this role, and those above it, may call."""

    async def check(session: CallersSession) -> None:
        if not session.caller.has(role):
            raise Forbidden(
                f"This needs the {role} role, and the token '{session.caller.name}' is {session.caller.role}."
            )

    return {"dependencies": [Depends(check)], "openapi_extra": {"x-role": role}}


async def _session(request: Request) -> Session:
    return request.scope["guzzle.session"]


CallersSession = Annotated[Session, Depends(_session)]
