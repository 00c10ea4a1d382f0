"""Widgets that bring their own JavaScript, and the choice between them and plain ones.

Their sources are in `widgets/browser/src`, and `make static` bundles them into `static/`.
"""

from __future__ import annotations

import os
from importlib.resources import files

from guzzle_magic.system.host import is_on_databricks

_REFUSAL = "GUZZLE_PLAIN_WIDGETS"


def can_load() -> bool:
    """Whether to use custom widgets. The kernel cannot ask the browser, so a user can say no."""
    return not (is_on_databricks() or os.environ.get(_REFUSAL))


def give_up() -> None:
    """Plain widgets, for as long as the kernel runs."""
    os.environ[_REFUSAL] = "1"


def static(name: str) -> str:
    """A built file, for the `_esm` or `_css` of an `anywidget.AnyWidget`. It is sent with the widget, not fetched."""
    return (files("guzzle_widgets") / "static" / name).read_text(encoding="utf-8")
