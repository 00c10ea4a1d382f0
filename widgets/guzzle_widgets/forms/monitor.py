"""The history of runs, with the ways to repair one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from guzzle_magic.display.rendering import badge
from guzzle_magic.events import PARENT_MODULES
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.secret_masking import redact
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page, assignments

PAGE_RUNS = 10
_STATUSES = ("RUNNING", "SUCCESS", "WARNING", "FAILED", "ABORTED", "UNDONE")
_TITLES = ("Status", "Name", "Type", "Business date", "Started (UTC)", "Seconds", "Read", "Rejected", "Written")
_VIEWS = {name: name.title() for name in ("summary", "timeline", "changes", "rejects", "trend", "repair")}


class MonitorPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._search, self._console = desk, Console(desk), Console(desk)
        self._first = 0
        self._runs: list[dict[str, Any]] = []
        self._run: dict[str, Any] = {}
        self._within: dict[str, str] = {}
        self._filters = {
            "name": look.combobox("", [], self._filter, placeholder="any"),
            "status": look.dropdown(_or_any(_STATUSES), on_change=self._filter),
            "module": look.dropdown(
                _or_any(list(dict.fromkeys([*PARENT_MODULES, "undo", "retry", *JOB_TYPES.entry_points()]))),
                on_change=self._filter,
            ),
            "business_date": look.text_box("", self._filter, placeholder="yyyy-mm-dd"),
            "since": look.text_box("", self._filter, placeholder="yyyy-mm-dd"),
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
        labels = ("Name", "Status", "Type", "Business date", "Started since")
        paging = look.row(
            self._widen, look.button("Refresh", self._refresh, "quiet"), self._newer, self._older, classes="end"
        )
        return look.column(
            look.fields(*map(look.field, labels, self._filters.values())),
            look.column(look.markup(_cells(_TITLES), "label"), *self._items, classes="list"),
            look.row(self._count, paging),
            self._search.widget,
        )

    def enter(self, **subject: str) -> None:
        self._filters["name"].options = look.plain_names([*self._desk.names("job_group"), *self._desk.names("job")])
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
        self._refresh()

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
        if words:
            self._console.run(words)
        else:
            self._repair.offer_for(run)


def _or_any(names: Iterable[str]) -> list[tuple[str, str]]:
    return [("any", ""), *((name, name) for name in names)]


def _is_same(run: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(run["job_instance_id"] == other.get("job_instance_id"))


def _cells(cells: Iterable[str]) -> str:
    return f'<div class="gz-cells">{"".join(f"<span>{cell}</span>" for cell in cells)}</div>'


def _run_cells(run: dict[str, Any]) -> str:
    written = run["inserted"] + run["updated"] + run["deleted"]
    texts = [run["label"], run["module"], run["business_date"].removesuffix(" 00:00:00"), run["start_time"]]
    texts += ["" if run["seconds"] is None else f"{run['seconds']:,.2f}"]
    texts += [f"{count:,}" for count in (run["rows_read"], run["rows_rejected"], written)]
    return _cells([badge(run["status"]), *map(look.safe, texts)])


FORM = Form(
    "Monitor",
    "Search runs, see their timelines, changes and rejects, and undo or replay them.",
    "runs, show timeline, show trend, rejects, diff, undo, replay",
    MonitorPage,
    60,
)


class RepairPanel:
    """Undo, replay and retry. Each shows its plan first, and then offers to carry it out."""

    def __init__(self, desk: Desk, after_change: Callable[[], None]) -> None:
        self._desk, self._after_change, self._console = desk, after_change, Console(desk)
        self._run: dict[str, Any] = {}
        self._undo = look.button("Undo this run…", lambda: self._plan("undo", self._run["job_instance_id"]))
        self._of_batch = [
            look.button("Undo its batch…", lambda: self._plan("undo", self._run["batch_id"])),
            look.button("Replay from its date…", self._plan_replay),
        ]
        self._file = look.text_box(placeholder="optional")
        self._rejects = look.row(
            *(look.text("File of corrections", "label"), self._file),
            look.button("Export rejects", self._export),
            look.button("Retry rejects…", lambda: self._plan(*self._about_rejects("retry"))),
        )
        self._other = look.dropdown([])
        self._environments = look.row(
            look.text("Other environment", "label"), self._other, look.button("Compare its table", self._compare)
        )
        self.widget = look.column(
            look.row(self._undo, *self._of_batch), self._rejects, self._environments, self._console.widget
        )

    def offer_for(self, run: dict[str, Any]) -> None:
        if run["job_instance_id"] != self._run.get("job_instance_id"):
            self._console.clear()
            self._file.value = ""
        self._run = run
        look.show(self._undo, run["module"] != "undo")
        for button in self._of_batch:
            look.show(button, run["batch_id"] != "-1")
        look.show(self._rejects, run["module"] == "ingestion" and bool(run["rows_rejected"]))
        others = [name for name in self._desk.names("environment") if name != run["environment"]]
        look.offer(self._other, others, self._other.value)
        look.show(self._environments, run["module"] in ("ingestion", "processing") and bool(others))

    def _plan(self, *words: str) -> None:
        self._console.start(words, carry_out=partial(self._console.launch, then=lambda _: self._after_change()))

    def _plan_replay(self) -> None:
        run, date = self._run, self._run["business_date"].removesuffix(" 00:00:00")
        where = assignments(environment=run["environment"])
        found = self._console.ask("batches", *assignments(start_date=date, end_date=date), *where)
        for batch in found or ():
            if batch["batch_id"] == run["batch_id"]:
                self._plan("replay", *assignments(**batch["context"], **{"from": date}), *where)

    def _about_rejects(self, action: str) -> list[str]:
        chosen = assignments(run=self._run["job_instance_id"], file=self._file.value.strip())
        return ["rejects", action, self._run["name"], *chosen]

    def _export(self) -> None:
        self._file.value = self._file.value.strip() or f"{self._run['name']}_rejects.xlsx"
        self._plan(*self._about_rejects("export"))

    def _compare(self) -> None:
        sides = assignments(against=self._other.value, environment=self._run["environment"])
        self._plan("diff", "job", self._run["name"], *sides)
