"""One control for one value."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.secret_fields import PLACEHOLDER, SecretSearch
from guzzle_magic.config.secrets import is_set_here, is_well_formed, is_written_out
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import ConfigError
from guzzle_widgets import look
from guzzle_widgets.editor.offers import Offer
from guzzle_widgets.editor.shapes import Key
from guzzle_widgets.editor.slots import Slot

Complain = Callable[..., object]
"""Shows a message beside the control. With `is_unreadable`, the control's text is not in the draft."""
MOST_LINES = 16
EXAMPLE_REFERENCE = "${env:PASSWORD}"
EMPTY_TEXT = "''"
"""What to type for an empty value, since an empty box removes the key."""


def control(key: Key, slot: Slot, offer: Offer | None, complain: Complain, *, in_grid: bool = False) -> look.Widget:
    """A value that its usual control could not show whole is edited as YAML."""
    value, kind = slot.get(), key.shape.kind
    if takes_names(key, slot):
        return _names(key, slot)
    if kind == "pairs" and _fits_a_line(value):
        return _typed(slot, complain, _as_line, _as_pairs, placeholder="name=value, …")
    if kind in ("other", "names", "pairs") or key.shape.is_compound or not isinstance(value, str | None):
        lines = _lines_for(_as_yaml(value), least=2)
        return _typed(slot, complain, _as_yaml, _from_yaml, classes="code", lines=lines, placeholder="YAML")
    if kind == "secret":
        return SecretControl(slot, complain).widget
    if kind == "flag" and key.default is not None and value in (None, "true", "false"):
        return _flag(slot, key.default, "centred" if in_grid else "")
    if kind in ("flag", "choice") or (offer and offer.is_complete):
        return _choice(key, slot, key.shape.choices or (offer.names if offer else ("true", "false")))
    placeholder = str(key.default) if isinstance(key.default, str | int | float) else ""
    if offer:
        return look.combobox(value or "", offer.names, lambda text: slot.set(text or None), placeholder=placeholder)
    if kind == "code":
        lines = _lines_for(value or "", least=1 if in_grid else 3)
        return look.text_box(value or "", lambda text: slot.set(text or None), "code", lines=lines)
    if kind == "script":
        return _typed(slot, complain, _as_text, _from_text, classes="code", lines=_lines_for(value or "", least=3))
    return _typed(slot, complain, _as_text, _from_text, lines=_lines_for(value or ""), placeholder=placeholder)


def _lines_for(text: str, least: int = 1) -> int:
    return min(max(text.count("\n") + 1, least), MOST_LINES)


def _typed(
    slot: Slot, complain: Complain, write: Callable[[Any], str], read: Callable[[str], Any], **traits: Any
) -> look.Widget:
    """A box of text, from which a password is taken out again as soon as it is typed."""

    def store(text: str) -> None:
        try:
            value = read(text) if text else None
        except ConfigError as error:
            complain(error.what, is_unreadable=True)
            return
        complain("")
        kept = SecretSearch().replacing(value, lambda text: text if PLACEHOLDER.fullmatch(text) else EXAMPLE_REFERENCE)
        slot.set(kept)
        if kept != value:
            with look.silenced(box):
                box.value = write(kept)
            complain(f"The password was replaced by `{EXAMPLE_REFERENCE}`. Name the variable that holds it.")

    box = look.text_box(write(slot.get()), store, **traits)
    return box


def _as_text(value: str | None) -> str:
    return EMPTY_TEXT if value == "" else value or ""


def _from_text(text: str) -> str:
    return "" if text == EMPTY_TEXT else text


def _as_yaml(value: Any) -> str:
    return "" if value is None else as_yaml(value).rstrip()


def _from_yaml(text: str) -> Any:
    return parse_document("value:\n" + "".join(f"  {line}\n" for line in text.splitlines()), "").get("value")


def _are_plain_names(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(name, str) and _split(name) == [name] and "\n" not in name for name in value)
    return value is None or (isinstance(value, str) and "\n" not in value)


def _split(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _names(key: Key, slot: Slot) -> look.Widget:
    value = slot.get() or []
    return look.text_box(
        value if isinstance(value, str) else ", ".join(value),
        lambda text: slot.set(_split(text) or None),
        placeholder=", ".join(map(str, key.default or ())) or "a, b, …",
    )


class Picker:
    """A list beside a text box. A pick replaces the box's text, or joins the names in it."""

    def __init__(self, box: look.Widget, names: Callable[[], Sequence[str]], *, adds: bool) -> None:
        self._box, self._names, self._adds = box, names, adds
        self._list = look.dropdown([], on_change=self._pick)
        self._shown: Sequence[str] | None = None
        self.widget = look.box([box, self._list], "with-list")
        self.update()

    def update(self) -> None:
        if (names := self._names()) != self._shown:
            self._shown = names
            look.offer(self._list, {"": "Add…" if self._adds else "Pick…", **{name: name for name in names}}, "")
            look.show(self._list, bool(names))

    def _pick(self, name: str) -> None:
        with look.silenced(self._list):
            self._list.value = ""
        self._box.value = ", ".join(dict.fromkeys([*_split(self._box.value), name])) if self._adds else name


def takes_names(key: Key, slot: Slot) -> bool:
    """Whether the key's control is a box of names with commas between."""
    return key.shape.kind == "names" and _are_plain_names(slot.get())


def _as_line(pairs: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in pairs.items()) if isinstance(pairs, dict) else ""


def _as_pairs(line: str) -> dict[str, str]:
    pairs = [[side.strip() for side in part.split("=", 1)] for part in _split(line)]
    if "\n" in line or any(len(pair) != 2 for pair in pairs):
        raise ConfigError("Write name=value, with commas between. For a value that holds a comma, open the row.")
    return dict(pairs)


def _fits_a_line(pairs: Any) -> bool:
    try:
        return _as_pairs(_as_line(pairs)) == (pairs or {})
    except ConfigError:
        return False


def _flag(slot: Slot, default: bool, classes: str) -> look.Widget:
    def store(is_on: bool) -> None:
        slot.set(None if is_on == default else str(is_on).lower())

    return look.checkbox("", default if slot.get() is None else slot.get() == "true", store, classes)


def _choice(key: Key, slot: Slot, names: Sequence[str]) -> look.Widget:
    value = slot.get() or str(key.default or "")
    blank = [""] if not key.default and not (key.is_required and value) else []
    labels = {"true": "Yes", "false": "No", **key.ask.choices}
    in_order = dict.fromkeys(map(str, [*blank, *(name for name in key.ask.choices if name in names), *names, value]))
    return look.dropdown(
        [(labels.get(name, name), name) for name in in_order], value, lambda name: slot.set(name or None)
    )


_PLAIN = "plain"
_SOURCES = {"env": "Env variable", "secret": "Secret scope", _PLAIN: "No secret"}
_EXAMPLES = {"env": "DB_PASSWORD", "secret": "scope/key", _PLAIN: "It is saved as it is"}
_WANTED = {"env": "the name of an environment variable", "secret": "a Databricks scope/key"}


class SecretControl:
    """Asks where a secret is kept, never for the secret: whatever a widget holds may be saved with the notebook.

    A password can look like a name, so a name needs confirming unless this kernel has such a variable.
    """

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
