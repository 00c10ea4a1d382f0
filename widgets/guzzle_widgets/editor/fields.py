"""Keeps track of an editor's controls, to show each mistake beside the field that it is about."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from guzzle_widgets import look
from guzzle_widgets.editor.code_box import code_box
from guzzle_widgets.editor.controls import Picker, control, takes_names
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.shapes import Key
from guzzle_widgets.editor.slots import Slot


@dataclass(frozen=True)
class _Note:
    slot: Slot
    control: look.Widget | None
    text: look.Widget
    is_required: bool = False
    """Or else it is one of those that say what is read or written, of which a section needs one."""


class EditorFields:
    def __init__(self, offers: Offers, secret_parameters: Collection[str], on_submit: look.Action) -> None:
        self.offers, self.secret_parameters, self._on_submit = offers, secret_parameters, on_submit
        self._pickers: list[Picker] = []
        self._labels: dict[str, str] = {}
        self._notes: list[_Note] = []
        self._unreadable: dict[look.Widget, tuple[look.Widget, str]] = {}
        """The note and message of each box whose text is not in the draft."""

    def control(self, key: Key, slot: Slot, note: look.Widget, *, in_grid: bool = False) -> look.Widget:
        def complain(message: str, *, is_unreadable: bool = False) -> None:
            self.set_unreadable(made, note, message if is_unreadable else "")
            note.value = look.prose(message)

        offer = self.offers.fixed(key, slot)
        if key.ask.language and isinstance(slot.get(), str | None):
            made = self._code_box(key, slot)
        else:
            made = control(key, slot, offer, complain, in_grid=in_grid)
        is_subject = key.ask.picks in ("table", "file") or bool(key.ask.language)
        self._notes.append(_Note(slot, made, note, key.is_required or is_subject))
        if key.ask.label and "_" in key.name:
            self._labels[key.name] = key.label
        adds = takes_names(key, slot)
        if adds and (names := offer.names if offer else key.shape.choices):
            return Picker(made, lambda: names, adds=True).widget
        if key.ask.picks not in ("", "job", "type") and (adds or key.shape.kind == "text"):
            self._pickers.append(picker := Picker(made, lambda: self.offers.to_pick(key, slot), adds=adds))
            return picker.widget
        return made

    def _code_box(self, key: Key, slot: Slot) -> look.Widget:
        return code_box(
            slot.get() or "",
            key.ask.language,
            lambda text: slot.set(text or None),
            tables_for=lambda text: self.offers.tables(slot.endpoint, text),
            on_submit=self._on_submit,
        )

    def update_pickers(self) -> None:
        self._pickers = [picker for picker in self._pickers if picker.widget.comm]
        for picker in self._pickers:
            picker.update()

    def set_unreadable(self, box: look.Widget, note: look.Widget, message: str) -> None:
        """Marks a box whose text could not be put into the draft. The empty message takes the mark away."""
        if message:
            self._unreadable[box] = note, message
        elif not self._unreadable.pop(box, None):
            return
        note.value = look.prose(message)
        look.set_class(box, "wrong", bool(message))

    def is_readable(self, complain: Callable[[str], object]) -> bool:
        """Whether the draft holds all that the page shows, and so may be saved or run. If not, it complains."""
        if messages := [message for box, (_, message) in self._unreadable.items() if box.comm]:
            complain(f"Nothing was done. Correct the marked field first: {messages[0]}")
        return not messages

    def note(self, slot: Slot) -> look.Widget:
        """A place for the mistakes under `slot` that have no field of their own on the page."""
        self._notes.append(_Note(slot, None, look.markup(classes="mistake")))
        return self._notes[-1].text

    def point_out(self, mistakes: Sequence[Mapping[str, str]]) -> list[str]:
        """Shows the mistakes, and returns the messages of those that have no place."""
        self._notes = [note for note in self._notes if note.text.comm]
        by_path = {note.slot.path: note for note in self._notes}
        messages: dict[look.Widget, list[str]] = {note.text: [] for note in self._notes}
        wrong, unplaced = set(), []
        for mistake in mistakes:
            key, message = mistake["key"], self._with_labels(mistake["message"])
            if not (paths := _paths_to_blame(key, by_path)):
                unplaced.append(f"{key}: {message}" if key else message)
            for path in paths:
                note = by_path[path]
                rest = "" if note.control else key.removeprefix(path).lstrip(".")
                messages[note.text].append(f"{rest}: {message}" if rest else message)
                wrong.add(note.control)
        for box, (text, message) in self._unreadable.items():
            if box.comm:
                messages.setdefault(text, []).append(message)
                wrong.add(box)
        for text, lines in messages.items():
            text.value = look.prose("\n".join(lines))
        for note in self._notes:
            if note.control:
                look.set_class(note.control, "wrong", note.control in wrong)
        return unplaced

    def _with_labels(self, message: str) -> str:
        """The message, with the keys that are on the page named as they are there. A quoted word is the user's."""
        named = r"(?<![\w'`])`?(?:\w+\.)*(\w+)`?(?![\w'`:])"
        return re.sub(named, lambda word: f"“{label}”" if (label := self._labels.get(word[1])) else word[0], message)


def _paths_to_blame(key: str, notes: Mapping[str, _Note]) -> list[str]:
    """Where to show a mistake: the nearest field at or above its key, or a missing section's required fields."""
    inside = [path for path, note in notes.items() if note.is_required and path.startswith(f"{key}.")]
    if inside and all(notes[path].slot.get() is None for path in inside):
        return inside
    return sorted((path for path in notes if key == path or key.startswith((f"{path}.", f"{path}["))), key=len)[-1:]
