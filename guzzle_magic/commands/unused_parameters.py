"""Refuses options of other tools, such as dry_run, which would otherwise pass silently as parameters."""

from __future__ import annotations

from collections.abc import Collection

from guzzle_magic.commands.base import WithParameters
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session


def refuse_unused(session: Session, arguments: WithParameters, names: Collection[str], cure: str) -> None:
    for name in arguments.parameters:
        if name.lower().replace("-", "_") in names and not session.home.refers_to(name):
            raise UsageError(f"'{name}' is no option of this command, and no file refers to it.", cure=cure)


def refuse_missing_options(session: Session, arguments: WithParameters) -> None:
    refuse_unused(session, arguments, ("dry_run", "dryrun", "preview"), "To write nothing, use `preview job`.")
    refuse_unused(session, arguments, ("select",), "To run some of the jobs, run each, or list them in a group.")
    refuse_unused(
        session,
        arguments,
        ("full_refresh", "fullrefresh"),
        "guzzle.ingestion.load_type=F reads the whole source. To replace the table's rows, use operation overwrite.",
    )
