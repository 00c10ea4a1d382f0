"""Loads a folder once, or watches it with a live view and Stop."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.results import LiveResult
from guzzle_magic.system.host import is_on_databricks
from guzzle_widgets import background, look
from guzzle_widgets.console import REFRESH_SECONDS, Console, as_blocks
from guzzle_widgets.desk import Desk, Form, Page
from guzzle_widgets.editor.controls import Picker
from guzzle_widgets.editor.offers import Offers

BIGQUERY = "BigQuery"
_SWITCHES = {"Detect column types": "-a", "Partition by the file's date": "-n", "Each load replaces the rows": "-o"}


class LiveView:
    def __init__(self, stream: LiveResult, on_end: look.Action = lambda: None) -> None:
        self._stream, self._on_end = stream, on_end
        self._report = look.markup(as_blocks(stream))
        self._stop = look.button("Stop", self._ask_to_stop, "danger")
        self._controls = look.row(self._stop)
        self.widget = look.column(self._controls, self._report, classes="tight")
        background.start(self._follow, "guzzle-tail-view", self.widget, stream.ask_to_stop)

    def _ask_to_stop(self) -> None:
        self._stop.disabled = True
        self._stream.ask_to_stop()

    def _follow(self) -> None:
        while self._stream.is_running:
            self._report.value = as_blocks(self._stream)
            time.sleep(REFRESH_SECONDS)
        self._report.value = as_blocks(self._stream)
        look.show(self._controls, False)
        self._on_end()


class TailPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._boxes: dict[str, look.Widget] = {}
        self._pickers: list[Picker] = []
        self._labels = {"--endpoint": "Destination", "--window": "Window, in seconds", "-V": "Check the rule"}
        self._labels |= {flag: label for label, flag in _SWITCHES.items()}
        self._endpoint = look.dropdown([], on_change=lambda _: self._propose())
        self._switches = [look.checkbox(label, False, lambda _: self._propose()) for label in _SWITCHES]
        self._kind = look.Switch({"table": "One table", "rule": "A rule file"}, lambda _: self._propose())
        self._google = [self._field("Project", "-p"), self._field("Staging bucket", "-b", "PROJECT_bqtail")]
        self._rule = look.fields(self._field("Rule file", "-r", "orders.yaml", "long", endings=".yaml,.yml,.json"))
        self._table = look.column(
            look.fields(
                self._field("Table", "-d", "sales.orders", "long"),
                self._field("Files that end in", "-S", ".csv"),
                self._field("One row for each", "-D", "order_id", hint="Within one load, not across loads."),
                self._field("Window, in seconds", "-w"),
            ),
            look.row(*self._switches, classes="switches"),
        )
        source = self._field("Folder or file", "-s", "data/inbox or gs://bucket/folder", "long", endings="/")
        self._buttons = [
            look.button("Load once", lambda: self._console.launch(self._words()), "primary"),
            look.button("Watch", self._watch, tooltip="Keep loading new files"),
            look.button("Check the rule", lambda: self._console.run([*self._words(), "-V"])),
        ]
        self._console, self._live = Console(desk, fields=self._labels), look.column()
        self._is_watching = False
        self.widget = look.column(
            look.card("From and to", look.fields(source, look.field("Destination", self._endpoint), *self._google)),
            look.card("Rule", self._kind.widget, self._table, self._rule),
            look.row(*self._buttons),
            self._console.widget,
            self._live,
        )

    def enter(self, **subject: str) -> None:
        choices = [*self._desk.names("endpoint", "delta"), *self._desk.names("logical_endpoint", "delta"), BIGQUERY]
        look.offer(self._endpoint, list(dict.fromkeys(choices)), self._endpoint.value)
        for picker in self._pickers:
            picker.update()
        self._propose()

    def _field(
        self, label: str, flag: str, example: str = "", classes: str = "", hint: str = "", endings: str = ""
    ) -> look.Widget:
        """With `endings`, the value is a path that can be picked."""
        self._labels[flag] = label
        self._boxes[flag] = control = look.text_box("", lambda _: self._propose(), placeholder=example)
        if endings:
            self._pickers.append(Picker(control, lambda: Offers(self._desk).paths(endings), adds=False))
            control = self._pickers[-1].widget
        return look.field(label, control, hint, classes=classes)

    def _words(self) -> list[str]:
        has_rule, is_bigquery = self._kind.value == "rule", self._endpoint.value == BIGQUERY
        flags = ["-s", *(["-r"] if has_rule else ["-d", "-S", "-D", "-w"]), *["-p", "-b"] * is_bigquery]
        words = ["tail"]
        for flag in flags:
            if value := self._boxes[flag].value.strip():
                words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        words += [_SWITCHES[box.description] for box in self._switches if box.value and not has_rule]
        return words if is_bigquery else [*words, "--endpoint", self._endpoint.value, *self._desk.in_environment]

    def _propose(self) -> None:
        look.show(self._rule, self._kind.value == "rule")
        look.show(self._table, self._kind.value != "rule")
        for field in self._google:
            look.show(field, self._endpoint.value == BIGQUERY)
        if not self._is_watching:
            self._console.propose(self._words())

    def _watch(self) -> None:
        if is_on_databricks():
            self._console.launch([*self._words(), "-X"])
            return
        stream = self._console.run([*self._words(), "-X", "--background"], render=lambda _: "")
        if isinstance(stream, LiveResult):
            self._set_watching(True)
            look.fill(self._live, [LiveView(stream, lambda: self._set_watching(False)).widget])

    def _set_watching(self, is_watching: bool) -> None:
        self._is_watching = is_watching
        for button in self._buttons:
            button.disabled = is_watching


def _live_view(stream: LiveResult) -> dict[str, Any]:
    view = look.column(look.stylesheet(), look.column(LiveView(stream).widget, classes="page"), classes="app flush")
    return look.mime_bundle(view)


@dataclass(frozen=True)
class TailForm(Form):
    live_view: Callable[[LiveResult], dict[str, Any]] = _live_view
    """What a cell shows for `%guzzle tail -X`."""


FORM = TailForm("Tail", "Load arriving files, once or as they come.", "tail", TailPage, 65)
