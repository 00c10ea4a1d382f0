"""Asks where a secret is kept, and never for the secret: whatever a widget holds may be saved with the notebook."""

from __future__ import annotations

import re
from collections.abc import Callable

from guzzle_magic.config.secrets import is_set_here, is_well_formed, is_written_out
from guzzle_widgets import look
from guzzle_widgets.editor.slots import Slot

_PLAIN = "plain"
_SOURCES = {"env": "Env variable", "secret": "Secret scope", _PLAIN: "No secret"}
_EXAMPLES = {"env": "DB_PASSWORD", "secret": "scope/key", _PLAIN: "It is saved as it is"}
_WANTED = {"env": "the name of an environment variable", "secret": "a Databricks scope/key"}


class SecretControl:
    """A password can look like a name. So a name is taken at once only if this kernel has such a variable."""

    def __init__(self, slot: Slot, complain: Callable[..., object]) -> None:
        self._slot, self._complain, self._unconfirmed = slot, complain, ""
        value = str(slot.get() or "")
        reference = re.fullmatch(r"\$\{(?:(env|secret):([^{}]*)|'([^{}'\\]*)')\}", value)
        self._other = None if reference else slot.get()
        """A value that the controls cannot show. It stands until something is typed."""
        source, name = (reference[1] or _PLAIN, reference[2] or reference[3]) if reference else ("env", "")
        example = "written in the file" if is_written_out(value) else value if self._other else _EXAMPLES[source]
        self._source = look.dropdown([(label, key) for key, label in _SOURCES.items()], source, self._store)
        self._name = look.text_box(name or "", self._store, placeholder=example)
        self._confirm = look.button("It is a name: use it", self._use_unconfirmed, "quiet")
        look.show(self._confirm, False)
        self.widget = look.column(look.box([self._source, self._name], "pair"), self._confirm, classes="tight")

    def _store(self, _: str) -> None:
        source, name = self._source.value, self._name.value.strip()
        self._name.placeholder = _EXAMPLES[source]
        look.show(self._confirm, False)
        self._complain("")
        if not name:
            self._slot.set(self._other)
        elif source == _PLAIN:
            self._slot.set(f"${{{name!r}}}")
        elif is_set_here(f"{source}:{name}") and is_well_formed(f"{source}:{name}"):
            self._slot.set(f"${{{source}:{name}}}")
        else:
            self._refuse(source, name)

    def _refuse(self, source: str, name: str) -> None:
        self._show("")
        if is_well_formed(f"{source}:{name}"):
            self._unconfirmed = name
            look.show(self._confirm)
            why = "Nothing of that name is set here. If you typed the secret itself, type its name instead."
        else:
            why = f"That was not taken. Type {_WANTED[source]}, and not the secret itself."
        self._complain(why, is_unreadable=True)

    def _use_unconfirmed(self) -> None:
        self._show(self._unconfirmed)
        look.show(self._confirm, False)
        self._complain("")
        self._slot.set(f"${{{self._source.value}:{self._unconfirmed}}}")

    def _show(self, name: str) -> None:
        with look.silenced(self._name):
            self._name.value = name
