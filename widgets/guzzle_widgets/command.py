"""`%guzzle ui`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError, nearest
from guzzle_magic.plugins.registry import COMMANDS, FORMS
from guzzle_magic.runtime.session import Session
from guzzle_widgets.desk import Desk, Form

if TYPE_CHECKING:
    from guzzle_widgets.app import App


@dataclass(frozen=True, repr=False)
class Ui(Result):
    """Widgets where there is a kernel, and elsewhere a table of the commands that do the same."""

    desk: Desk
    forms: Mapping[str, Form]

    @cached_property
    def app(self) -> App:
        from guzzle_widgets.app import App

        return App(self.desk, self.forms)

    def to_json(self) -> list[dict[str, str]]:
        return [{"form": name, "for": form.summary, "commands": form.commands} for name, form in self.forms.items()]

    def blocks(self) -> Iterable[Block]:
        yield Heading("Forms")
        yield Paragraph("They need a notebook with a running kernel: `%guzzle ui [FORM]`. Commands do the same.")
        yield Grid.of(self.to_json())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from guzzle_widgets import look

        return look.mime_bundle(self.app.widget)


class UiArguments(Arguments):
    positional = ("form",)

    form: tuple[str, ...] = Field((), description="One tab, or the words of any command. By default, all tabs.")
    environment: str | None = Field(None, description="The environment that is chosen at first.")


@command(UiArguments)
def ui(session: Session, arguments: UiArguments) -> Ui:
    """Show forms to set up, run and monitor jobs, in a notebook."""
    name = " ".join(arguments.form)
    forms = {name: _one_form(name)} if name else _all_forms()
    return Ui(Desk(session, arguments.environment or session.defaults.get("environment")), forms)


def _all_forms() -> dict[str, Form]:
    return dict(sorted(FORMS.working().items(), key=lambda entry: entry[1].position))


def _one_form(name: str) -> Form:
    from guzzle_widgets.command_form import CommandPage

    if name in FORMS.entry_points():
        return FORMS.load(name)
    if name in COMMANDS.entry_points():
        return Form(name, COMMANDS.load(name).summary, name, partial(CommandPage, name=name), needs_home=False)
    raise UsageError(f"There is no form '{name}'.", cure=nearest(name, FORMS.entry_points()))
