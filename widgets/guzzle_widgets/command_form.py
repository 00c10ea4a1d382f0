"""A form for any command, derived from its arguments' model."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from guzzle_magic.commands.base import WithParameters
from guzzle_magic.config.model import Model
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Page
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.sections import Editor
from guzzle_widgets.editor.shapes import keys_of
from guzzle_widgets.editor.slots import DraftSlot


class CommandPage(Page):
    def __init__(self, desk: Desk, name: str, given: Mapping[str, str] | None = None) -> None:
        self._desk, self._name, self._command = desk, name, COMMANDS.load(name)
        self._console = Console(desk, fields=labels_of(self._command.arguments))
        self._draft = DraftSlot(dict(given or {}), self._propose)
        self._editor, self._arguments = Editor(Offers(desk)), look.column()
        run = look.button("Run", self._run, "primary")
        self.widget = look.column(
            look.card(name, self._arguments, hint=self._command.summary),
            look.row(run),
            self._console.widget,
            classes="roomy",
        )

    def enter(self, **subject: str) -> None:
        """The fields are drawn anew, since the names and paths to pick from may have changed."""
        self._editor = Editor(Offers(self._desk), on_submit=self._run)
        look.fill(self._arguments, [self._editor.section(self._draft, self._command.arguments)])
        self._propose()

    def _propose(self) -> None:
        self._console.propose(*self._call())

    def _run(self) -> None:
        if self._editor.is_readable(self._console.complain):
            self._console.start(*self._call())

    def _call(self) -> tuple[list[str], str | None]:
        model, values = self._command.arguments, dict(self._draft.values)
        cell = values.pop(model.cell, None)
        if "ask" in model.model_fields:
            values["ask"] = "true"
        if self._desk.environment and "environment" in model.model_fields:
            values.setdefault("environment", self._desk.environment)
        elif self._desk.environment and issubclass(model, WithParameters):
            values["parameters"] = {"environment": self._desk.environment, **values.get("parameters", {})}
        return list(command_words(self._name, values)), cell


def labels_of(model: type[Model]) -> dict[str, str]:
    return {key.name: key.label for key in keys_of(model)}


def command_words(name: str, given: Mapping[str, Any]) -> Iterator[str]:
    command, values = COMMANDS.load(name), dict(given)
    flags = {key.name for key in keys_of(command.arguments) if key.shape.kind == "flag"}
    yield from name.split()
    for key in command.arguments.positional:
        value = values.pop(key, [])
        yield from [value] if isinstance(value, str) else value
    yield from (f"{key}={value}" for key, value in values.pop("parameters", {}).items())
    for key, value in values.items():
        flag = f"--{key.replace('_', '-')}"
        if key in flags and value == "true":
            yield flag
        elif value:
            yield from (flag, _as_text(value)) if command.parser else (f"{key}={_as_text(value)}",)


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return value if isinstance(value, str) else ",".join(value)
