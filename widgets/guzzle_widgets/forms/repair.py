"""Monitor's controls for repairing a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, assignments


class RepairPanel:
    """Undo, replay and retry. Each shows its plan first, and then offers to carry it out."""

    def __init__(self, desk: Desk, after_change: Callable[[], None]) -> None:
        self._desk, self._after_change = desk, after_change
        self._console = Console(desk, fields={"file": "File of corrections"}, after_step=lambda _: after_change())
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
            classes="heading",
        )
        self._other = look.dropdown([])
        self._environments = look.row(
            look.text("Other environment", "label"),
            self._other,
            look.button("Compare its table", self._compare),
            classes="heading",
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

    def _about_rejects(self, action: str, file: str = "") -> list[str]:
        chosen = assignments(run=self._run["job_instance_id"], file=file or self._file.value.strip())
        return ["rejects", action, self._run["name"], *chosen]

    def _export(self) -> None:
        path = self._file.value.strip() or f"{self._run['name']}_rejects.xlsx"

        def name_the_file(result: object) -> None:
            if Path(path).expanduser().is_file():
                self._file.value = path

        self._console.start(self._about_rejects("export", path), then=name_the_file)

    def _compare(self) -> None:
        sides = assignments(against=self._other.value, environment=self._run["environment"])
        self._plan("diff", "job", self._run["name"], *sides)
