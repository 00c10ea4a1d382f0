"""An editor for SQL or Python: CodeMirror, or a plain box where custom widgets cannot load."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anywidget
import ipywidgets as w
import traitlets

from guzzle_widgets import custom, look

PLAIN_LINES = 12
Tables = Mapping[str, Sequence[str]]


class _Library(w.Text):  # type: ignore[misc]
    """Holds CodeMirror's source for all the editors of a view. It is never shown."""

    def __init__(self) -> None:
        super().__init__(value=custom.static("codemirror.js"))


class CodeMirror(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = custom.static("code-box.js")
    _css = custom.static("code-box.css")

    library = traitlets.Unicode().tag(sync=True)
    language = traitlets.Unicode().tag(sync=True)
    value = traitlets.Unicode().tag(sync=True)
    """The browser reads it once, as it draws the editor."""
    tables = traitlets.Dict().tag(sync=True)


def code_box(
    text: str,
    language: str,
    on_change: look.OnChange,
    *,
    tables_for: Callable[[str], Tables],
    on_submit: look.Action,
) -> look.Widget:
    """`tables_for` gives the names to complete in a text, and Ctrl+Enter calls `on_submit`."""
    if not custom.can_load():
        return look.text_box(text, on_change, "code", lines=PLAIN_LINES)

    def changed(text: str) -> None:
        on_change(text)
        editor.tables = tables_for(text)

    def receive(message: dict[str, Any]) -> None:
        editor.value = message["value"]
        if message["submits"]:
            on_submit()

    traits = {"language": language, "value": text, "tables": tables_for(text)}
    editor = look.make(CodeMirror, "code-box", library=look.shared(_Library).model_id, **traits)
    handle = look.guarded(receive)
    editor.on_msg(lambda _, message, buffers: handle(message))
    return look.watched(editor, changed)
