"""A list of labelled things, of which one or none is chosen."""

from __future__ import annotations

from collections.abc import Sequence

import ipywidgets as w

from guzzle_widgets import look


def select(rows: int, on_choice: look.OnChange) -> look.Widget:
    return look.watched(look.make(w.Select, rows=rows), on_choice)


def fill_select(widget: look.Widget, options: Sequence[tuple[str, str]], chosen: str | None) -> None:
    """Options are pairs of label and value. `on_choice` does not hear of this."""
    with look.silenced(widget), widget.hold_sync():
        widget.options = options
        widget.value = chosen if any(value == chosen for _, value in options) else None
