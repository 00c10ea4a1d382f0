"""A route for each command that declares a role, a plugin's included, and one that receives an uploaded file."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated, Any, get_origin

from anyio import open_file, to_thread
from fastapi import APIRouter, Query, Request
from pydantic import Field, create_model

from guzzle_magic.commands.base import Command
from guzzle_magic.display.consent import ConsentNeeded
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.frontends.rest.access import CallersSession, needs
from guzzle_magic.frontends.rest.bodies import Flat, Names, Reply, Value, merged
from guzzle_magic.frontends.rest.service import IdempotencyKey, Service
from guzzle_magic.orchestration.uploads.template import read_template
from guzzle_magic.plugins.registry import COMMANDS


def command_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/commands", tags=["Commands"])
    for name in COMMANDS.entry_points():
        try:
            command = COMMANDS.load(name)
        except GuzzleError as error:
            logging.getLogger(__name__).warning("%s", error)
            continue
        if command.role:
            _add_route(router, service, name, command)
    return router


def _add_route(router: APIRouter, service: Service, name: str, command: Command[Any]) -> None:
    body = _body_model(name, command)

    @router.post(f"/{name.replace(' ', '/')}", summary=name, description=command.summary, **needs(str(command.role)))
    async def call(
        session: CallersSession,
        values: body | None = None,  # type: ignore[valid-type]
        idempotency_key: IdempotencyKey = None,
    ) -> Reply:
        given: Flat = values or Flat()
        placed = given.model_dump(include=set(body.model_fields) - {"parameters"}, exclude_none=True)
        try:
            if command.outline:
                return Reply(await service.queue(session, name, placed, given.given(), idempotency_key))
            result = await service.call(session, name, placed, given.given())
        except ConsentNeeded as refusal:
            result = refusal.result
        # As a shell's exit status does, 409 keeps a plan from passing for done work.
        if proposal := result.proposal:
            message = f'{proposal.asks} Send "confirm": "{proposal.fingerprint}", or "yes": true for any plan.'
            planned = {"status": "PLANNED", "message": message, "fingerprint": proposal.fingerprint}
            return Reply(planned | {"result": result.to_json()}, 409)
        return Reply(result.to_json())


def _body_model(name: str, command: Command[Any]) -> type[Flat]:
    """The command's arguments as text. Its own model checks them next, as it does those of a shell."""
    fields: dict[str, Any] = {}
    for key, field in command.arguments.model_fields.items():
        kind: Any = Names | None if get_origin(field.annotation) is tuple else Value
        if key != "parameters":
            fields[key] = kind, Field(... if field.is_required() else None, description=field.description)
    return create_model(f"{name.title().replace(' ', '')}Arguments", __base__=Flat, **fields)


UPLOAD_PATH = "/api/uploads"
_FILE_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


def upload_route(service: Service) -> APIRouter:
    router, options = APIRouter(prefix=UPLOAD_PATH, tags=["Uploads"]), needs("operator")
    options["openapi_extra"]["requestBody"] = _FILE_BODY

    @router.put("/{template}/{file_name}", **options)
    async def upload(
        template: str,
        file_name: str,
        request: Request,
        session: CallersSession,
        again: Annotated[bool, Query(description="Accept content that has been uploaded before.")] = False,
        adds: Annotated[bool, Query(description="Its rows are new, and correct no earlier upload.")] = False,
        replaces: Annotated[str | None, Query(description="The upload whose rows it takes the place of.")] = None,
    ) -> Reply:
        """The body is the file itself. Further query parameters, such as environment, are the job's."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise UsageError("The body must be the file itself, not a form.", cure="With curl, use -T FILE.")
        answer = {"again": again, "adds": adds, "replaces": replaces}
        given = merged(*({name: value} for name, value in request.query_params.multi_items() if name not in answer))
        limits = await to_thread.run_sync(lambda: read_template(session.home, template))
        limits.require_size(int(request.headers.get("content-length", 0)))
        with tempfile.TemporaryDirectory(prefix="guzzle-upload-") as folder:
            path, size = Path(folder, "body"), 0
            async with await open_file(path, "wb") as file:
                async for chunk in request.stream():
                    limits.require_size(size := size + len(chunk))
                    await file.write(chunk)
            placed = {"template": template, "file": str(path), "file_name": file_name, **answer}
            return Reply((await service.call(session, "upload add", placed, given)).to_json())

    return router
