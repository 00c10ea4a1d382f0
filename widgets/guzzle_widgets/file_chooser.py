"""Brings a file from the browser to the kernel."""

from __future__ import annotations

import base64
import json
import shutil
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import Path

from guzzle_magic.config.home import is_plain_name
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_widgets import look

MOST_MEGABYTES = 5
# Jupyter drops the connection over a message of 10 MiB, and ipywidgets' FileUpload sends a file of any size.
# So the browser checks the size, and passes the file through a hidden text box: first its name, then its content.
_SEND = f"""
const file = this.files[0], box = this.closest('.gz-chooser').querySelector('input[type=text]');
const send = content => {{
  box.value = JSON.stringify({{name: file.name, size: file.size, content}});
  box.dispatchEvent(new Event('change', {{bubbles: true}}));
}};
if (file) {{
  send(null);
  const reader = new FileReader();
  reader.onload = () => send(reader.result.split(',').pop());
  if (file.size <= {MOST_MEGABYTES * 2**20}) reader.readAsDataURL(file);
  this.value = '';
}}
"""


class FileChooser:
    """`on_choice` gets the path of the kernel's copy, or the empty text while the chosen file has none."""

    def __init__(self, on_choice: Callable[[str], object]) -> None:
        self._on_choice = on_choice
        self._folder: Path | None = None
        self._message = look.text_box("", self._receive, "hidden")
        button = look.markup(f'<label>Choose a file<input type="file" onchange="{escape(_SEND)}"></label>')
        self.widget = look.box([button, self._message], "chooser")
        self.problem = look.markup(classes="mistake")

    def _receive(self, message: str) -> None:
        with look.silenced(self._message):
            self._message.value = ""  # A notebook may save its widgets' values.
        file = json.loads(message)
        self._discard_copy()
        self.problem.value = look.safe(problem := _problem_with(file["name"], file["size"]))
        if not problem and file["content"] is not None:
            self._folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
            (copy := self._folder / file["name"]).write_bytes(
                base64.b64decode(file["content"]) if file["size"] else b""
            )
            self._on_choice(str(copy))

    def _discard_copy(self) -> None:
        self._on_choice("")
        if self._folder:
            shutil.rmtree(self._folder)
            self._folder = None


def _problem_with(name: str, size: int) -> str:
    if size > MOST_MEGABYTES * 2**20:
        return (
            f"{name} is too large to choose here: {size / 2**20:.1f} MB. Copy it beside the notebook and type its path."
        )
    return "" if is_plain_name(name) else f"'{name}' cannot be the file's name. Rename it."
