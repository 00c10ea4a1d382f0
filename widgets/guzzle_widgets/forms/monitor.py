"""The history of runs, with the ways to repair one."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from guzzle_magic.display.rendering import badge
from guzzle_magic.events import PARENT_MODULES
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.secret_masking import redact
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page, assignments
from guzzle_widgets.forms.repair import RepairPanel

PAGE_RUNS = 10
_STATUSES = ("RUNNING", "SUCCESS", "WARNING", "FAILED", "ABORTED", "UNDONE")
_TITLES = ("Status", "Name", "Business date", "Started (UTC)", "Seconds", "Read", "Rejected", "Written", "Deleted")
_FILTERS = {
    "search": "Name",
    "status": "Status",
    "module": "Type",
    "business_date": "Business date",
    "since": "Started since",
    "until": "Started until",
}
_VIEWS = {name: name.title() for name in ("summary", "timeline", "changes", "rejects", "trend", "repair")}


class MonitorPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._search = desk, Console(desk, fields=_FILTERS)
        self._console = Console(desk, after_step=lambda _: self._list_runs())
        self._first = 0
        self._runs: list[dict[str, Any]] = []
        self._run: dict[str, Any] = {}
        self._within: dict[str, str] = {}
        self._filters = {
            "search": look.combobox("", [], self._filter, placeholder="any part of it"),
            "status": look.dropdown(_or_any(_STATUSES), on_change=self._filter),
            "module": look.dropdown(
                _or_any(list(dict.fromkeys([*PARENT_MODULES, "undo", "retry", *JOB_TYPES.entry_points()]))),
                on_change=self._filter,
            ),
            "business_date": look.text_box("", self._filter, placeholder="yyyy-mm-dd"),
            "since": look.text_box("", self._filter, placeholder="yyyy-mm-dd"),
            "until": look.text_box("", self._filter, placeholder="yyyy-mm-dd"),
        }
        self._rows = [
            (look.markup(), look.button("", partial(self._choose, n), repeats=True)) for n in range(PAGE_RUNS)
        ]
        self._items = [look.box(row, "item") for row in self._rows]
        self._count = look.markup(classes="hint")
        self._newer = look.button("Newer", partial(self._turn, -PAGE_RUNS), "quiet", repeats=True)
        self._older = look.button("Older", partial(self._turn, PAGE_RUNS), "quiet", repeats=True)
        self._widen = look.button("Show all runs", self._narrow, "quiet")
        self._view = look.Switch(_VIEWS, lambda _: self._show_run())
        self._parts = look.button("List its parts", lambda: self._narrow(parent=self._run["job_instance_id"]))
        self._stop = look.button(
            "Stop this run", lambda: self._console.run(["stop", self._run["job_instance_id"]]), "danger"
        )
        self._repair = RepairPanel(desk, self._refresh)
        self._details = look.column(
            look.row(self._view.widget, self._parts, self._stop),
            *(self._console.widget, self._repair.widget),
            classes="card",
        )
        self.widget = look.column(self._history(), self._details)

    def _history(self) -> look.Widget:
        paging = look.row(
            self._widen, look.button("Refresh", self._refresh, "quiet"), self._newer, self._older, classes="end"
        )
        return look.column(
            look.box([look.field(label, self._filters[key]) for key, label in _FILTERS.items()], "fields filters"),
            look.column(look.markup(_cells(_TITLES), "label"), *self._items, classes="list"),
            look.row(self._count, paging),
            self._search.widget,
        )

    def enter(self, **subject: str) -> None:
        self._filters["search"].options = look.plain_names([*self._desk.names("job_group"), *self._desk.names("job")])
        if subject:
            for control in self._filters.values():
                with look.silenced(control):
                    control.value = ""
            run = subject.pop("run", None)
            self._run = (run and self._console.ask("runs", run)) or {}
            self._view.mark("rejects" if self._run.get("rows_rejected") else "timeline")
            self._within, self._first = subject, 0
        self._refresh()

    def _narrow(self, **within: str) -> None:
        self._run, self._within = {}, within
        self._filter()

    def _filter(self, *_: object) -> None:
        self._first = 0
        self._list_runs()
        if not any(_is_same(run, self._run) for run in self._runs):
            self._run = {}
        self._show_run()

    def _turn(self, by: int) -> None:
        self._first = max(self._first + by, 0)
        self._refresh()

    @property
    def _listing(self) -> list[str]:
        given = {key: control.value.strip() for key, control in self._filters.items()}
        return ["runs", *assignments(**self._within, **given), *self._desk.in_environment]

    def watches(self) -> list[list[str]]:
        return [[*self._listing, f"limit={self._first + PAGE_RUNS + 1}"]]

    def refresh(self) -> None:
        shown = self._run
        self._list_runs()
        if self._run != shown or shown.get("status") == "RUNNING":
            self._show_run()

    def _refresh(self) -> None:
        self._list_runs()
        self._show_run()

    def _list_runs(self) -> None:
        self._search.clear()
        self._search.propose(self._listing)
        found = self._search.ask(*self.watches()[0]) or []
        self._runs = found[self._first : self._first + PAGE_RUNS]
        for number, (item, (text, button)) in enumerate(zip(self._items, self._rows, strict=True)):
            look.show(item, number < len(self._runs))
            if number < len(self._runs):
                text.value, button.description = _run_cells(self._runs[number]), redact(self._runs[number]["label"])
        shown = f"Runs {self._first + 1} to {self._first + len(self._runs)}, newest first. Click one."
        self._count.value = shown if self._runs else "No runs found."
        self._newer.disabled, self._older.disabled = not self._first, len(found) <= self._first + PAGE_RUNS
        look.show(self._widen, bool(self._within))
        self._run = next((run for run in found if _is_same(run, self._run)), self._run)
        self._mark_run()

    def _choose(self, number: int) -> None:
        self._run = self._runs[number]
        self._show_run()

    def _mark_run(self) -> None:
        for listed, (_, button) in zip(self._runs, self._rows, strict=False):
            look.set_class(button, "chosen", _is_same(listed, self._run))

    def _show_run(self) -> None:
        run = self._run
        self._mark_run()
        look.show(self._details, bool(run))
        if not run:
            return
        has_parts, run_id = run["module"] in PARENT_MODULES, run["job_instance_id"]
        views = {"summary": ["runs", run_id], "trend": ["show", "trend", run["name"], *self._desk.in_environment]}
        if has_parts:
            views["timeline"] = ["show", "timeline", run_id]
        elif run["inserted"] or run["updated"] or run["deleted"]:
            views["changes"] = ["diff", f"run={run_id}"]
        if run["module"] == "ingestion" and run["rows_rejected"]:
            views["rejects"] = ["rejects", "show", run["name"], f"run={run_id}"]
        if run["status"] not in ("RUNNING", "NOT_STARTED"):
            views["repair"] = []
        for view, button in self._view.buttons.items():
            look.show(button, view in views)
        if self._view.value not in views:
            self._view.mark("timeline" if has_parts else "summary")
        look.show(self._parts, has_parts)
        is_queued = run["status"] == "NOT_STARTED" and run["parent_job_instance_id"] is None
        look.show(self._stop, run["status"] == "RUNNING" or is_queued)
        words = views[self._view.value]
        look.show(self._console.widget, bool(words))
        look.show(self._repair.widget, not words)
        if not words:
            self._repair.offer_for(run)
        elif not self._console.is_busy:
            self._console.run(words)


def _or_any(names: Iterable[str]) -> list[tuple[str, str]]:
    return [("any", ""), *((name, name) for name in names)]


def _is_same(run: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(run["job_instance_id"] == other.get("job_instance_id"))


def _cells(cells: Iterable[str]) -> str:
    return f'<div class="gz-cells">{"".join(f"<span>{cell}</span>" for cell in cells)}</div>'


def _run_cells(run: dict[str, Any]) -> str:
    name = f"{look.safe(run['label'])} <small>{look.safe(run['module'])}</small>"
    texts = [run["business_date"].removesuffix(" 00:00:00"), run["start_time"]]
    texts += ["" if run["seconds"] is None else f"{run['seconds']:,.2f}"]
    counts = (run["rows_read"], run["rows_rejected"], run["inserted"] + run["updated"], run["deleted"])
    texts += [f"{count:,}" for count in counts]
    return _cells([badge(run["status"]), name, *map(look.safe, texts)])


FORM = Form(
    "Monitor",
    "Search runs, see their timelines, changes and rejects, and undo or replay them.",
    "runs, show timeline, show trend, rejects, diff, undo, replay",
    MonitorPage,
    60,
)
