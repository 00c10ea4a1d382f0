"""Any name may be a parameter, so an option that a command lacks would be taken in silence."""

from __future__ import annotations

from collections.abc import Collection

from guzzle_magic.commands.base import WithParameters
from guzzle_magic.errors import UsageError
from guzzle_magic.jobs.session import Session


def refuse_unused(session: Session, arguments: WithParameters, names: Collection[str], cure: str) -> None:
    for name in arguments.parameters:
        if name in names and not session.home.refers_to(name):
            raise UsageError(f"'{name}' is no option of this command, and no file refers to it.", cure=cure)


def refuse_wish_for_preview(session: Session, arguments: WithParameters) -> None:
    refuse_unused(session, arguments, ("dry_run", "dryrun", "preview"), "To write nothing, use `preview job`.")
