"""Lays a model out as cards of fields, and shows those that the draft's values call for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from guzzle_magic.commands.base import CONSENT_KEYS, Confirmable
from guzzle_magic.config.model import Model
from guzzle_magic.errors import counted
from guzzle_magic.plugins.registry import FORMATS
from guzzle_widgets import look
from guzzle_widgets.editor.fields import EditorFields
from guzzle_widgets.editor.offers import Offers
from guzzle_widgets.editor.shapes import FieldType, Key, in_asking_order, keys_for, shorthand_of
from guzzle_widgets.editor.slots import KeySlot, Slot, as_section
from guzzle_widgets.editor.tables import TableEditor

LONGEST_SHORT_LABEL, LONGEST_SHORT_HINT, LONGEST_SHORT_CHOICE = 20, 60, 17
FEW_KEYS = 12
"""A section that does not say how to ask for its keys shows them all, unless it has more."""
Placed = tuple[Key, KeySlot]


class Editor(EditorFields):
    def __init__(
        self,
        offers: Offers,
        secret_parameters: Collection[str] = (),
        on_submit: look.Action = lambda: None,
    ) -> None:
        super().__init__(offers, secret_parameters, on_submit)
        self._sections: list[_Section] = []

    def follow(self) -> None:
        """Brings the fields and their lists in line with the draft. Those that stay keep their widgets."""
        for section in list(self._sections):
            if section.widget.comm:
                section.draw()
        self._sections = [section for section in self._sections if section.widget.comm]
        self.update_pickers()

    def cards(self, slot: Slot, model: type[Model], extra: Sequence[Key] = ()) -> list[look.Widget]:
        """A card for the plain keys, and one for each section."""
        placed = list(_placed(slot, model, extra))
        has_plain = any(not key.shape.is_compound for key, _ in placed)
        # A section that is small and optional, such as a group's retries, is one of the first card's options.
        large = [
            (key, own)
            for key, own in placed
            if key.shape.is_compound and not (has_plain and key.shape.model and not key.is_required)
        ]
        order = [key.name for key in (*keys_for(model, {}), *extra)]
        large.sort(key=lambda entry: (_matters_least(model, entry[0]), order.index(entry[0].name)))
        on_cards = {key.name for key, _ in large}

        def others() -> list[Placed]:
            return [entry for entry in _placed(slot, model, extra) if entry[0].name not in on_cards]

        first = [look.column(self._fields(others), classes="card")] if has_plain else []
        return first + [look.card(key.label, self._compound(key, own), hint=key.hint) for key, own in large]

    def section(self, slot: Slot, model: type[Model], *, is_optional: bool = False) -> look.Widget:
        """The user removes an optional section by clearing its shorthand key."""
        clearable = shorthand_of(model) if is_optional else None
        return self._fields(
            lambda: [(replace(k, is_required=False) if k.name == clearable else k, s) for k, s in _placed(slot, model)]
        )

    def _fields(self, placed: Callable[[], list[Placed]]) -> look.Widget:
        self._sections.append(section := _Section(self, placed))
        section.draw()
        return section.widget

    def field(self, key: Key, slot: Slot) -> look.Widget:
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


class _Section:
    """The fields that matter most, and behind a link the others that apply."""

    def __init__(self, editor: Editor, placed: Callable[[], list[Placed]]) -> None:
        self._editor, self._placed, self._is_open = editor, placed, False
        self._front, self._more = _FieldGrid(editor), _FieldGrid(editor)
        self._promoted: set[str] = set()
        """The further options that came to the page with a value. They stay in front, even once it is cleared."""
        self._link = look.button("", self._toggle, "quiet", repeats=True)
        self.widget = look.column(self._front.widget, self._more.widget, self._link, classes="tight")

    def draw(self) -> None:
        front: list[Placed] = []
        more: list[Placed] = []
        placed = self._placed()
        has_few = sum(not key.is_declared for key, _ in placed) <= FEW_KEYS
        for key, slot in placed:
            has_value = slot.get() is not None
            if has_value and key.name not in self._more.fields:
                self._promoted.add(key.name)
            if not (has_value or key.is_required or self._holds(key.ask.only or True, slot)):
                continue
            is_usual = self._holds(key.ask.up_front, slot) and (key.is_declared or has_few)
            (front if key.is_required or is_usual or key.name in self._promoted else more).append((key, slot))
        self._front.show(front)
        self._more.show(more if self._is_open else [])
        self._link.description = "Fewer options" if self._is_open else counted(len(more), "more option")
        look.show(self._link, bool(more))

    def _holds(self, condition: bool | str, slot: Slot) -> bool:
        if isinstance(condition, bool):
            return condition
        traits = self._editor.offers.traits(slot)
        return traits is None or not traits.isdisjoint(condition.split())

    def _toggle(self) -> None:
        self._is_open = not self._is_open
        self.draw()


class _FieldGrid:
    def __init__(self, editor: Editor) -> None:
        self._editor, self.widget = editor, look.fields()
        self.fields: dict[str, tuple[Key, KeySlot, look.Widget]] = {}

    def show(self, placed: list[Placed]) -> None:
        """A field is made anew only if its key differs, or its value was changed from elsewhere."""
        earlier, self.fields = self.fields, {}
        for key, slot in sorted(placed, key=lambda entry: (_is_wide(entry[0]), entry[0].shape.is_compound)):
            kept = earlier.get(key.name)
            is_current = kept and kept[0] == key and not kept[1].is_stale
            self.fields[key.name] = kept if kept and is_current else (key, slot, self._editor.field(key, slot))
        look.fill(self.widget, [widget for _, _, widget in self.fields.values()])


def _placed(slot: Slot, model: type[Model], extra: Sequence[Key] = ()) -> Iterator[Placed]:
    """The model's keys, with `properties` laid out among them, and then any that the file has by mistake."""
    values = as_section(slot.get(), model)
    keys = (*in_asking_order(model, keys_for(model, values)), *extra)
    if issubclass(model, Confirmable):  # A form asks by showing the plan.
        keys = tuple(key for key in keys if key.name not in CONSENT_KEYS)
    for key in keys:
        own = KeySlot(slot, model, key.name, stays_when_empty=_is_switchable(key))
        if key.name == "format_properties" and "format" in model.model_fields:
            key = _with_chosen_format(key, values.get("format"), keys)
        if key.name == "properties" and key.shape.model and _fits(key.shape, own.get()):
            yield from _placed(own, key.shape.model)
        elif key.name in values or not key.is_ignored:
            yield (key if _fits(key.shape, own.get()) else replace(key, shape=FieldType("other"))), own
    for name in sorted(values.keys() - {key.name for key in keys}):
        yield Key(name, FieldType("other"), "Clear this to remove the key."), KeySlot(slot, model, name)


def _matters_least(model: type[Model], key: Key) -> bool:
    """Pydantic lists a base's keys first, and the optional ones of the first base belong last."""
    owners = [base for base in model.__mro__ if key.name in getattr(base, "__annotations__", ())]
    return not key.is_required and bool(owners) and owners[0] is not model and not key.is_declared


def _is_switchable(key: Key) -> bool:
    """Whether the section means something by being there, even with every key at its default."""
    model = key.shape.model
    return model is not None and not key.is_required and key.default is None and not shorthand_of(model)


def _is_wide(key: Key) -> bool:
    return key.shape.is_compound or key.shape.kind in ("code", "script", "other") or bool(key.ask.language)


def _is_long(key: Key) -> bool:
    is_wordy = len(key.label) + 2 * key.is_required > LONGEST_SHORT_LABEL or len(key.hint) > LONGEST_SHORT_HINT
    is_wordy |= any(len(label) > LONGEST_SHORT_CHOICE for label in key.ask.choices.values())
    is_free_text = key.shape.kind == "text" and key.name in ("description", "url", "uri", "remote")
    return is_wordy or is_free_text or bool(key.ask.picks) or key.shape.kind in ("names", "secret")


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
