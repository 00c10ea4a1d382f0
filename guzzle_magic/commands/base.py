"""How a command is declared. The name of its entry point is the words that call it, such as `run job`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from guzzle_magic.config.model import Model
from guzzle_magic.display.consent import Consent
from guzzle_magic.display.results import Result
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.runtime.scope import Scope


class Arguments(Model):
    """A field is given as `key=value` or `--key value`, or by its place among the bare words."""

    positional: ClassVar[tuple[str, ...]] = ()
    """The fields that take the bare words. A tuple field takes all that remain."""
    cell: ClassVar[str | None] = None
    """The field that takes a `%%guzzle` cell's body, or standard input."""


class WithParameters(Arguments):
    parameters: dict[str, str] = Field({}, description="Any further key=value, such as environment or business_date.")


class JobArguments(WithParameters):
    positional = ("name",)

    name: str = Field(description="The job.")


class Confirmable(Arguments):
    """For a command that shows a plan before it destroys or repeats something."""

    confirm: str | None = Field(None, description="The fingerprint of the plan to carry out. Another plan is refused.")
    yes: bool = Field(False, description="Carry out the plan, whatever it is. For scripts.")

    @property
    def consent(self) -> Consent:
        return Consent(self.yes, self.confirm)


CONSENT_KEYS = ("confirm", "yes", "ask")
"""The arguments that say how consent is given, and not what is to be done."""

A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class RunOutline:
    """What is known of a run before it starts."""

    name: str
    module: str
    scope: Scope
    resume_key: str | None = None


@dataclass(frozen=True)
class Command(Generic[A]):
    arguments: type[A]
    handler: Callable[[Session, A], Result]
    parser: Callable[[Sequence[str]], A] | None = None
    """Replaces the default parser, for a command that keeps another tool's flags."""
    role: str | None = None
    """The lowest role that may call it over REST. None keeps it off the API."""
    outline: Callable[[Session, A], RunOutline] | None = None
    """Checks the arguments and describes the run without starting it. REST queues a command that has this."""

    @property
    def summary(self) -> str:
        return (self.handler.__doc__ or "").strip().split("\n")[0]


def command(arguments: type[A], **options: Any) -> Callable[[Callable[[Session, A], Result]], Command[A]]:
    return lambda handler: Command(arguments, handler, **options)
