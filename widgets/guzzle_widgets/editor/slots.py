"""Getters and setters for the values in a draft: a file's unsaved text, lists and sections, shorthand included."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from guzzle_magic.config.model import Model
from guzzle_widgets.editor.shapes import keys_of, shorthand_of


class Slot(ABC):
    """A value of None is an absent key."""

    @abstractmethod
    def get(self) -> Any: ...

    @abstractmethod
    def set(self, value: Any) -> None: ...

    @property
    @abstractmethod
    def path(self) -> str:
        """The key as error messages spell it."""

    def sections(self) -> Iterator[tuple[type[Model], dict[str, Any]]]:
        """The model and values of each section around it, from the innermost outwards."""
        return iter(())

    @property
    def endpoint(self) -> str:
        """The nearest section's that can name one."""
        return next(
            (str(v.get("endpoint", "")) for model, v in self.sections() if "endpoint" in model.model_fields), ""
        )


class DraftSlot(Slot):
    path = ""

    def __init__(self, values: dict[str, Any], on_change: Callable[[], object] = lambda: None) -> None:
        self.values, self._on_change = values, on_change

    def get(self) -> dict[str, Any]:
        return self.values

    def set(self, value: Any) -> None:
        self.values = value or {}
        self._on_change()


class CodeSlot(Slot):
    """The text of a SQL or Python job."""

    path = "code"

    def __init__(self, draft: DraftSlot) -> None:
        self._draft = draft

    def get(self) -> Any:
        return self._draft.values["code"]

    def set(self, value: Any) -> None:
        self._draft.set({"code": value or ""})


class KeySlot(Slot):
    """A key of a section. A section whose last key is cleared goes too, unless its presence means something."""

    def __init__(self, section: Slot, model: type[Model], key: str, *, stays_when_empty: bool = False) -> None:
        self._section, self._model, self._key, self._stays_when_empty = section, model, key, stays_when_empty
        self._seen = self.get()

    @property
    def is_stale(self) -> bool:
        """Whether the value has been changed, but not through this slot."""
        return bool((self._seen or None) != (self.get() or None))

    def sections(self) -> Iterator[tuple[type[Model], dict[str, Any]]]:
        yield self._model, as_section(self._section.get(), self._model)
        yield from self._section.sections()

    @property
    def path(self) -> str:
        return f"{self._section.path}.{self._key}".lstrip(".")

    def get(self) -> Any:
        return as_section(self._section.get(), self._model).get(self._key)

    def set(self, value: Any) -> None:
        was, self._seen = self._section.get(), value
        section = self._with_room(as_section(was, self._model))
        section[self._key] = None if value == {} and not self._stays_when_empty else value
        section = self._model.after_change(self._key, section)
        kept = {key: item for key, item in section.items() if item is not None}
        shorthand = shorthand_of(self._model)
        stays_short = list(kept) == [shorthand] and not isinstance(was, dict)
        self._section.set(kept[str(shorthand)] if stays_short else kept)

    def _with_room(self, section: dict[str, Any]) -> dict[str, Any]:
        """A copy that has the key. A new one goes before those that the model lists later."""
        order, entries = [key.name for key in keys_of(self._model)], list(section.items())
        if self._key not in section:
            later = order[order.index(self._key) :] if self._key in order else []
            place = next((n for n, (key, _) in enumerate(entries) if key in later), len(entries))
            entries.insert(place, (self._key, None))
        return dict(entries)


def as_section(value: Any, model: type[Model] | None) -> dict[str, Any]:
    shorthand = shorthand_of(model)
    return value if isinstance(value, dict) else {shorthand: value} if shorthand and value is not None else {}


class RowSlots:
    """The rows of a list or map. One that is still blank is on the page but not in the draft."""

    def __init__(self, slot: Slot, *, is_map: bool) -> None:
        self.slot, self.is_map = slot, is_map
        value = slot.get() or []
        pairs = (
            dict(value).items() if is_map else (("", item) for item in ([value] if isinstance(value, str) else value))
        )
        self.rows = [RowSlot(self, name, item) for name, item in pairs]

    @property
    def filled(self) -> list[RowSlot]:
        return [row for row in self.rows if (row.name if self.is_map else row.value)]

    def add(self, value: Any = None) -> RowSlot:
        self.rows.append(RowSlot(self, "", value))
        if value:
            self.store()
        return self.rows[-1]

    def remove(self, row: RowSlot) -> None:
        self.rows.remove(row)
        self.store()

    def move_up(self, row: RowSlot) -> None:
        place = self.rows.index(row)
        self.rows.insert(max(place - 1, 0), self.rows.pop(place))
        self.store()

    def store(self) -> None:
        rows = self.filled
        self.slot.set(
            ({r.name: "" if r.value is None else r.value for r in rows} if self.is_map else [r.value for r in rows])
            or None
        )


class RowSlot(Slot):
    def __init__(self, entries: RowSlots, name: str, value: Any) -> None:
        self._entries, self.name, self.value = entries, name, value

    @property
    def path(self) -> str:
        entries = self._entries
        if self not in (filled := entries.filled):
            return f"{entries.slot.path}[blank]"
        return entries.slot.path + (f".{self.name}" if entries.is_map else f"[{filled.index(self)}]")

    def sections(self) -> Iterator[tuple[type[Model], dict[str, Any]]]:
        return self._entries.slot.sections()

    def get(self) -> Any:
        return self.value or None

    def set(self, value: Any) -> None:
        self.value = value
        self._entries.store()

    def rename(self, name: str) -> bool:
        """False if another row has the name."""
        if name and any(row.name == name for row in self._entries.rows if row is not self):
            return False
        self.name = name
        self._entries.store()
        return True
