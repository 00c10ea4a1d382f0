"""A route for each command that declares a role, a plugin's included."""

import logging
from typing import Any, get_origin

from fastapi import APIRouter
from pydantic import Field, create_model

from guzzle_magic.commands.base import Command
from guzzle_magic.display.consent import ConsentNeeded
from guzzle_magic.errors import GuzzleError
from guzzle_magic.frontends.rest.access import CallersSession, needs
from guzzle_magic.frontends.rest.bodies import Flat, Names, Value
from guzzle_magic.frontends.rest.replies import Reply
from guzzle_magic.frontends.rest.service import IdempotencyKey, Service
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
