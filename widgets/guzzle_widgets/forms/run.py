"""Runs a job, a group or stages."""

from __future__ import annotations

from typing import Any

from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page, assignments
from guzzle_widgets.parameter_fields import ContextChoice, ParameterFields

_KINDS = {"job": "Job", "job_group": "Job group", "stage": "Stages"}
_RELOAD = {"Load files again that are already loaded": "guzzle.ingestion.load_type=F"}
_SWITCHES = {
    "job": _RELOAD,
    "job_group": {
        "Skip the jobs that succeeded last time": "guzzle.job_group.resume=y",
        "Go on when a job fails": "guzzle.job_group.partial=y",
        **_RELOAD,
    },
    "stage": {
        "Skip the jobs that succeeded last time": "guzzle.stage.resume=y",
        "Go on when a job fails": "guzzle.stage.partial=y",
    },
}


class RunPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._console = desk, Console(desk)
        self._last_run = ""
        self._kind = look.Switch(_KINDS, lambda _: self.enter())
        self._name = look.dropdown([], on_change=lambda _: self._show_parameters())
        self._name_field = look.field("Name", self._name, classes="long")
        self._context = ContextChoice(desk, self._show_stages)
        self._stages, self._switches = look.row(classes="switches"), look.row(classes="switches")
        self._stages_field = look.field("Stages", self._stages, classes="wide")
        self._compute = look.dropdown([], on_change=lambda _: self._propose())
        self._parameters = ParameterFields(desk, self._propose)
        self._nothing = look.row(
            look.text("There is nothing of this kind to run yet.", "hint"), look.button("Define one", self._define)
        )
        self._run = look.button("Run", lambda: self._console.launch(self._words("run"), self._on_end), "primary")
        self._preview = look.button("Preview", lambda: self._console.start(self._words("preview")))
        self._monitor = look.button("Open in Monitor", lambda: desk.go_to("monitor", run=self._last_run), "hidden")
        subject = (self._name_field, self._context.widget, self._parameters.widget)
        choices = look.fields(*subject, look.field("Compute", self._compute), self._stages_field)
        self.widget = look.column(
            self._kind.widget,
            look.column(choices, self._nothing, self._switches, classes="card"),
            look.row(self._run, self._preview, self._monitor),
            self._console.widget,
        )
        self._switches_of = ""

    def enter(self, **subject: str) -> None:
        self._kind.mark(kind := subject.get("kind", self._kind.value))
        for widget in (self._context.widget, self._stages_field):
            look.show(widget, kind == "stage")
        for widget in (self._name_field, self._preview):
            look.show(widget, kind != "stage")
        computes = dict.fromkeys(["automatic", "embedded", "spark_default", *self._desk.names("compute")])
        look.offer(self._compute, list(computes), self._compute.value)
        if kind != self._switches_of:
            self._switches_of = kind
            look.fill(
                self._switches, [look.checkbox(label, False, lambda _: self._propose()) for label in _SWITCHES[kind]]
            )
        if kind == "stage":
            self._context.refresh()
            self._show_stages()
        else:
            look.offer(self._name, self._desk.names(kind), subject.get("name", self._name.value))
            self._show_parameters()

    def _show_stages(self) -> None:
        if self._context.stages != [box.description for box in self._stages.children]:
            boxes = (look.checkbox(name, True, lambda _: self._show_parameters()) for name in self._context.stages)
            look.fill(self._stages, boxes)
        self._show_parameters()

    @property
    def _subject(self) -> str:
        return ",".join(_ticked(self._stages)) if self._kind.value == "stage" else self._name.value or ""

    def _show_parameters(self) -> None:
        if self._kind.value == "stage":
            self._parameters.show("stage", self._subject, *self._context.words)
        else:
            self._parameters.show(self._kind.value, self._subject, always=["business_date"])
        self._run.disabled = self._preview.disabled = not self._subject
        look.show(self._nothing, not (self._context.stages if self._kind.value == "stage" else self._subject))
        self._propose()

    def _define(self) -> None:
        if self._kind.value == "job":
            self._desk.go_to("jobs")
        else:
            self._desk.go_to("groups", page="Contexts and stages" if self._kind.value == "stage" else "Job groups")

    def _words(self, verb: str) -> list[str]:
        kind, compute = self._kind.value, self._compute.value
        subject = [*self._context.words, f"stage={self._subject}"] if kind == "stage" else [self._subject]
        return [
            *(verb, kind, *subject, *self._desk.in_environment, *self._parameters.words()),
            *assignments(**{"guzzle.spark.name": compute != "automatic" and compute}),
            *(_SWITCHES[kind][label] for label in _ticked(self._switches)),
        ]

    def _propose(self) -> None:
        if self._subject:
            self._console.propose(self._words("run"))
        else:
            self._console.clear()

    def _on_end(self, result: Any) -> None:
        self._last_run = result.to_json()["job_instance_id"] if result and not result.proposal else ""
        look.show(self._monitor, bool(self._last_run))


def _ticked(boxes: look.Widget) -> list[str]:
    return [box.description for box in boxes.children if box.value]


FORM = Form("Run", "Run a job, a group or stages, and stop it.", "run job, run job_group, run stage, stop", RunPage, 40)
