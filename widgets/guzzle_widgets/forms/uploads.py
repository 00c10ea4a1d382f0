"""Uploads a file, and reviews and loads what was uploaded."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from guzzle_magic.errors import UsageError
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Form, Page, assignments
from guzzle_widgets.editor.files import FilePage
from guzzle_widgets.file_chooser import MOST_MEGABYTES, FileChooser
from guzzle_widgets.pages import SwitchedPage
from guzzle_widgets.parameter_fields import ParameterFields

SHOWN_UPLOADS = 50


class UploadsPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._console = desk, Console(desk)
        self._templates: dict[str, Any] = {}
        self._uploads: dict[str, Any] = {}
        self._template = look.dropdown([], on_change=lambda _: self._show_template())
        self._about, self._parameters = look.markup(classes="hint"), ParameterFields(desk)
        self._path = look.text_box(placeholder="data/budget.csv")
        chooser = FileChooser(partial(setattr, self._path, "value"))
        self._answer = look.dropdown([])
        self._answering = look.field("This file", self._answer, "If it may correct an earlier upload.", classes="wide")
        self._expected = look.markup()
        self._define = look.button("Make a template", lambda: desk.go_to("uploads", page="Templates"), "quiet")
        self._check = look.button("Upload and check", self._add, "primary")
        self._list = look.select(lambda _: self._show_upload())
        self._note = look.text_box(placeholder="A note, kept with the review")
        self._steps = {
            "approve": look.button("Approve", partial(self._review, "approve"), "primary"),
            "load": look.button("Load", self._load, "primary"),
            "reject": look.button("Reject", partial(self._review, "reject")),
        }
        path_hint = f"Choose one of up to {MOST_MEGABYTES} MB, or type the path of a file that the notebook can read."
        choices = look.fields(
            look.field("Template", self._template, "", self._about, self._expected, self._define, classes="wide"),
            look.field(
                "File", look.box([chooser.widget, self._path], "pair"), path_hint, chooser.problem, classes="wide"
            ),
            self._answering,
            self._parameters.widget,
        )
        self._actions = look.column(self._note, look.row(*self._steps.values()), classes="tight")
        self._history = look.card("Uploads", self._list, self._actions, hint="Newest first.")
        new = look.card("New upload", choices, look.row(self._check), hint="Checking loads nothing.")
        self.widget = look.column(new, self._history, self._console.widget)

    def enter(self, **subject: str) -> None:
        self._templates = {template["name"]: template for template in self._desk.ask("upload", "templates")}
        look.offer(self._template, list(self._templates), self._template.value)
        self._show_template()
        self._refresh(self._list.value)

    def _show_template(self) -> None:
        template = self._templates.get(self._template.value)
        self._check.disabled = not (template and template["job"])
        self._parameters.show("job", (template and template["job"]) or "", always=["business_date"])
        about = "There is no template yet."
        look.show(self._define, not template)
        if template:
            approval = "Someone else must approve each file." if template["approval"] else ""
            about = " ".join(
                [template["description"], f"Loaded by `{template['job']}`." * bool(template["job"]), approval]
            )
        self._about.value = look.prose(about)
        facts = ((key.title(), template[key]) for key in ("format", "columns") if template and template[key])
        self._expected.value = "".join(f"<div><b>{title}:</b> {look.safe(text)}</div>" for title, text in facts)
        self._offer_answers()

    def _offer_answers(self, chosen: str = "") -> None:
        label = "Replaces {file}, by {uploaded_by}, {uploaded} UTC".format_map
        loaded = [u for u in self._uploads.values() if (u["status"], u["template"]) == ("LOADED", self._template.value)]
        answers = {"": "", "--adds": "Adds new rows"} | {f"replaces={u['upload_id']}": label(u) for u in loaded}
        look.offer(self._answer, answers, chosen if loaded else "")
        look.show(self._answering, bool(loaded))

    def _add(self) -> None:
        if not (path := self._path.value.strip()):
            raise UsageError("Choose a file first.")
        words = [
            "upload",
            "add",
            self._template.value,
            str(Path(path).expanduser().absolute()),
            *self._desk.in_environment,
            *filter(None, [self._answer.value]),
        ]
        self._console.start([*words, *self._parameters.words()], then=lambda new: self._refresh(new and new.upload_id))

    def watches(self) -> list[list[str]]:
        return [["uploads", f"limit={SHOWN_UPLOADS}", *self._desk.in_environment]]

    def refresh(self) -> None:
        answer = self._answer.value
        self._refresh(self._list.value)
        self._offer_answers(answer)

    def _refresh(self, chosen: str | None) -> None:
        found = self._desk.ask(*self.watches()[0])
        self._uploads = {upload["upload_id"]: upload for upload in found}
        label = "{status} · {file} · {template} · by {uploaded_by}, {uploaded} UTC".format_map
        look.offer(self._list, {upload["upload_id"]: label(upload) for upload in found}, chosen, or_first=False)
        look.show(self._history, bool(found))
        self._offer_answers()
        self._offer_steps()

    def _offer_steps(self) -> None:
        upload = self._uploads.get(self._list.value, {})
        due = [step for step in upload.get("next_steps", ()) if not (step == "approve" and upload["is_own"])]
        for step, button in self._steps.items():
            look.show(button, step in due)
        look.show(self._actions, bool(due))

    def _show_upload(self) -> None:
        self._offer_steps()
        if self._list.value:
            self._console.run(["upload", "show", self._list.value])

    def _review(self, verb: str) -> None:
        if self._console.run(["upload", verb, self._list.value, *assignments(note=self._note.value.strip())]):
            self._note.value = ""
        self._refresh(self._list.value)

    def _load(self) -> None:
        self._console.launch(["upload", "load", self._list.value], lambda _: self._refresh(self._list.value))


def _page(desk: Desk) -> Page:
    return SwitchedPage({"Files": lambda: UploadsPage(desk), "Templates": lambda: FilePage(desk, "upload_template")})


FORM = Form(
    "Uploads",
    "Upload a file, check it, approve it and load it.",
    "upload add, upload approve, upload load, uploads",
    _page,
    67,
)
