"""Edits the home's files of one kind: a list to choose from, the model's fields, and Save."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from pathlib import PurePath
from typing import Any

from guzzle_magic.config.home import NEW
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import GuzzleError, counted
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Page
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.sections import Editor
from guzzle_widgets.editor.shapes import keys_of
from guzzle_widgets.editor.slots import DraftSlot, as_section


class FilePage(Page):
    """Unsaved drafts are kept while the user looks at other files."""

    def __init__(self, desk: Desk, kind: str, starter: dict[str, Any] | None = None, try_label: str = "") -> None:
        self.desk, self.kind, self._starter = desk, kind, starter or {}
        self.console, self.editor = Console(desk), Editor()
        self.name, self.draft = "", DraftSlot({})
        self._noun, self._only_file = (keys := self._keys()).noun, keys.file
        self._revision, self._saved, self._has_tried = NEW, dict[str, Any](), False
        self._unsaved: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {}
        self._drawn_for: object = None
        self.name_box = look.text_box(placeholder=f"Name the new {self._noun}")
        self._title, self._state = look.markup(classes="title"), look.markup(classes="hint")
        self._cards, self._unplaced = look.column(), look.markup(classes="mistake")
        self._list = NameList(self._noun, self.open, self.start_new)
        tries = [look.button(try_label, self._try)] if try_label else []
        actions = look.row(
            look.button("Save", self.save, "primary"),
            *tries,
            *self.further_actions(),
            look.button("Discard changes", self._discard, "quiet end"),
        )
        heading = look.row(self._title, self.name_box, self._state, classes="heading")
        main = look.column(
            heading, *self.preamble(), self._cards, self._unplaced, *self.postscript(), actions, self.console.widget
        )
        self.widget = main if self._only_file else look.box([self._list.widget, main], "split")

    def preamble(self) -> list[look.Widget]:
        return []

    def postscript(self) -> list[look.Widget]:
        return []

    def further_actions(self) -> list[look.Widget]:
        return []

    def cards(self) -> list[look.Widget]:
        return self.editor.cards(self.draft, self.model)

    @property
    def model(self) -> Any:
        return self._keys().model

    def _keys(self) -> Any:
        chosen = {key: value for key, value in self.draft.values.items() if key in ("technology", "job", "import")}
        return self.desk.call(["config", "keys", self.kind, f"values={as_yaml(chosen)}"])

    @property
    def is_quick_to_check(self) -> bool:
        """Whether mistakes are looked for at each change, and not only on Save."""
        return True

    @property
    def is_changed(self) -> bool:
        return self.draft.values != self._saved

    def enter(self, **subject: str) -> None:
        names = self.desk.names(self.kind)
        wanted = subject.get("name") or self._only_file or (self.name if self._drawn_for else next(iter(names), ""))
        self._list.show(names, wanted)
        self.open(wanted if wanted in names or self._only_file else "")

    def start_new(self) -> None:
        self._list.choose(None)
        self.open("")

    def open(self, name: str) -> None:
        """The empty name stands for a new file."""
        if self.is_changed:
            self._unsaved[self.name] = (self._revision, self._saved, self.draft.values)
        if name != self.name:
            self.console.clear()
        self._load(name)

    def _load(self, name: str) -> None:
        if name in self._unsaved:
            self._revision, self._saved, values = self._unsaved.pop(name)
        else:
            file = self.console.ask("config", "show", self.kind, name) if name else None
            # A file that cannot be read counts as new, so that it cannot be saved over.
            self._revision = file["revision"] if file else NEW
            self._saved = file["values"] if file and self._revision != NEW else self._starter
            values = deepcopy(self._saved)
        self.name, self._has_tried = name, self._revision != NEW
        self.draft = DraftSlot(values, self._on_change)
        self._title.value = look.safe(name)
        look.show(self.name_box, not name)
        self.redraw()

    def redraw(self) -> None:
        self._drawn_for = self._layout()
        self.editor = Editor(Offers(self.desk), secret_parameters=self._keys().secret_parameters())
        look.fill(self._cards, self.cards())
        self._review()

    def _layout(self) -> object:
        """The values that decide which fields are shown. When they change, the editor is redrawn."""
        return self.model, _formats_in(self.draft.values)

    def _on_change(self) -> None:
        if self._layout() == self._drawn_for:
            self._review()
            return
        if not self.name:
            self.draft.values = _known_part(self.draft.values, self.model)
        self.redraw()

    def _review(self, *, is_asked_for: bool = False) -> None:
        mistakes, questions = [], []
        if self._has_tried and (self.is_quick_to_check or is_asked_for):
            try:
                checked = self.desk.call(self._words("save", "--check"), self._text).to_json()
                mistakes, questions = checked["mistakes"], checked["questions"]
            except GuzzleError as error:
                failed = getattr(error, "result", None)
                mistakes = failed.to_json()["mistakes"] if failed else [{"key": "", "message": str(error)}]
        self._unplaced.value = look.prose("\n".join(self.editor.point_out([*mistakes, *questions])))
        notes = ["unsaved changes"] * self.is_changed + [counted(len(mistakes), "mistake")] * bool(mistakes)
        notes += [counted(len(questions), "question")] * bool(questions)
        self._state.value = " · ".join(notes)

    def save(self) -> None:
        if not self._is_complete():
            return
        self._has_tried = True
        result = self.console.run(self._words("save", f"revision={self._revision}"), self._text)
        if result is None or result.failure:
            self._review(is_asked_for=True)
            return
        name, self.name_box.value = self._chosen_name, ""
        self._list.show(self.desk.names(self.kind), name)
        self._load(name)

    def _try(self) -> None:
        if self._is_complete():
            self._has_tried = True
            self._review()
            words = self._words("try", *self.try_words())
            self.console.start(words, self._text if self.is_changed or not self.name else None)

    def try_words(self) -> list[str]:
        return [] if self.kind == "environment" else self.desk.in_environment

    def go_on_to(self, form: str, **subject: str) -> None:
        if self.is_changed or self._revision == NEW:
            self.console.complain("Save first: a run uses the file.")
        else:
            self.desk.go_to(form, name=self.name, **subject)

    def _discard(self) -> None:
        self.console.clear()
        self._load(self.name)

    def _is_complete(self) -> bool:
        look.set_class(self.name_box, "wrong", not self._chosen_name)
        if not self._chosen_name:
            self.console.complain(f"Name the {self._noun} first, at the top.")
        return bool(self._chosen_name) and self.editor.is_readable(self.console.complain)

    @property
    def _chosen_name(self) -> str:
        return self.name or str(self.name_box.value.strip())

    @property
    def _text(self) -> str:
        return as_yaml(self.draft.values)

    def _words(self, verb: str, *more: str) -> list[str]:
        return ["config", verb, self.kind, *([] if self._only_file else [self._chosen_name]), *more]


def _formats_in(values: dict[str, Any]) -> list[object]:
    nested = (found for value in values.values() if isinstance(value, dict) for found in _formats_in(value))
    # A `uri`, or the suffix of a `path`, implies a format.
    clues = [values.get("format"), "uri" in values, PurePath(str(values.get("path"))).suffixes]
    return [*([clues] if clues != [None, False, []] else []), *nested]


def _known_part(values: dict[str, Any], model: Any) -> dict[str, Any]:
    """What a new file keeps when its type changes."""
    keys = {key.name: key for key in keys_of(model)}
    return {
        name: _known_part(as_section(value, nested), nested) if (nested := keys[name].shape.model) else value
        for name, value in values.items()
        if name in keys
    }


SHOWN_ROWS = 14


class NameList:
    def __init__(self, noun: str, on_choice: look.OnChange, on_new: look.Action) -> None:
        self._names: Sequence[str] = ()
        self._chosen: str | None = None
        self._on_choice = on_choice
        self._filter = look.text_box("", lambda _: self._draw(), placeholder="Filter", continuous_update=True)
        self._select = look.select(self._on_click, SHOWN_ROWS)
        self.widget = look.column(look.button(f"New {noun}", on_new), self._filter, self._select, classes="tight")

    def show(self, names: Sequence[str], chosen: str | None) -> None:
        self._names = names
        look.show(self._filter, len(names) > SHOWN_ROWS)
        look.show(self._select, bool(names))
        self.choose(chosen)

    def choose(self, name: str | None) -> None:
        self._chosen = name
        self._draw()

    def _on_click(self, name: str | None) -> None:
        if name is not None:
            self._chosen = name
            self._on_choice(name)

    def _draw(self) -> None:
        names = [name for name in self._names if self._filter.value.lower() in name.lower()]
        look.offer(self._select, names, self._chosen, or_first=False)
