"""Chooses one of the home's batch contexts."""

from __future__ import annotations

from typing import Any

from guzzle_widgets import look
from guzzle_widgets.desk import Desk, assignments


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
