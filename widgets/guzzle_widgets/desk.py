"""The interface of a form: `Form` registers it, `Page` draws it, and `Desk` calls commands for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TYPE_CHECKING, Any

from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.display.results import Result
from guzzle_magic.events import Listener, ignore
from guzzle_magic.frontends.command_line import join_words
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_widgets.look import Widget


@dataclass
class Desk:
    """A form's only way to the home: the commands that a user could type."""

    session: Session
    environment: str | None = None
    go_to: Callable[..., None] = field(default=lambda form, **subject: None)
    """Opens another tab, on the subject that the keywords name."""

    @property
    def in_environment(self) -> list[str]:
        """The words that pass the chosen environment to a command."""
        return assignments(environment=self.environment)

    def call(
        self, words: Sequence[str], cell: str | None = None, listener: Listener = ignore, stop: Event | None = None
    ) -> Result:
        return call(replace(self.session, listener=listener, stop=stop or Event()), Line.of(words), cell)

    def ask(self, *words: str) -> Any:
        """What the command would print with --json."""
        return self.call(words).to_json()

    def names(self, kind: str, technology: str | None = None) -> list[str]:
        return [file["name"] for file in self.ask("config", "list", kind, *assignments(technology=technology))]

    def line(self, words: Sequence[str], cell: str | None = None) -> str:
        """What to paste into a cell to do the same."""
        home = ["--home", str(self.session.home_path)] if self.session.home_path else []
        line = join_words([*words, *home])
        return f"%guzzle {line}" if cell is None else f"%%guzzle {line}\n{cell.rstrip()}"


class Page:
    widget: Widget

    def enter(self, **subject: str) -> None:
        """Called whenever the page comes into view or the environment changes, since files and runs may have too."""

    def watches(self) -> Sequence[Sequence[str]]:
        """The words of quick commands. While the page is in view, a change in their answers calls `refresh`."""
        return []

    def refresh(self) -> None:
        """Called on a thread, at any time, so it leaves alone what the user has typed or chosen."""


@dataclass(frozen=True)
class Form:
    """A tab of `%guzzle ui`. Register one under the entry point group `guzzle_magic.forms`."""

    title: str
    summary: str
    commands: str
    """The commands that do the same, for a page that cannot show widgets."""
    page: Callable[[Desk], Page]
    position: int = 100
    needs_home: bool = True


def assignments(**values: object) -> list[str]:
    """`key=value` words for the values that are given."""
    return [f"{key}={value}" for key, value in values.items() if value]
