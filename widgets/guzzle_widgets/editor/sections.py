"""Lays a model out as cards of fields."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from pydantic import BaseModel

from guzzle_magic.commands.base import CONSENT_KEYS, Confirmable
from guzzle_magic.errors import counted
from guzzle_magic.plugins.registry import FORMATS
from guzzle_widgets import look
from guzzle_widgets.editor.controls import Offer
from guzzle_widgets.editor.fields import EditorFields
from guzzle_widgets.editor.shapes import FieldType, Key, keys_for, shorthand_of
from guzzle_widgets.editor.slots import KeySlot, Slot, as_section
from guzzle_widgets.editor.tables import TableEditor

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


class Editor(EditorFields):
    def __init__(
        self,
        offer_for: Callable[[str], Offer | None] = lambda path: None,
        few_keys: int = 3,
        secret_parameters: Collection[str] = (),
    ) -> None:
        """A section with no more than `few_keys` shows them all."""
        super().__init__(offer_for, secret_parameters)
        self._few_keys = few_keys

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
        """The user removes an optional section by clearing its shorthand key."""
        clearable = shorthand_of(model) if is_optional else None
        placed = self._placed(slot, model)
        return self._fields([(replace(k, is_required=False) if k.name == clearable else k, own) for k, own in placed])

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
            elif key.name in values or not key.is_ignored:
                yield (key if _fits(key.shape, own.get()) else replace(key, shape=FieldType("other"))), own
        for name in sorted(values.keys() - {key.name for key in keys}):
            yield Key(name, FieldType("other"), "Clear this to remove the key."), KeySlot(slot, model, name)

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
            return look.column(TableEditor(self, self.section, key, slot).widget, self.note(slot), classes="tight")
        model, body = key.shape.model, look.column()
        inset = "inset" if is_nested else ""

        def switch(is_on: bool) -> None:
            slot.set({} if is_on else None)
            look.fill(body, [self.section(slot, model)] if is_on else [])

        if not _is_switchable(key) or slot.get() is not None:
            look.fill(body, [self.section(slot, model, is_optional=not key.is_required and not _is_switchable(key))])
        toggle = [look.checkbox("Use this section", slot.get() is not None, switch)] if _is_switchable(key) else []
        return look.column(*toggle, body, self.note(slot), classes=f"tight {inset}")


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


def _fits(shape: FieldType, value: object) -> bool:
    if value is None or not shape.is_compound:
        return True
    if shape.kind == "list":
        return isinstance(value, list) or (isinstance(value, str) and not (shape.item and shape.item.is_compound))
    return isinstance(value, dict) or (isinstance(value, str) and bool(shorthand_of(shape.model)))


def _with_chosen_format(key: Key, chosen: object, siblings: Sequence[Key]) -> Key:
    name = str(chosen or next((other.default for other in siblings if other.name == "format"), "")).lower()
    shape = FieldType("section", model=FORMATS.load(name)) if name in FORMATS.entry_points() else FieldType("other")
    return replace(key, shape=shape)
