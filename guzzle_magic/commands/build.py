"""Running the jobs that are out of date."""

from __future__ import annotations

from pydantic import Field

from guzzle_magic.commands.base import Confirmable, WithParameters, command
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session


class BuildArguments(Confirmable, WithParameters):
    positional = ("selector",)

    selector: tuple[str, ...] = Field((), description="Each is name, name+, +name or tag:NAME. By default, every job.")
    dry_run: bool = Field(False, description="Say what would run and why. Run nothing.")
    full_refresh: bool = Field(False, description="Run every selected job, and start appends and merges again.")
    parallel: int | None = Field(None, ge=1, le=256, description="How many jobs run at once. By default, one a core.")


@command(BuildArguments, role="contributor")
def build(session: Session, arguments: BuildArguments) -> Result:
    """Run the jobs that are out of date, in dependency order."""
    from guzzle_magic.orchestration.build import runner

    if "guzzle.ingestion.load_type" in arguments.parameters:
        raise UsageError("A build takes no guzzle.ingestion.load_type.", cure="Use --full-refresh.")
    parallel = arguments.parallel or runner.PARALLEL
    request = runner.BuildRequest(arguments.selector, arguments.dry_run, arguments.full_refresh, parallel)
    return runner.build(session, request, arguments.parameters, arguments.consent)
