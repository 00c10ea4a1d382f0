"""`undo` and `replay`."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, create_model

from guzzle_magic.commands.base import Confirmable, WithParameters, command
from guzzle_magic.commands.listings import Id, WrittenDate
from guzzle_magic.commands.parser import refuse_unused
from guzzle_magic.display.results import Result
from guzzle_magic.orchestration.batch_contexts import split_names
from guzzle_magic.runtime.session import Session


class UndoArguments(Confirmable, WithParameters):
    positional = ("id",)

    id: tuple[Id, ...] = Field(min_length=1, description="Runs of jobs, groups or stages, or batches.")


@command(UndoArguments, role="contributor")
def undo(session: Session, arguments: UndoArguments) -> Result:
    """Put a run's or a batch's tables, rejects, loaded files and watermarks back as they were."""
    from guzzle_magic.repair import undo

    return undo.undo(session, arguments.id, arguments.parameters, arguments.consent)


class _ReplayOptions(Confirmable, WithParameters):
    model_config = ConfigDict(populate_by_name=False)  # Or Pydantic 2.8 fails on a field named `from`.
    positional = ("context",)

    context: tuple[str, ...] = Field((), description="The context's values. COLUMN=VALUE works too.")
    undo: Annotated[tuple[Id, ...], BeforeValidator(split_names)] = Field(
        (), description="Other runs that have written to the same tables since, to be taken back too."
    )
    stage: str = Field("", description="Only these stages, such as FND,OUT. By default, all that had run.")
    anyway: bool = Field(False, description="Go on although an input is gone or a table cannot go back.")


# `from` is a keyword, so a class body cannot declare it.
_SINCE = {"from": (WrittenDate, Field(description="The first business date to run again."))}
ReplayArguments = create_model("ReplayArguments", __base__=_ReplayOptions, **_SINCE)  # type: ignore[call-overload]


@command(ReplayArguments, role="contributor")
def replay(session: Session, arguments: _ReplayOptions) -> Result:
    """Rewind a context to before a date, and run its batches since then again."""
    from guzzle_magic.repair import replay

    refuse_unused(
        session, arguments, ("to", "end_date"), "It runs every date from `from` on, as each builds on the last."
    )
    request = replay.ReplayRequest(
        getattr(arguments, "from"), arguments.context, arguments.undo, arguments.anyway, arguments.stage
    )
    return replay.replay(session, request, arguments.parameters, arguments.consent)
