"""Edits the home's files of one kind: a list to choose from, the model's fields, and the actions below them."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from guzzle_magic.config.home import NEW
from guzzle_magic.config.secret_fields import PLACEHOLDER
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import GuzzleError, counted
from guzzle_widgets import look
from guzzle_widgets.console import Console
from guzzle_widgets.desk import Desk, Page, assignments
from guzzle_widgets.editor.name_list import NameList
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.sections import Editor
from guzzle_widgets.editor.shapes import keys_of
from guzzle_widgets.editor.slots import DraftSlot, as_section


@dataclass
class OpenFile:
    name: str
    """Empty for a new one."""
    saved: dict[str, Any]
    values: dict[str, Any]
    revision: str = NEW
    suffix: str = ""
    """Set for a SQL or Python job. Its only value is its `code`."""
    problem: str = ""
    """Why it cannot be read."""
    set_aside: dict[str, Any] = field(default_factory=dict)
    """The values of an earlier type that the present one has no keys for."""


class FilePage(Page):
    """Unsaved drafts are kept while the user looks at other files."""

    def __init__(self, desk: Desk, kind: str, starter: dict[str, Any] | None = None, try_label: str = "") -> None:
        self.desk, self.kind, self._starter = desk, kind, starter or {}
        self.console, self.editor = Console(desk), Editor(Offers(desk))
        self.browsed: dict[str, list[str]] = {}
        self.file, self.draft = OpenFile("", {}, {}), DraftSlot({})
        self._noun, self._only_file = (keys := self._keys()).noun, keys.file
        self._unsaved: dict[tuple[str, str], OpenFile] = {}
        self._drawn_for: object = None
        self._has_tried = False
        self.name_box = look.text_box(placeholder=f"Name the new {self._noun}")
        self._title, self._state = look.markup(classes="title"), look.markup(classes="hint")
        self._cards, self._unplaced = look.column(), look.markup(classes="mistake")
        self._list = NameList(self._noun, self.open, self.start_new)
        tries = [look.button(try_label, self.try_out)] if try_label else []
        self._editing = look.row(look.button("Save", self.save, "primary"), *tries, *self.further_actions())
        self._reload = look.button("Discard changes", self._discard, "quiet end")
        self._new_name = look.text_box(placeholder="Its new name")
        self._renaming = look.row(
            self._new_name, look.button("Rename", self._rename), classes="heading renaming hidden"
        )
        renames = [look.button("Rename…", self._ask_for_name, "quiet")] if keys.can_be_renamed else []
        self._filing = look.row(*renames, look.button("Delete…", lambda: self._refile("delete"), "quiet"))
        main = look.column(
            look.row(self._title, self.name_box, self._state, *self.heading(), classes="heading"),
            look.column(*self.preamble(), self._cards, *self.epilogue(), classes="draft"),
            self._unplaced,
            *self.postscript(),
            look.row(self._editing, self._reload, self._filing),
            self._renaming,
            self.console.widget,
        )
        self.widget = main if self._only_file else look.box([self._list.widget, main], "split")

    def heading(self) -> list[look.Widget]:
        return []

    def preamble(self) -> list[look.Widget]:
        return []

    def epilogue(self) -> list[look.Widget]:
        return []

    def postscript(self) -> list[look.Widget]:
        """What stays in view above the actions."""
        return []

    def further_actions(self) -> list[look.Widget]:
        return []

    def cards(self) -> list[look.Widget]:
        return self.editor.cards(self.draft, self.model)

    def follow(self) -> None:
        """Called after each drawing and each change."""

    @property
    def name(self) -> str:
        return self.file.name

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
        return self.draft.values != self.file.saved

    @property
    def text(self) -> str:
        """The draft, as the commands take it."""
        return str(self.draft.values.get("code", "")) if self.file.suffix else as_yaml(self.draft.values)

    def enter(self, **subject: str) -> None:
        names = self.desk.names(self.kind)
        wanted = subject.get("name") or self._only_file or (self.name if self._drawn_for else next(iter(names), ""))
        self._list.show(names, wanted)
        self.open(wanted if wanted in names or self._only_file else "", "" if wanted else self.file.suffix)

    def start_new(self, suffix: str = "") -> None:
        self._list.choose(None)
        self.open("", suffix)

    def new_file(self, suffix: str) -> OpenFile:
        return OpenFile("", self._starter, deepcopy(self._starter))

    def open(self, name: str, suffix: str = "") -> None:
        """The empty name stands for a new file, of which there is one draft for each suffix."""
        if self.is_changed:
            self.file.values = self.draft.values
            self._unsaved[self.name, "" if self.name else self.file.suffix] = self.file
        if name != self.name or not name:
            self.console.clear()
        self._show(self._unsaved.pop((name, suffix)) if (name, suffix) in self._unsaved else self._read(name, suffix))

    def _read(self, name: str, suffix: str = "") -> OpenFile:
        if not name:
            return self.new_file(suffix)
        try:
            shown = self.desk.ask("config", "show", self.kind, *assignments(name=name))
        except GuzzleError as error:
            return OpenFile(name, {}, {}, problem=f"{error}\nRepair it in a text editor, and then read it again.")
        if shown["code"] is not None:
            saved, suffix = {"code": shown["code"]}, f".{shown['file'].rpartition('.')[2]}"
        else:
            saved, suffix = self._starter if shown["revision"] == NEW else shown["values"], ""
        return OpenFile(name, saved, deepcopy(saved), shown["revision"], suffix)

    def _show(self, file: OpenFile) -> None:
        self.file, self._has_tried = file, file.revision != NEW
        self.draft = DraftSlot(file.values, self._on_change)
        self._title.value = look.safe(file.name and file.name + file.suffix)
        self._reload.description = "Read it again" if file.problem else "Discard changes"
        look.show(self.name_box, not file.name)
        look.show(self._editing, not file.problem)
        look.show(self._filing, bool(file.name) and not self._only_file)
        look.show(self._renaming, False)
        self.redraw()

    def redraw(self) -> None:
        keys, offers = self._keys(), Offers(self.desk, self.browsed)
        self._drawn_for = keys.model
        self.editor = Editor(offers, secret_parameters=keys.secret_parameters(), on_submit=self.try_out)
        problem = self.file.problem
        look.fill(self._cards, [look.markup(look.error_box(problem))] if problem else self.cards())
        self.follow()
        self._review()

    def _on_change(self) -> None:
        if self.model is self._drawn_for:
            self.editor.follow()
            self.follow()
            self._review()
            return
        if not self.name:
            everything = _overlaid(self.file.set_aside, self.draft.values)
            self.draft.values, self.file.set_aside = _split_by(self.model, everything)
        self.redraw()

    def _review(self, *, is_asked_for: bool = False) -> bool:
        """Marks the draft's mistakes, and tells whether it has any."""
        mistakes, questions = [], []
        if self._has_tried and (self.is_quick_to_check or is_asked_for):
            try:
                checked = self.desk.call(self.words("save", "--check"), self.text).to_json()
                mistakes, questions = checked["mistakes"], checked["questions"]
            except GuzzleError as error:
                failed = getattr(error, "result", None)
                mistakes = failed.to_json()["mistakes"] if failed else [{"key": "", "message": str(error)}]
        self._unplaced.value = look.prose("\n".join(self.editor.point_out([*mistakes, *questions])))
        notes = ["unsaved changes"] * self.is_changed + [counted(len(mistakes), "mistake")] * bool(mistakes)
        notes += [counted(len(questions), "question")] * bool(questions)
        self._state.value = " · ".join(notes)
        return bool(mistakes)

    def save(self) -> None:
        look.set_class(self.name_box, "wrong", not self._chosen_name)
        if not self._chosen_name:
            self.console.complain(f"Name the {self._noun} first, at the top.")
        elif self.editor.is_readable(self.console.complain):
            self._has_tried = True
            result: Any = self.console.run(self.words("save", f"revision={self.file.revision}"), self.text)
            if result is None or result.failure:
                self._review(is_asked_for=True)
                return
            if self.name and PLACEHOLDER.search(self.text) is None:
                # The fields stay, and so do the cursor and the scrolling. Only placeholders would be numbered anew.
                self.file.revision, self.file.saved = result.revision, deepcopy(self.draft.values)
                self._review()
            else:
                self.name_box.value = ""
                self._reopen(self.name or result.name)
            self._state.value = " · ".join(filter(None, ["saved", self._state.value]))

    def try_out(self) -> None:
        if self.editor.is_readable(self.console.complain):
            self._has_tried = True
            if self._review() and self.is_changed:  # A try would start Spark, only to have it refuse the SQL too.
                self.console.clear()
                self.console.complain("Correct the marked mistakes first.")
                return
            words = self.words("try", *self.try_words())
            self.console.start(words, self.text if self.is_changed or not self.name else None, self.tried)

    def tried(self, result: Any) -> None:
        """Called with the result of a try, or with None after an error."""

    def try_words(self) -> list[str]:
        return [] if self.kind == "environment" else self.desk.in_environment

    @property
    def file_name(self) -> str:
        """For the commands. A draft that has no name yet can still be checked and tried."""
        return self.name or (self._chosen_name or "untitled").removesuffix(self.file.suffix) + self.file.suffix

    def words(self, verb: str, *more: str) -> list[str]:
        return ["config", verb, self.kind, *([] if self._only_file else [self.file_name]), *more]

    def go_on_to(self, form: str, **subject: str) -> None:
        if self.is_changed or self.file.revision == NEW:
            self.console.complain("Save first: a run uses the file.")
        else:
            self.desk.go_to(form, name=self.name, **subject)

    def _discard(self) -> None:
        self.console.clear()
        self._show(self._read(self.name, self.file.suffix))

    def _reopen(self, name: str | None) -> None:
        names = self.desk.names(self.kind)
        name = name or next(iter(names), "")
        self._list.show(names, name)
        self._show(self._read(name))

    def _ask_for_name(self) -> None:
        self._new_name.value = self.name
        look.show(self._renaming)

    def _rename(self) -> None:
        self._refile("rename", self._new_name.value.strip())

    def _refile(self, verb: str, *new_name: str) -> None:
        """Shows the plan to rename or delete the file, and opens what is left once it is carried out."""
        if self.is_changed and new_name:
            self.console.complain("Save or discard your changes first.")
            return

        def carry_out(words: Sequence[str]) -> None:
            result = self.console.run(words, carry_out=carry_out)
            if result and not result.failure:
                self._reopen(next(iter(new_name), None))

        carry_out(self.words(verb, *new_name))

    @property
    def _chosen_name(self) -> str:
        return self.name or str(self.name_box.value.strip())


def _split_by(model: Any, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that the model has keys for, and the others."""
    keys, known, others = {key.name: key for key in keys_of(model)}, {}, {}
    for name, value in values.items():
        if name not in keys:
            others[name] = value
        elif nested := keys[name].shape.model:
            known[name], rest = _split_by(nested, as_section(value, nested))
            others |= {name: rest} if rest else {}
        else:
            known[name] = value
    return known, others


def _overlaid(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return {key: _overlaid(below.get(key), above.get(key, below.get(key))) for key in (*above, *below)}
