"""Batches by date and stage."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from guzzle_magic.display.blocks import STATUS_TONES, Block, Heading, Paragraph
from guzzle_magic.display.rendering import as_html
from guzzle_magic.display.results import Result
from guzzle_magic.events import PARENT_MODULES
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page, assignments
from guzzle_widgets.parameter_fields import ContextChoice, ParameterFields

PAGE_DATES = 10
_STATUSES = {
    "FAILED": "failed or stopped",
    "RUNNING": "running",
    "OPEN": "open",
    "WARNING": "with warnings",
    "SUCCESS": "succeeded",
    "ABORTED": "skipped",
}


class BatchesPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._console, self._details, self._skipping = desk, Console(desk), Console(desk), Console(desk)
        self._initialising = Console(desk, fields={"start_date": "From", "end_date": "To", "period": "Period"})
        self._search = Console(desk, fields={"end_date": "Go to date"})
        self._status = look.dropdown(
            [("all", ""), *((label, status) for status, label in _STATUSES.items())], on_change=self._turn_to_start
        )
        self._last_date = look.text_box("", self._turn_to_start, placeholder="yyyy-mm-dd")
        self._counts = look.markup()
        self._page_ends: list[str] = []
        self._chosen: dict[str, str] = {}
        self._context = ContextChoice(desk, self._switch_context)
        self._grid = _StatusGrid(self._open_cell)
        self._parameters = ParameterFields(desk)
        self._range = {
            "start_date": look.text_box(placeholder="yyyy-mm-dd"),
            "end_date": look.text_box(placeholder="yyyy-mm-dd"),
            "period": look.text_box(placeholder="1, 7, 6h, …"),
        }
        self._newer = look.button("Newer", partial(self._turn, is_back=False), "quiet", repeats=True)
        self._older = look.button("Older", partial(self._turn, is_back=True), "quiet", repeats=True)
        self._skip = look.button("Skip this batch…", self._skip_batch)
        self._cell_actions = look.row(
            look.button("Open in Monitor", lambda: desk.go_to("monitor", **self._chosen)), self._skip
        )
        self._empty = look.row(
            look.text("A batch needs a context, with its stages. There is none yet.", "hint"),
            look.button("Define a context", lambda: desk.go_to("groups", page="Contexts and stages")),
        )
        self._content = look.column(self._new_batches(), self._overview(), self._console.widget)
        self.widget = look.column(self._empty, self._content)

    def _new_batches(self) -> look.Widget:
        fields = look.fields(
            self._context.widget,
            look.field("From", self._range["start_date"], "By default, the next."),
            look.field("To", self._range["end_date"], "By default, today."),
            look.field("Period", self._range["period"], "By default, as defined."),
            look.field("\N{NO-BREAK SPACE}", look.row(look.button("Initialise", self._initialise))),
        )
        return look.column(fields, self._initialising.widget, classes="card")

    def _overview(self) -> look.Widget:
        paging = look.row(look.button("Refresh", self._refresh, "quiet"), self._newer, self._older)
        details = look.column(self._details.widget, self._cell_actions, self._skipping.widget)
        actions = look.row(
            look.button("Run stages", self._run, "primary", "Runs every open or failed stage, oldest date first."),
            look.button("Resume", partial(self._run, "guzzle.stage.resume=y"), "", "Skips the jobs that succeeded."),
        )
        halves = look.box([look.column(self._grid.widget, paging, classes="tight"), details], "halves")
        filters = look.fields(look.field("Show", self._status), look.field("Go to date", self._last_date))
        card = look.card(
            "Batches", self._counts, filters, halves, self._search.widget, hint="Click a cell for its runs."
        )
        return look.column(card, self._parameters.widget, actions)

    def enter(self, **subject: str) -> None:
        self._context.refresh()
        look.show(self._empty, not self._context.stages)
        look.show(self._content, bool(self._context.stages))
        if self._context.stages:
            self._switch_context()

    def _switch_context(self) -> None:
        self._page_ends = []
        self._grid.lay_out(self._context.stages)
        self._parameters.show("stage", ",".join(self._context.stages), *self._context.words)
        self._close_cell()
        self._refresh()

    @property
    def _scope(self) -> list[str]:
        return [*self._context.words, *self._desk.in_environment]

    @property
    def _listing(self) -> list[str]:
        end = "".join(self._page_ends[-1:]) or self._last_date.value.strip()
        return ["batches", *self._scope, *assignments(status=self._status.value, end_date=end)]

    def watches(self) -> list[list[str]]:
        # The stages' runs change the counts, even for dates that are not in view.
        stages = ["runs", "module=stage", "limit=1", *self._desk.in_environment]
        return [[*self._listing, f"limit={PAGE_DATES + 1}"], stages] if self._context.stages else []

    def refresh(self) -> None:
        self._refresh()

    def _refresh(self, *_: object) -> None:
        listed: Any = self._search.run(self.watches()[0], render=lambda _: "")
        found, counts = (listed.to_json(), listed.counts) if listed is not None else ([], {})
        self._counts.value = _in_words(counts)
        self._grid.show(found[:PAGE_DATES], "No batch matches." if counts else "No batches yet. Initialise some above.")
        self._newer.disabled, self._older.disabled = not self._page_ends, len(found) <= PAGE_DATES

    def _turn(self, *, is_back: bool) -> None:
        if is_back:
            oldest = datetime.fromisoformat(self._grid.batches[-1]["business_date"])
            self._page_ends.append(str(oldest - timedelta(seconds=1)))
        else:
            del self._page_ends[-1:]
        self._close_cell()
        self._refresh()

    def _initialise(self) -> None:
        dates = assignments(**{key: box.value.strip() for key, box in self._range.items()})
        is_open_ended = not all(self._range[key].value.strip() for key in ("start_date", "end_date"))
        words = ["init", "batch", *self._scope, *dates, *["--ask"] * is_open_ended]
        self._initialising.start(words, then=self._show_newest, render=lambda made: look.safe(made.message))

    def _show_newest(self, *_: object) -> None:
        for control in (self._status, self._last_date):
            with look.silenced(control):
                control.value = ""
        self._turn_to_start()

    def _turn_to_start(self, *_: object) -> None:
        self._page_ends = []
        self._close_cell()
        self._refresh()

    def _run(self, *options: str) -> None:
        self._close_cell()
        words = ["run", "stage", *self._scope, *self._parameters.words(), *options]
        self._console.launch(words, self._refresh)

    def _open_cell(self, batch: dict[str, Any], stage: str) -> None:
        self._chosen = {"batch": batch["batch_id"], "stage": stage}
        self._details.run(["runs", *assignments(**self._chosen), "limit=30"], render=_as_run_log)
        look.show(self._cell_actions)
        self._skipping.clear()
        look.show(self._skip, batch["status"] in ("OPEN", "FAILED"))

    def _close_cell(self) -> None:
        self._details.clear()
        self._skipping.clear()
        self._grid.mark(None)
        look.show(self._cell_actions, False)

    def _skip_batch(self) -> None:
        def on_end(result: Result | None) -> None:
            if result and not result.proposal:
                look.show(self._skip, False)
                self._refresh()

        self._skipping.start(["skip", "batch", self._chosen["batch"]], then=on_end)


class _StatusGrid:
    """Its cells are made once for each list of stages, so that a running command's thread only sets their values."""

    def __init__(self, on_click: Callable[[dict[str, Any], str], object]) -> None:
        self._on_click = on_click
        self._stages: list[str] = []
        self._rows: list[list[look.Widget]] = []
        self.batches: list[dict[str, Any]] = []
        self._none = look.markup(classes="hint")
        self.widget = look.column(self._none)

    def lay_out(self, stages: list[str]) -> None:
        if stages != self._stages:
            self._stages = stages
            self._rows = [list(self._row(number)) for number in range(PAGE_DATES)]
            header = [look.text("Business date", "label"), *(look.text(stage, "label centred") for stage in stages)]
            cells = [*header, *(cell for row in self._rows for cell in row)]
            look.fill(self.widget, [look.grid(cells, ["max-content", *["minmax(0, 110px)"] * len(stages)]), self._none])

    def _row(self, number: int) -> Iterator[look.Widget]:
        yield look.markup(classes="date")
        for column in range(len(self._stages)):
            yield look.button("", partial(self._click, number, column), "status", repeats=True)

    def show(self, batches: list[dict[str, Any]], when_empty: str) -> None:
        self.batches = batches
        self._none.value = "" if batches else when_empty
        for number, (date, *cells) in enumerate(self._rows):
            batch = batches[number] if number < len(batches) else None
            date.value = look.safe(batch["business_date"].removesuffix(" 00:00:00")) if batch else ""
            for stage, cell in zip(self._stages, cells, strict=True):
                cell.description = status = _status_of(batch, stage) if batch else ""
                look.show(cell, bool(batch))
                for tone in ("good", "warning", "bad"):
                    look.set_class(cell, f"tone-{tone}", STATUS_TONES.get(status) == tone)
                look.set_class(cell, "primary", status == "RUNNING")

    def mark(self, chosen: look.Widget | None) -> None:
        for cell in (cell for row in self._rows for cell in row[1:]):
            look.set_class(cell, "chosen", cell is chosen)

    def _click(self, number: int, column: int) -> None:
        self.mark(self._rows[number][column + 1])
        self._on_click(self.batches[number], self._stages[column])


def _as_run_log(listed: Any) -> str:
    """The runs in starting order, with each job's message."""
    blocks: list[Block] = []
    for run in reversed(listed.to_json()):
        is_job = run["module"] not in PARENT_MODULES
        blocks.append(Heading(run["label"], run["status"], f"{run['rows_read']:,} read" if is_job else run["module"]))
        blocks += [Paragraph(run["message"])] if run["message"] and is_job else []
    return as_html(blocks or [Paragraph("This stage has not run for this date.")])


def _status_of(batch: dict[str, Any], stage: str) -> str:
    status = "ABORTED" if stage in batch.get("stopped", ()) else batch["stages"].get(stage, "OPEN")
    return "SKIPPED" if batch["status"] == "ABORTED" and status in ("OPEN", "FAILED", "ABORTED") else status


def _in_words(counts: Mapping[str, int]) -> str:
    parts = [f"{counts[status]:,} {label}" for status, label in _STATUSES.items() if status in counts]
    if "FAILED" in counts:
        parts[0] = f'<b class="gz-bad-text">{parts[0]}</b>'
    return " · ".join(parts)


FORM = Form(
    "Batches", "Initialise batches, and follow their stages.", "init batch, batches, run stage", BatchesPage, 50
)
