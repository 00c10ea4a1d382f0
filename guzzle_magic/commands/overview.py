"""The state of the whole warehouse."""

from __future__ import annotations

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.display.results import Result
from guzzle_magic.runtime.session import Session


class OverviewArguments(WithParameters):
    group: str | None = Field(None, description="Only the jobs of this job group.")
    quick: bool = Field(False, description="Go by the last runs alone, and do not check what is out of date.")


@command(OverviewArguments, role="contributor")
def overview(session: Session, arguments: OverviewArguments) -> Result:
    """Show which jobs are fresh, out of date, running or failed."""
    from guzzle_magic.lineage.overview import read_overview

    return read_overview(session, arguments.parameters, arguments.group, plans=not arguments.quick)
