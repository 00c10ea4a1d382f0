"""The fields for a run's `key=value` words: its parameters, and its batch context."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from guzzle_magic.errors import GuzzleError
from guzzle_widgets import look
from guzzle_widgets.desk import Desk, assignments


class ParameterFields:
    """What was typed is remembered by name, so one business date serves job after job."""

    def __init__(self, desk: Desk, on_change: look.Action = lambda: None) -> None:
        self._desk, self._on_change = desk, on_change
        self._typed: dict[str, str] = {}
        self._shown: dict[str, Any] = {}
        self.widget = look.fields()

    def in_a_row(self, title: str) -> look.Widget:
        return look.row(look.text(title, "hint"), self.widget, classes="preview-with")

    def show(self, kind: str, name: str, *context: str, always: Collection[str] = (), draft: str | None = None) -> None:
        found: dict[str, Any] = {key: {"name": key, "default": None, "is_secret": False} for key in always}
        with suppress(GuzzleError):  # The run itself says what is wrong with the file.
            if name:
                words = ["config", "parameters", kind, name, *context, *self._desk.in_environment]
                found |= {parameter["name"]: parameter for parameter in self._desk.call(words, draft).to_json()}
        if found != self._shown:
            self._shown = found
            look.fill(self.widget, [self._field(**parameter) for parameter in found.values()])

    def words(self) -> list[str]:
        return assignments(**{name: self._typed.get(name) for name in self._shown})

    def _field(self, name: str, default: str | None, is_secret: bool) -> look.Widget:
        def store(value: str) -> None:
            self._typed[name] = value.strip()
            self._on_change()

        if is_secret:
            hint = "From the environment." if default else "Set it in the environment, as a reference to a secret."
            return look.field(name, look.text_box(disabled=True, placeholder=default or ""), hint)
        example, hint = default or "", "From the environment, unless given here." if default is not None else "Needed."
        if name == "business_date" and default is None:
            example, hint = "yyyy-mm-dd", "By default, now."
        return look.field(name, look.text_box(self._typed.get(name, ""), store, placeholder=example), hint)


class ContextChoice:
    def __init__(self, desk: Desk, on_change: look.Action) -> None:
        self._desk = desk
        self._contexts: dict[str, Any] = {}
        self._dropdown = look.dropdown([], on_change=lambda _: on_change())
        self.widget = look.field("Context", self._dropdown, classes="long")

    def refresh(self) -> None:
        batches: Any = self._desk.call(["batches", "limit=1", *self._desk.in_environment])
        self._contexts = {" ".join(assignments(**each["context"])): each for each in batches.contexts}
        look.offer(self._dropdown, list(self._contexts), self._dropdown.value)

    @property
    def stages(self) -> list[str]:
        """Empty where the home has no context."""
        return list(self._contexts[self._dropdown.value]["stages"]) if self._contexts else []

    @property
    def words(self) -> list[str]:
        return assignments(**self._contexts[self._dropdown.value]["context"]) if self._contexts else []
