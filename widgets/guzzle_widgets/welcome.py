"""What the forms show while there is no home."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Page


class WelcomePage(Page):
    def __init__(self, desk: Desk, on_ready: look.Action) -> None:
        self._desk, self._on_ready, self._console = desk, on_ready, Console(desk)
        self._named = desk.session.home_path or os.environ.get("GUZZLE_HOME")
        self._folder = look.text_box(str(self._named or "guzzle_home"))
        choices = look.card(
            "Make or open a home",
            look.fields(look.field("Folder", self._folder, "It is found again from here.", classes="long")),
            look.row(
                look.button("Start empty", lambda: self._make("init", "home"), "primary"),
                look.button("Start from the demo", lambda: self._make("demo")),
                look.button("Open", self._open),
            ),
            hint="A home is the folder of your connections and jobs. There is none here or above.",
        )
        self.widget = look.column(choices, self._console.widget)

    @property
    def _chosen(self) -> str:
        return str(self._folder.value).strip() or "."

    def _make(self, *words: str) -> None:
        if self._console.run([*words, self._chosen]):
            self._open()

    def _open(self) -> None:
        if self._console.run(["open", "home", self._chosen]):
            if self._named:  # It outranks the home that was opened.
                self._desk.session = replace(self._desk.session, home_path=Path(self._chosen).expanduser().resolve())
            self._on_ready()
