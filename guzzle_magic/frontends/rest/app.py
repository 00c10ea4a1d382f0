"""Puts the routes, the guards and the error replies together."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guzzle_magic.config.validation import explain
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.frontends.rest.access import HEALTH, SECURITY_SCHEMES, RequireToken
from guzzle_magic.frontends.rest.bodies import MOST_BYTES, REFUSALS, Reply, refusal
from guzzle_magic.frontends.rest.command_routes import UPLOAD_PATH, command_routes, upload_route
from guzzle_magic.frontends.rest.guzzle_routes import guzzle_routes
from guzzle_magic.frontends.rest.service import Service


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = SECURITY_SCHEMES
        return schema | {"security": [{name: []} for name in SECURITY_SCHEMES]}


def build_app(service: Service) -> FastAPI:
    app = _Api(
        title="guzzle-magic",
        version=version("guzzle-magic"),
        docs_url=None,  # Their pages load scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (GuzzleError, RequestValidationError, HTTPException, ClientDisconnect), _refuse
        ),
    )
    app.add_middleware(_BodiesAreSmallJson)
    app.add_middleware(RequireToken, root=service.root)

    @app.get(HEALTH, openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """The one call that needs no token."""
        return {"status": "UP"}

    for routes in (guzzle_routes, upload_route, command_routes):
        app.include_router(routes(service), responses=REFUSALS)
    return app


class _BodiesAreSmallJson:
    """Limits a body's size and reads it as JSON, even where `curl -d` labels it a form. Uploads are exempt."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:  # Starlette's own limit refuses in plain text.
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MOST_BYTES:
                raise HTTPException(413, f"The body is over {MOST_BYTES // 10**6} MB")
            return message

        if scope["path"].startswith(UPLOAD_PATH):
            await self._app(scope, receive, send)
        else:
            MutableHeaders(scope=scope)["content-type"] = "application/json"
            await self._app(scope, limited, send)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Reply(GuzzleError(f"{error.detail}.").to_json(), error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return refusal(UsageError(" ".join(_problems(list(error.errors())))))
    return refusal(error if isinstance(error, GuzzleError) else UsageError("The body broke off."))


def _problems(details: list[Any]) -> list[str]:
    if broken := next((detail for detail in details if detail["type"] == "json_invalid"), None):
        return [f"The body is not JSON: {broken['ctx']['error']} at character {broken['loc'][1]}."]
    return [f"{'.'.join(map(str, key[1:] or key))}: {message[:500]}" for key, message in explain(details)]
