"""What the first screen shows of the chosen job, table or files, and what can be done from there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.display.rendering import badge
from guzzle_magic.errors import listing
from guzzle_widgets import look
from guzzle_widgets.console import Console, Then
from guzzle_widgets.desk import Desk

_VIEWS = {"rows": "Columns and rows", "lineage": "Column lineage", "run": "Last run"}
WHOLE_TABLE = "The whole table"


class NodeDetails:
    """`summary` stands beside the graph, and `widget` below it."""

    def __init__(
        self, desk: Desk, console: Console, scope: Callable[[], list[str]], build: Callable[..., None]
    ) -> None:
        self._desk, self._scope = desk, scope
        self._node: Mapping[str, Any] = {}
        self._about = look.markup(classes="about")
        self._of_job = [
            look.button("Edit", lambda: desk.go_to("jobs", name=self._node["job"])),
            look.button("Preview", lambda: console.start(["preview", "job", self._node["job"], *scope()])),
        ]
        self._build = look.button(
            "Build from here",
            lambda: build(*(f"{job}+" for job in self._node["starts"])),
            "primary",
            "Runs what is out of date, here and downstream.",
        )
        self._monitor = look.button(
            "Open in Monitor", lambda: desk.go_to("monitor", run=self._node["last_run"]["job_instance_id"])
        )
        self.summary = look.column(self._about, look.row(*self._of_job, self._build), classes="card hidden")
        self._view = look.Switch(_VIEWS, lambda _: self._look_up())
        self._column = look.dropdown([], on_change=lambda _: self._look_up())
        self._console, self._answer = Console(desk), look.column()
        choices = look.row(self._view.widget, self._column, self._monitor, classes="scope")
        self.widget = look.column(choices, self._answer, classes="hidden")

    def show(self, node: Mapping[str, Any] | None) -> None:
        earlier, self._node = self._node, node or {}
        for part in (self.summary, self.widget):
            look.show(part, bool(node))
        if not node:
            return
        self._about.value = _about(node)
        for button in self._of_job:
            look.show(button, node["kind"] == "job")
        look.show(self._build, bool(node["starts"]))
        if any(node.get(key) != earlier.get(key) for key in ("id", "last_run", "dataset")):
            look.offer(self._column, {"": WHOLE_TABLE}, "")
            if self._view.value == "lineage":
                self._view.mark("rows")  # The sample names the columns to choose from.
            self._look_up()

    def _look_up(self) -> None:
        node, view = self._node, self._view.value
        dataset, run = node["dataset"], node.get("last_run")
        look.show(self._column, view == "lineage" and bool(dataset))
        look.show(self._monitor, view == "run" and bool(run))
        if view == "run":
            self._ask(["runs", run["job_instance_id"]]) if run else self._say("There is no run to show.")
        elif not dataset:
            self._say("It has no table to show.")
        elif view == "lineage":
            subject = ".".join(filter(None, [dataset["title"], self._column.value]))
            self._ask(["lineage", subject, *self._desk.in_environment])
        elif node["kind"] == "job" and not run:
            self._say("It has not run yet. Preview shows the rows that it would write.")
        else:
            name = REFERENCE.sub("*", dataset["name"]) if dataset["kind"] == "files" else dataset["name"]
            self._ask(["sample", dataset["endpoint"], name, *self._scope()], lambda found: self._offer(node, found))

    def _offer(self, node: Mapping[str, Any], sample: Any) -> None:
        if sample and node["id"] == self._node.get("id"):
            columns = {column["name"]: column["name"] for column in sample.to_json()["columns"]}
            look.offer(self._column, {"": WHOLE_TABLE} | columns, self._column.value or next(iter(columns)))

    def _ask(self, words: list[str], then: Then = lambda result: None) -> None:
        """Each question has a console of its own, so that the next click need not wait for a slow one."""
        self._console.stop()
        self._console = Console(self._desk)
        look.fill(self._answer, [self._console.widget])
        self._console.start(words, then=then)

    def _say(self, text: str) -> None:
        self._console.stop()
        look.fill(self._answer, [look.text(text, "hint")])


def _about(node: Mapping[str, Any]) -> str:
    parts = [f"<h4>{look.safe(node['label'])}</h4>"]
    if node["kind"] == "job":
        state = look.safe(node["state"])
        parts.append(f'<p><b data-state="{state}">{state.capitalize()}.</b> {look.prose(node["reason"])}</p>')
        parts += [f"<p>{look.safe(node['description'])}</p>"] * bool(node["description"])
        facts = {"Type": look.safe(node["type"]), "Writes": "<br>".join(map(look.safe, node["writes"]))}
    else:
        dataset, readers = node["dataset"], listing(node["starts"], most=5)
        texts = {"Endpoint": dataset["endpoint"], dataset["kind"].title(): dataset["name"], "Read by": readers}
        facts = {name: look.safe(text) for name, text in texts.items()}
    if run := node.get("last_run"):
        counts = {name: run[name] for name in ("rows_read", "rows_rejected", "inserted", "updated", "deleted")}
        facts["Last run"] = badge(run["status"]) + (f" in {run['seconds']:,.1f} s" if run["seconds"] else "")
        facts["Started"] = f"{run['start_time']} UTC"
        facts["Rows"] = ", ".join(f"{count:,} {name.removeprefix('rows_')}" for name, count in counts.items() if count)
    listed = "".join(f"<span>{name}</span><span>{value}</span>" for name, value in facts.items() if value)
    return f'{"".join(parts)}<div class="gz-facts">{listed}</div>'
