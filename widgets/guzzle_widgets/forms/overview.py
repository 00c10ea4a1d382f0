"""The first screen: the graph of sources, jobs and tables, and what is fresh."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.results import Result
from guzzle_magic.frontends.command_line import split_words
from guzzle_widgets import custom, look
from guzzle_widgets.console import THREAD_NAME, Console, told
from guzzle_widgets.desk import Desk, Form, Page, assignments
from guzzle_widgets.forms.overview_details import NodeDetails
from guzzle_widgets.graph_view import GraphList, GraphView
from guzzle_widgets.result_view import ResultView

ALL_JOBS = "All jobs"


class OverviewPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._console = desk, Console(desk)
        self._nodes: dict[str, Any] = {}
        self._chosen, self._asked_about = "", [""]
        self._loading = threading.Event()
        """Set to stop the loading that is under way."""
        self._one_at_a_time = threading.Lock()
        self._group = look.dropdown([], on_change=lambda _: self.refresh())
        self._parameters = look.text_box("", self._use_parameters, placeholder="business_date=2024-03-01 …")
        self._words: list[str] = []
        self._latest_day = ""
        self._as_of = look.button("", self._use_latest_day, "quiet hidden", "The latest business date that has run.")
        self._note, self._line = look.markup(classes="hint"), look.markup(classes="line")
        self._graph = (GraphView if custom.can_load() else GraphList)(self._choose)
        self._details = NodeDetails(desk, self._console, lambda: self._scope, self._build)
        self._build_all = look.button("Build", self._build, "primary", "Runs every job that is out of date.")
        scope = look.row(
            *(self._group, look.text("Parameters", "hint"), self._parameters, self._as_of),
            look.row(look.button("Check again", self.refresh), self._build_all, classes="end"),
            classes="scope",
        )
        self._empty = look.card(
            "No jobs yet",
            look.text("Put a file in `data/inbox` or add a connection, and make a job from it. It will appear here."),
            look.row(
                look.button("Make a job", lambda: desk.go_to("jobs"), "primary"),
                look.button("Add a connection", lambda: desk.go_to("connections")),
            ),
        )
        look.show(self._empty, False)
        self._content = look.column(
            *(scope, look.box([self._graph.widget, self._details.summary], "overview")),
            *(self._console.widget, self._note, self._details.widget, self._line),
        )
        self.widget = look.column(self._empty, self._content)

    def enter(self, **subject: str) -> None:
        groups = {"": ALL_JOBS} | {name: f"Group {name}" for name in self._desk.names("job_group")}
        look.offer(self._group, groups, self._group.value)
        self.refresh()

    @property
    def _scope(self) -> list[str]:
        return [*self._desk.in_environment, *self._words]

    def watches(self) -> list[list[str]]:
        return [["runs", *wanted, *self._desk.in_environment] for wanted in ([], ["status=RUNNING"])]

    def refresh(self) -> None:
        self._loading.set()
        self._loading = threading.Event()
        words = ["overview", *assignments(group=self._group.value), *self._scope]
        if words != self._asked_about:
            self._nodes, self._asked_about = {}, words
            self._note.value = "Reading the jobs…"
        self._line.value = f"<pre>{look.safe(self._desk.line(words))}</pre>"
        look.show(self._build_all, not self._group.value)
        threading.Thread(target=self._load, args=(words, self._loading), name=THREAD_NAME, daemon=True).start()

    def _load(self, words: list[str], stop: threading.Event) -> None:
        """Draws first and colours after, since a plan looks at every table."""
        with self._one_at_a_time:
            try:
                for options in (["--quick"], []):
                    if stop.is_set():
                        return
                    found = self._desk.call([*words, *options], stop=stop).to_json()
                    with look.changing:
                        if words == self._asked_about and (options or not stop.is_set()):
                            self._show(found, is_final=not options)
                    if any(node.get("state") == "running" for node in found["nodes"]):
                        self._note.value = "What is out of date is checked again when the running jobs have ended."
                        return
            except Exception as error:
                if not stop.is_set():
                    self._note.value = look.error_box(told(error))

    def _show(self, found: dict[str, Any], *, is_final: bool) -> None:
        earlier, self._nodes = self._nodes, {node["id"]: node for node in found["nodes"]}
        for key, node in self._nodes.items():
            if not is_final and node.get("state") == "unknown" and key in earlier:
                node |= self._until_checked(earlier[key], node["last_run"])
        boxes = ({key: node[key] for key in ("id", "label", "detail", "kind", "group")} for node in found["nodes"])
        states = {key: node["state"] for key, node in self._nodes.items() if "state" in node}
        self._graph.show(boxes, found["links"], states)
        self._note.value = look.prose(found["note"] if is_final else "Checking what is out of date…")
        is_empty = not self._nodes and not self._group.value
        look.show(self._empty, is_empty)
        look.show(self._content, not is_empty)
        self._offer_latest_day()
        self._choose(self._chosen)

    def _until_checked(self, old: dict[str, Any], last_run: dict[str, Any] | None) -> dict[str, str]:
        """A job keeps its state while it has not run again, and turns fresh as this page's build passes it."""
        if last_run == old["last_run"]:
            return {"state": old["state"], "reason": old["reason"]}
        return {"state": "fresh", "reason": "It has just been built."} if self._console.is_busy else {}

    def _offer_latest_day(self) -> None:
        """Without a business date a build is as of now, so jobs that load by the day all look out of date."""
        dates = (run["business_date"] for node in self._nodes.values() if (run := node.get("last_run")))
        self._latest_day = max((date.split()[0] for date in dates if date.endswith(" 00:00:00")), default="")
        self._as_of.description = f"As of {self._latest_day}"
        look.show(self._as_of, bool(self._latest_day) and "business_date" not in self._parameters.value)

    def _use_latest_day(self) -> None:
        self._parameters.value = f"business_date={self._latest_day} {self._parameters.value}".strip()

    def _choose(self, key: str) -> None:
        if key != self._chosen:
            self._console.clear()
        self._chosen = key
        self._details.show(self._nodes.get(key))

    def _use_parameters(self, text: str) -> None:
        self._words = split_words(text, {})
        self.refresh()

    def _build(self, *selectors: str) -> None:
        self._console.launch(["build", *selectors, *self._scope], lambda _: self.refresh())


def _graph_view(result: Result) -> dict[str, Any]:
    if not custom.can_load():
        return {}
    view = ResultView()
    style = look.stylesheet()
    view.show(result)
    return look.mime_bundle(look.column(style, look.column(view.widget, classes="page"), classes="app flush"))


@dataclass(frozen=True)
class OverviewForm(Form):
    graph_view: Callable[[Result], dict[str, Any]] = _graph_view
    """What a cell shows for a result with a large graph."""


FORM = OverviewForm(
    "Overview", "See sources, jobs and tables, and build what is out of date.", "overview, build", OverviewPage, 0
)
