"""Brings the answer to a click into view. Where custom widgets cannot load, the user scrolls."""

from __future__ import annotations

import anywidget

from guzzle_widgets import custom, look


class _Scroller(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = custom.static("scroller.js")


def scroller() -> look.Widget:
    """An unseen widget that serves the whole view in which it lies."""
    return look.make(_Scroller, "hidden") if custom.can_load() else look.markup()
