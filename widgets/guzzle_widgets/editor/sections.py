"""Lays a model out as cards of fields, and puts each mistake beside the field that it is about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from guzzle_magic.commands.base import CONSENT_KEYS, Confirmable
from guzzle_magic.errors import counted
from guzzle_magic.plugins.registry import FORMATS
from guzzle_widgets import look
from guzzle_widgets.editor.controls import Offer, control
from guzzle_widgets.editor.shapes import Key, Shape, keys_for, shorthand_of
from guzzle_widgets.editor.slots import KeySlot, Slot, as_section
from guzzle_widgets.editor.tables import Table

# Optional keys that most files set. The others wait behind "More" until they have a value.
USUAL_KEYS = {
    *("description", "source_file_pattern", "format", "table", "sql", "operation", "primary_key_columns", "columns"),
    *("endpoint", "failure_threshold", "path", "database", "url", "script", "primary_keys", "stages", "job_groups"),
    *("parallel", "auto_dependency", "remote", "master", "job", "job_group", "stage", "repository"),
}
UNUSUAL_PLACES = {
    *("target.properties.path", "target.properties.format", "endpoint"),
    *("reject.endpoint", "reject.properties.path", "reject.properties.format"),
}
RULED_OUT_BY = {
    "source_file_pattern": ("table",),
    "uri": ("table", "source_file_pattern"),
    **dict.fromkeys(("table", "query"), ("source_file_pattern", "format")),
}
LONG_KEYS = {"pattern", "uri", "description", "source_file_pattern", "path", "url", "remote", "input_config"}
LONGEST_SHORT_LABEL, LONGEST_SHORT_HINT = 20, 60
Placed = tuple[Key, Slot]


@dataclass(frozen=True)
class _Note:
    slot: Slot
    control: look.Widget | None
    text: look.Widget
    is_required: bool = False


class Editor:
    def __init__(
        self,
        offer_for: Callable[[str], Offer | None] = lambda path: None,
        few_keys: int = 3,
        secret_parameters: Collection[str] = (),
    ) -> None:
        """A section with no more than `few_keys` shows them all."""
        self.offer_for, self._few_keys, self.secret_parameters = offer_for, few_keys, secret_parameters
        self._notes: list[_Note] = []
        self._unreadable: dict[look.Widget, tuple[look.Widget, str]] = {}
        """The note and message of each box whose text is not in the draft."""

    def cards(self, slot: Slot, model: type[BaseModel], extra: Sequence[Key] = ()) -> list[look.Widget]:
        """A card for the plain keys, and one for each section."""
        placed = list(self._placed(slot, model, extra))
        large = [(key, own) for key, own in placed if key.shape.is_compound]
        plain = [(key, own) for key, own in placed if not key.shape.is_compound]
        # A section that is small and optional, such as a group's retries, is one of the first card's options.
        minor = [entry for entry in large if plain and entry[0].shape.model and not entry[0].is_required]
        large = [entry for entry in large if entry not in minor]
        large.sort(key=lambda entry: not entry[0].is_required and entry[0].name in _inherited(model))
        first = [look.column(self._fields(plain + minor), classes="card")] if plain else []
        return first + [look.card(key.label, self._compound(key, own), hint=key.hint) for key, own in large]

    def section(self, slot: Slot, model: type[BaseModel], *, is_optional: bool = False) -> look.Widget:
        """An optional section is left out by clearing the key that stands for it."""
        clearable = shorthand_of(model) if is_optional else None
        placed = self._placed(slot, model)
        return self._fields([(replace(k, is_required=False) if k.name == clearable else k, own) for k, own in placed])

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

    def _placed(self, slot: Slot, model: type[BaseModel], extra: Sequence[Key] = ()) -> Iterator[Placed]:
        """The model's keys, with `properties` laid out among them, and then any that the file has by mistake."""
        values = as_section(slot.get(), model)
        keys = (*keys_for(model, values), *extra)
        if issubclass(model, Confirmable):  # A form asks by showing the plan.
            keys = tuple(key for key in keys if key.name not in CONSENT_KEYS)
        for key in keys:
            own = KeySlot(slot, model, key.name, stays_when_empty=_is_switchable(key))
            if key.name == "format_properties" and "format" in model.model_fields:
                key = _with_chosen_format(key, values.get("format"), keys)
            if key.name == "properties" and key.shape.model and _fits(key.shape, own.get()):
                yield from self._placed(own, key.shape.model)
            elif key.name in values or not key.is_idle:
                yield (key if _fits(key.shape, own.get()) else replace(key, shape=Shape("other"))), own
        for name in sorted(values.keys() - {key.name for key in keys}):
            yield Key(name, Shape("other"), "Clear this to remove the key."), KeySlot(slot, model, name)

    def _fields(self, placed: list[Placed]) -> look.Widget:
        given = [key.name for key, slot in placed if slot.get() is not None]
        ruled_out = {name for key in given for name in RULED_OUT_BY.get(key, ())}

        def is_usual(key: Key, slot: Slot) -> bool:
            is_often_set = key.name in USUAL_KEYS - ruled_out and slot.path not in UNUSUAL_PLACES
            return len(placed) <= self._few_keys or key.is_required or is_often_set or slot.get() is not None

        rare = [entry for entry in placed if not is_usual(*entry)]
        usual = self._grid([entry for entry in placed if entry not in rare])
        if not rare:
            return usual

        label = counted(len(rare), "more option")

        def toggle() -> None:
            is_opening = not more.children
            look.fill(more, [self._grid(rare)] if is_opening else [])
            link.description = "Fewer options" if is_opening else label

        more, link = look.column(), look.button(label, toggle, "quiet")
        return look.column(usual, more, link, classes="tight")

    def _grid(self, placed: list[Placed]) -> look.Widget:
        ordered = sorted(placed, key=lambda entry: (_is_wide(entry[0]), entry[0].shape.is_compound))
        return look.fields(*(self._field(*entry) for entry in ordered))

    def _field(self, key: Key, slot: Slot) -> look.Widget:
        if key.shape.is_compound:
            heading = look.row(look.text(key.label, "label"), look.text(key.hint, "hint"))
            return look.column(heading, self._compound(key, slot, is_nested=True), classes="wide tight")
        note = look.markup(classes="mistake")
        label = f"{key.label} *" if key.is_required else key.label
        width = "wide" if _is_wide(key) else "long" if _is_long(key) else ""
        return look.field(label, self.control(key, slot, note), key.hint, note, classes=width)

    def _compound(self, key: Key, slot: Slot, *, is_nested: bool = False) -> look.Widget:
        if key.shape.model is None:
            return look.column(Table(self, key, slot).widget, self.note(slot), classes="tight")
        model, body = key.shape.model, look.column()
        inset = "inset" if is_nested else ""

        def switch(is_on: bool) -> None:
            slot.set({} if is_on else None)
            look.fill(body, [self.section(slot, model)] if is_on else [])

        if not _is_switchable(key) or slot.get() is not None:
            look.fill(body, [self.section(slot, model, is_optional=not key.is_required and not _is_switchable(key))])
        toggle = [look.checkbox("Use this section", slot.get() is not None, switch)] if _is_switchable(key) else []
        return look.column(*toggle, body, self.note(slot), classes=f"tight {inset}")


def _paths_to_blame(key: str, notes: Mapping[str, _Note]) -> list[str]:
    """The nearest place at or above the key; for a missing section, the required fields in it."""
    inside = [path for path, note in notes.items() if note.is_required and path.startswith(f"{key}.")]
    if inside and all(notes[path].slot.get() is None for path in inside):
        return inside
    return sorted((path for path in notes if key == path or key.startswith((f"{path}.", f"{path}["))), key=len)[-1:]


def _inherited(model: type[BaseModel]) -> set[str]:
    """Pydantic lists a base's keys first, though its optional ones matter least."""
    return {name for base in model.__bases__ for name in getattr(base, "model_fields", ())}


def _is_switchable(key: Key) -> bool:
    """Whether the section means something by being there, even with every key at its default."""
    model = key.shape.model
    return model is not None and not key.is_required and key.default is None and not shorthand_of(model)


def _is_wide(key: Key) -> bool:
    return key.shape.is_compound or key.shape.kind in ("code", "script", "other")


def _is_long(key: Key) -> bool:
    is_wordy = len(key.label) + 2 * key.is_required > LONGEST_SHORT_LABEL or len(key.hint) > LONGEST_SHORT_HINT
    return is_wordy or key.name in LONG_KEYS or key.shape.kind == "secret"


def _fits(shape: Shape, value: object) -> bool:
    if value is None or not shape.is_compound:
        return True
    if shape.kind == "list":
        return isinstance(value, list) or (isinstance(value, str) and not (shape.item and shape.item.is_compound))
    return isinstance(value, dict) or (isinstance(value, str) and bool(shorthand_of(shape.model)))


def _with_chosen_format(key: Key, chosen: object, siblings: Sequence[Key]) -> Key:
    name = str(chosen or next((other.default for other in siblings if other.name == "format"), "")).lower()
    shape = Shape("section", model=FORMATS.load(name)) if name in FORMATS.entry_points() else Shape("other")
    return replace(key, shape=shape)
