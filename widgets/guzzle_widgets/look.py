"""The few kinds of widget that every form is made of. They work on ipywidgets 7.7 and 8."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as w

from guzzle_magic.errors import GuzzleError
from guzzle_magic.secret_masking import redact
from guzzle_widgets.kernel import current_cell, time_of_request

Widget = Any
Action = Callable[[], object]
OnChange = Callable[[Any], object]

BOUNCE_SECONDS = 0.6
"""A little longer than the double-click interval of common desktops."""

changing = threading.RLock()
"""Held by each handler, and by a thread that redraws a page, so that neither sees the other's work half done."""

_FOLDER = Path(__file__).parent
_latest_click = 0.0
_silenced: set[Widget] = set()
_banner: ContextVar[Widget] = ContextVar("banner", default=None)


@cache
def shared(kind: type[Widget]) -> Widget:
    """The view's one widget of this kind. Left alone, each widget would send a layout and a style of its own."""
    return kind()


def stylesheet() -> Widget:
    """The styles for a new view. That view shares no widget with an earlier cell's."""
    shared.cache_clear()
    paths = sorted(_FOLDER.glob("*.css"), key=lambda path: (path.stem != "look", path))
    return markup(f"<style>{''.join(path.read_text(encoding='utf-8') for path in paths)}</style>", "hidden")


def mime_bundle(view: Widget) -> dict[str, Any]:
    """A notebook saves no live widget, so the view is preceded by a line that shows once it has lost its kernel."""
    if current_cell() is not None:
        from IPython.display import display

        display({"text/html": (_FOLDER / "disconnected.html").read_text(encoding="utf-8")}, raw=True)
    reference = {"version_major": 2, "version_minor": 0, "model_id": view.model_id}
    return {"application/vnd.jupyter.widget-view+json": reference}


def make(kind: type[Widget], classes: str = "", **traits: Any) -> Widget:
    if hasattr(kind, "style"):
        traits["style"] = shared(kind.style.klass)
    traits.setdefault("layout", shared(w.Layout))
    return kind(_dom_classes=[f"gz-{name}" for name in classes.split()], **traits)


def set_class(widget: Widget, name: str, is_on: bool) -> None:
    (widget.add_class if is_on else widget.remove_class)(f"gz-{name}")


def show(widget: Widget, is_shown: bool = True) -> None:
    set_class(widget, "hidden", not is_shown)


def fill(box: Widget, children: Iterable[Widget]) -> None:
    """Gives a box new children and frees the old ones, which would otherwise last as long as the kernel."""
    old, box.children = box.children, tuple(children)
    for child in old:
        if child not in box.children:
            _free(child)


def _free(widget: Widget) -> None:
    children = getattr(widget, "children", ())
    if widget.layout.grid_template_columns:  # Only a grid has a layout of its own.
        widget.layout.close()
    widget.close()
    for child in children:
        _free(child)


def safe(text: object) -> str:
    return escape(redact(str(text)))


def prose(text: str) -> str:
    """Escaped text in which `this` is code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", safe(text))


def error_box(error: object) -> str:
    return f'<div class="gz-app-error" role="alert">{prose(str(error))}</div>'


def markup(html: str = "", classes: str = "") -> Widget:
    return make(w.HTML, classes, value=html)


def text(content: str, classes: str = "") -> Widget:
    return markup(prose(content), classes)


def box(children: Iterable[Widget], classes: str) -> Widget:
    return make(w.Box, classes, children=tuple(children))


def column(*children: Widget, classes: str = "") -> Widget:
    return box(children, f"column {classes}")


def row(*children: Widget, classes: str = "") -> Widget:
    return box(children, f"row {classes}")


def fields(*children: Widget) -> Widget:
    return box(children, "fields")


def grid(children: Iterable[Widget], tracks: Sequence[str]) -> Widget:
    return make(w.Box, "grid", children=tuple(children), layout=w.Layout(grid_template_columns=" ".join(tracks)))


def card(title: str, *children: Widget, hint: str = "") -> Widget:
    return column(row(text(title, "title"), text(hint, "hint")), *children, classes="card")


def field(label: str, control: Widget, hint: str = "", *more: Widget, classes: str = "") -> Widget:
    return box([text(label, "label"), control, *more, *([text(hint, "hint")] if hint else [])], f"field {classes}")


def button(label: str, on_click: Action, classes: str = "", tooltip: str = "", *, repeats: bool = False) -> Widget:
    """The second half of a double click is ignored, even if another button has come under the pointer.

    `repeats` is for a harmless step that people take several times in a row, such as turning a page.
    """
    made = make(w.Button, classes, description=label, tooltip=tooltip)
    handle = guarded(lambda _: on_click())
    made.on_click(lambda _: (not _is_bounce() or repeats) and handle(None))
    return made


def _is_bounce() -> bool:
    global _latest_click
    earlier, _latest_click = _latest_click, time_of_request()
    return abs(_latest_click - earlier) < BOUNCE_SECONDS


def text_box(
    value: str = "", on_change: OnChange | None = None, classes: str = "", *, lines: int = 1, **traits: Any
) -> Widget:
    """`on_change` is called when the user leaves the box, unless `continuous_update` is set."""
    traits = {"continuous_update": on_change is None, "value": value, **traits}
    made = make(w.Text, classes, **traits) if lines == 1 else make(w.Textarea, classes, rows=lines, **traits)
    return watched(made, on_change)


def combobox(value: str, suggestions: Iterable[str], on_change: OnChange | None = None, **traits: Any) -> Widget:
    options = plain_names(suggestions)
    return watched(make(w.Combobox, value=value, options=options, continuous_update=False, **traits), on_change)


def plain_names(names: Iterable[str]) -> list[str]:
    """What a combobox may suggest: older front ends write its options into the page unescaped."""
    return [name for name in names if escape(name) == name]


def dropdown(options: Iterable[Any], value: Any = None, on_change: OnChange | None = None) -> Widget:
    """Options are values, or pairs of label and value. Without `value`, the first is chosen."""
    made = make(w.Dropdown, options=list(options), **({} if value is None else {"value": value}))
    return watched(made, on_change)


def select(on_choice: OnChange, most_rows: int = 6) -> Widget:
    """A list that is as high as its options. With one row, browsers would make it a dropdown."""
    made = make(w.Select, rows=2)
    made.observe(lambda change: setattr(made, "rows", min(max(len(change["new"]), 2), most_rows)), "options")
    return watched(made, on_choice)


def offer(selector: Widget, options: Iterable[str], wanted: str | None, *, or_first: bool = True) -> None:
    """Sets a selector's options and choice, without its `on_change` hearing of it. A mapping gives each a label."""
    values = tuple(options)
    with silenced(selector), selector.hold_sync():
        selector.options = [(options[value], value) for value in values] if isinstance(options, Mapping) else values
        selector.value = wanted if wanted in values else values[0] if values and or_first else None


def checkbox(label: str = "", value: bool = False, on_change: OnChange | None = None, classes: str = "") -> Widget:
    """`label` must be our own text: ipywidgets 7 does not escape it."""
    return watched(make(w.Checkbox, classes, value=value, description=label, indent=False), on_change)


def watched(widget: Widget, on_change: OnChange | None, trait: str = "value") -> Widget:
    if on_change:
        handle = guarded(on_change)
        widget.observe(lambda change: widget in _silenced or handle(change["new"]), trait)
    return widget


@contextmanager
def reporting_to(banner: Widget) -> Iterator[None]:
    """Shows the errors of the block, and of the handlers of widgets made in it, which would go to a hidden log."""
    earlier = _banner.set(banner)
    banner.value = ""
    try:
        yield
    except GuzzleError as error:
        banner.value = error_box(error)
    finally:
        _banner.reset(earlier)


def guarded(handler: OnChange) -> OnChange:
    banner = _banner.get()

    def handle(value: Any) -> None:
        with changing, reporting_to(banner) if banner else nullcontext():
            handler(value)

    return handle


@contextmanager
def silenced(widget: Widget) -> Iterator[None]:
    """For changes that the form makes itself, which its `on_change` need not hear of."""
    _silenced.add(widget)
    try:
        yield
    finally:
        _silenced.discard(widget)


class Switch:
    """A row of buttons of which one is chosen."""

    def __init__(self, labels: Mapping[str, str], on_choice: Callable[[str], object], classes: str = "segments"):
        self.value = next(iter(labels))
        self._on_choice = on_choice
        self.buttons: dict[str, Widget] = {}
        self.widget = row(classes=classes)
        for key, label in labels.items():
            self.add(key, label)
        self.mark(self.value)

    def add(self, key: str, label: str) -> None:
        self.buttons[key] = button(label, partial(self.choose, key), repeats=True)
        self.widget.children = tuple(self.buttons.values())

    def choose(self, key: str) -> None:
        self.mark(key)
        self._on_choice(key)

    def mark(self, key: str) -> None:
        self.value = key
        for own, made in self.buttons.items():
            set_class(made, "chosen", own == key)
