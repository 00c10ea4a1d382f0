"""The list from which a file is chosen."""

from __future__ import annotations

from collections.abc import Sequence

from guzzle_widgets import look

SHOWN_ROWS = 14


class NameList:
    def __init__(self, noun: str, on_choice: look.OnChange, on_new: look.Action) -> None:
        self._names: Sequence[str] = ()
        self._chosen: str | None = None
        self._on_choice = on_choice
        self._filter = look.text_box("", lambda _: self._draw(), placeholder="Filter", continuous_update=True)
        self._select = look.select(self._on_click, SHOWN_ROWS)
        self.widget = look.column(look.button(f"New {noun}", on_new), self._filter, self._select, classes="tight")

    def show(self, names: Sequence[str], chosen: str | None) -> None:
        self._names = names
        look.show(self._filter, len(names) > SHOWN_ROWS)
        look.show(self._select, bool(names))
        self.choose(chosen)

    def choose(self, name: str | None) -> None:
        self._chosen = name
        self._draw()

    def _on_click(self, name: str | None) -> None:
        if name is not None:
            self._chosen = name
            self._on_choice(name)

    def _draw(self) -> None:
        names = [name for name in self._names if self._filter.value.lower() in name.lower()]
        look.offer(self._select, names, self._chosen, or_first=False)
