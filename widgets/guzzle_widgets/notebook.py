"""Makes a view work well in a notebook: its controls get their keys, and an action's answer scrolls into view."""

from __future__ import annotations

import anywidget

from guzzle_widgets import custom, look


class _KeysAndScrolling(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = custom.static("notebook.js")


def keys_and_scrolling() -> look.Widget:
    """An unseen widget that serves the whole view in which it lies."""
    return look.make(_KeysAndScrolling, "hidden") if custom.can_load() else look.markup()
