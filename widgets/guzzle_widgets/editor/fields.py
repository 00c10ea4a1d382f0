"""Keeps track of an editor's controls, to show each mistake beside the field that it is about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from guzzle_widgets import look
from guzzle_widgets.editor.controls import Offer, control
from guzzle_widgets.editor.shapes import Key
from guzzle_widgets.editor.slots import Slot


@dataclass(frozen=True)
class _Note:
    slot: Slot
    control: look.Widget | None
    text: look.Widget
    is_required: bool = False


class EditorFields:
    def __init__(self, offer_for: Callable[[str], Offer | None], secret_parameters: Collection[str]) -> None:
        self.offer_for, self.secret_parameters = offer_for, secret_parameters
        self._notes: list[_Note] = []
        self._unreadable: dict[look.Widget, tuple[look.Widget, str]] = {}
        """The note and message of each box whose text is not in the draft."""

    def control(self, key: Key, slot: Slot, note: look.Widget, *, in_grid: bool = False) -> look.Widget:
        def complain(message: str, *, is_unreadable: bool = False) -> None:
            self.set_unreadable(made, note, message if is_unreadable else "")
            note.value = look.prose(message)

        made = control(key, slot, self.offer_for(slot.path), complain, in_grid=in_grid)
        self._notes.append(_Note(slot, made, note, key.is_required))
        return made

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
            key, message = mistake["key"], mistake["message"]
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


def _paths_to_blame(key: str, notes: Mapping[str, _Note]) -> list[str]:
    """Where to show a mistake: the nearest field at or above its key, or a missing section's required fields."""
    inside = [path for path, note in notes.items() if note.is_required and path.startswith(f"{key}.")]
    if inside and all(notes[path].slot.get() is None for path in inside):
        return inside
    return sorted((path for path in notes if key == path or key.startswith((f"{path}.", f"{path}["))), key=len)[-1:]
