"""A list or map as a grid of controls: a row for each entry, which opens to show all its keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from guzzle_magic.config.secret_fields import is_secret_key
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_widgets import look
from guzzle_widgets.editor.fields import EditorFields
from guzzle_widgets.editor.shapes import FieldType, Key, in_asking_order, keys_of, shorthand_of
from guzzle_widgets.editor.slots import KeySlot, RowSlot, RowSlots, Slot, as_section

PAGE_ROWS = 20
MOST_COLUMNS = 6


class TableEditor:
    def __init__(self, editor: EditorFields, section: Callable[[Slot, Any], look.Widget], key: Key, slot: Slot) -> None:
        """`section` draws all the fields of a row that is opened."""
        assert key.shape.item
        self._editor, self._section, self._key, self._item = editor, section, key, key.shape.item
        self._entries = RowSlots(slot, is_map=key.shape.kind == "map")
        self._first = 0
        self._opened: set[RowSlot] = set()
        model = self._item.model
        keys = [own for own in in_asking_order(model, keys_of(model)) if not own.is_ignored] if model else []
        most = MOST_COLUMNS - 2 * self._entries.is_map
        self._columns = [own for own in keys if own.ask.up_front and not _cell_key(own).shape.is_compound][:most]
        self._columns.sort(key=lambda own: _cell_key(own).shape.kind == "code")
        # Entries that hold required lists of their own, such as a context's stages, need more room than a row.
        self._is_always_open = any(own.is_required and _cell_key(own).shape.is_compound for own in keys)
        self._can_open = not self._is_always_open and (
            len(self._columns) < len(keys) or any(k.shape.is_compound for k in keys)
        )
        self.widget = look.column(classes="tight")
        self._draw()

    def _draw(self) -> None:
        rows = self._entries.rows
        self._first = min(self._first, max(len(rows) - 1, 0) // PAGE_ROWS * PAGE_ROWS)
        shown = rows[self._first : self._first + PAGE_ROWS]
        footer = [look.button(f"+ Add to {self._key.label.lower()}", self._add, "quiet", repeats=True)]
        if len(rows) > PAGE_ROWS:
            footer += [
                look.text(f"{self._first + 1} to {self._first + len(shown)} of {len(rows):,}", "hint end"),
                look.button("Previous", partial(self._turn, -1), "quiet", repeats=True),
                look.button("Next", partial(self._turn, 1), "quiet", repeats=True),
            ]
        cells = [*self._header(), *(cell for row in shown for cell in self._cells(row))] if shown else []
        look.fill(self.widget, [*([look.grid(cells, self._tracks())] if cells else []), look.row(*footer)])

    def _tracks(self) -> list[str]:
        columns = [] if self._is_always_open else [_cell_key(key) for key in self._columns]
        widths = [_width_of(key) for key in columns] or ["minmax(0, 2fr)"]
        return [*(["minmax(0, 1fr)"] if self._entries.is_map else []), *widths, "auto"]

    def _header(self) -> Iterator[look.Widget]:
        if self._is_always_open or not (self._columns or self._entries.is_map):
            return
        if self._entries.is_map:
            yield look.text("Name", "hint")
        for key in self._columns or [Key("value", self._item)]:
            centred = "centred" if isinstance(_cell_key(key).default, bool) else ""
            yield look.markup(f'<span title="{look.safe(key.hint)}">{look.safe(key.label)}</span>', f"hint {centred}")
        yield look.box([], "tools")

    def _cells(self, row: RowSlot) -> Iterator[look.Widget]:
        note, model = self._editor.note(row), self._item.model
        look.set_class(note, "wide", True)
        if self._entries.is_map:
            name = look.text_box(row.name, lambda text: self._rename(row, name, note, text))
            yield name
        is_whole = isinstance(row.value, dict | None) or (isinstance(row.value, str) and shorthand_of(model))
        if model is None or not is_whole:
            shape = FieldType("secret") if self._is_secret(row) else self._item
            yield self._spanning(self._editor.control(Key("value", shape), row, note, in_grid=self._entries.is_map))
        elif self._is_always_open or row in self._opened:
            yield self._spanning(look.column(self._section(row, model), classes="inset entry"))
        else:
            for key in self._columns:
                slot = KeySlot(row, model, key.name)
                if key.shape.model:
                    slot = KeySlot(slot, key.shape.model, _cell_key(key).name)
                yield self._editor.control(_cell_key(key), slot, note, in_grid=True)
        yield self._tools(row)
        if is_whole and not (self._is_always_open or row in self._opened) and (rest := self._unshown(row)):
            yield look.text(f"Also `{as_yaml(rest, flow=True).strip()[1:-1]}`", "hint wide")
        yield note

    def _is_secret(self, row: RowSlot) -> bool:
        entries = self._key.shape.secret_entries
        is_declared = entries.covers(row.name) if entries else row.name in self._editor.secret_parameters
        return self._item.kind == "text" and (is_declared or is_secret_key(row.name))

    def _unshown(self, row: RowSlot) -> dict[str, Any]:
        """The keys that a row sets and has no column for."""
        if self._item.model is None:
            return {}
        shown = {key.name for key in self._columns}
        defaults = {key.name: str(key.default).lower() for key in keys_of(self._item.model)}
        values = as_section(row.value, self._item.model)
        return {name: value for name, value in values.items() if name not in shown and value != defaults.get(name)}

    def _spanning(self, widget: look.Widget) -> look.Widget:
        look.set_class(widget, "after-name" if self._entries.is_map else "before-tools", True)
        return widget

    def _tools(self, row: RowSlot) -> look.Widget:
        actions = [("⋯", "Show or hide all its options", self._toggle)] * self._can_open
        actions += [("↑", "Move up", self._entries.move_up)] * (not self._entries.is_map)
        actions += [("✕", "Remove", self._entries.remove)]

        def act(action: look.OnChange) -> None:
            action(row)
            self._draw()

        buttons = (
            look.button(sign, partial(act, action), "icon", tooltip, repeats=sign != "✕")
            for sign, tooltip, action in actions
        )
        return look.row(*buttons, classes="tools")

    def _rename(self, row: RowSlot, box: look.Widget, note: look.Widget, name: str) -> None:
        was_secret = self._is_secret(row)
        self._editor.set_unreadable(box, note, "")
        if not row.rename(name.strip()):
            self._editor.set_unreadable(box, note, f"There is already a '{name}'.")
        elif was_secret != self._is_secret(row):
            self._draw()

    def _toggle(self, row: RowSlot) -> None:
        self._opened ^= {row}

    def _add(self) -> None:
        self._entries.add()
        self._first = len(self._entries.rows)
        self._draw()

    def _turn(self, pages: int) -> None:
        self._first = max(self._first + pages * PAGE_ROWS, 0)
        self._draw()


def _width_of(key: Key) -> str:
    if key.shape.kind == "flag":
        return "84px"
    return f"minmax(0, {(2.5 if key.shape.kind == 'code' else 1.5) if key.is_required else 1}fr)"


def _cell_key(key: Key) -> Key:
    """What a cell edits: the key itself, its section's shorthand key, or a short list or map as a line."""
    if key.shape.model and (shorthand := shorthand_of(key.shape.model)):
        short = next(own for own in keys_of(key.shape.model) if own.name == shorthand)
        return replace(short, hint=key.hint, ask=key.ask)
    item = key.shape.item
    if item and key.shape.kind == "list" and shorthand_of(item.model) and not key.is_required:
        return replace(key, shape=FieldType("names"))
    return replace(key, shape=FieldType("pairs")) if item and key.shape.kind == "map" and item.kind == "text" else key
