"""`guzzle serve`."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.config.model import KeyPath
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import ConfigError
from guzzle_magic.runtime.session import Session


class ServeArguments(Arguments):
    host: str = Field("127.0.0.1", description="The address to listen on. By default, only this machine can call.")
    port: int = Field(8080, ge=0, le=65535, description="With 0, any free one.")
    workers: int = Field(2, ge=0, le=64, description="How many runs go on at once, each in a process of its own.")
    queue: int = Field(1000, ge=1, description="How many runs may wait or run before calls get 429.")
    certfile: str | None = Field(None, description="A PEM certificate chain, to serve HTTPS.")
    keyfile: str | None = Field(None, description="Its private key, if that is not in the same file.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.keyfile and not self.certfile:
            yield ("keyfile",), "This goes with certfile."


@command(ServeArguments)
def serve(session: Session, arguments: ServeArguments) -> Result:
    """Serve the REST API, work off its queue and fire the schedules, until stopped."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "cronsim"))):
        raise ConfigError("The server's libraries are missing.", cure="Install guzzle-magic with its `server` extra.")
    if session.home.settings.repository.schema_:
        raise ConfigError(
            "The server cannot use a Delta repository: every call would wait for Spark.",
            where="conf/guzzle.yml",
            cure="Give `repository` a PostgreSQL or SQLite `url`.",
        )
    from guzzle_magic.frontends.rest.server import serve_until_stopped

    serve_until_stopped(session, **arguments.model_dump())
    return Message("The server has stopped. Runs that still wait go on at its next start.")
