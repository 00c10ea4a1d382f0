"""Renaming and deleting the home's files."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from guzzle_magic.authoring.editing.kinds import KINDS, RenamedKind
from guzzle_magic.authoring.editing.renaming import plan_deletion, plan_rename
from guzzle_magic.commands.base import Confirmable, command
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import counted, listing
from guzzle_magic.runtime.session import Session


class RenameArguments(Confirmable):
    positional = ("kind", "name", "new_name")

    kind: RenamedKind = Field(description="The kind of file.")
    name: str = Field(description="Its name.")
    new_name: str = Field(description="Its new name.")


@command(RenameArguments)
def rename(session: Session, arguments: RenameArguments) -> Result:
    """Rename a job, group or connection, and mend what refers to it. Its load state is kept."""
    plan = plan_rename(session.home, KINDS[arguments.kind], arguments.name, arguments.new_name)
    plan.carry_out(arguments.consent)
    mended = counted(len(plan.references), "reference")
    return Message(f"Renamed {arguments.name} to {arguments.new_name}, and mended {mended}.")


class DeleteArguments(Confirmable):
    positional = ("kind", "name")

    kind: Literal[RenamedKind, "environment", "upload_template"] = Field(description="The kind of file.")
    name: str = Field(description="Its name.")


@command(DeleteArguments)
def delete(session: Session, arguments: DeleteArguments) -> Result:
    """Delete a job, group or connection, after showing what refers to it. Its tables and load state stay."""
    plan = plan_deletion(session.home, KINDS[arguments.kind], arguments.name)
    plan.carry_out(arguments.consent)
    left = dict.fromkeys(session.home.relative(one.path) for one, _ in plan.references if one.path not in plan.texts)
    return Message(f"Deleted {arguments.name}." + (f" It is still named in {listing(left)}." if left else ""))
