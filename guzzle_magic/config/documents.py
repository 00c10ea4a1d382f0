"""Reads YAML into plain containers that remember each entry's file and line.

Every scalar is kept as text and typed later by its model. YAML's own guesses would turn
`007` into 7 and the country `NO` into false.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from guzzle_magic.errors import ConfigError

MAX_BYTES = 5_000_000
MAX_NODES = 200_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class FilePosition:
    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Template(str):
    """Text from a file that may still hold `${...}`. Rendering gives a plain string, just once."""


class Quoted(Template):
    """In a document that holds rows: a scalar that was written in quotes, and so is text whatever it looks like."""


class Section(dict[str, Any]):
    def __init__(self, place: FilePosition) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, FilePosition] = {}

    def put(self, key: str, value: Any, place: FilePosition) -> None:
        self[key], self.places[key] = value, place


class Items(list[Any]):
    places: list[FilePosition]


def read_document(path: Path, shown_as: str, *, holds_rows: bool = False) -> Section:
    return parse_document(read_text(path, shown_as), shown_as, holds_rows=holds_rows)


def read_text(path: Path, shown_as: str) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError("The file is larger than 5 MB.", where=shown_as)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise ConfigError("The file is not UTF-8 text.", where=shown_as, cure="Save it as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"The file cannot be read: {error.strerror}.", where=shown_as) from error


def parse_document(text: str, file: str, *, holds_rows: bool = False) -> Section:
    """A key without a value is left out, unless the document `holds_rows`, in which NULL is a value."""
    try:
        root = _nodes_of(text)
        document = _DocumentBuilder(file, holds_rows).build(root) if root else Section(FilePosition(file))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "Indent with spaces, and quote values that start with @ or *, or hold ': ' or braces."
        if "escape" in str(error.problem):
            cure = "Inside double quotes a backslash is an escape. Double it, or use single quotes or a `|` block."
        raise ConfigError(
            f"This is not valid YAML: {error.problem}.", where=str(FilePosition(file, line)), cure=cure
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"This is not valid YAML: {error}.", where=file) from error
    if not isinstance(document, Section):
        raise ConfigError("The file must hold `key: value` lines.", where=str(FilePosition(file)))
    return document


@lru_cache(maxsize=32)
def _nodes_of(text: str) -> yaml.Node | None:
    """Every run reads the same few files again."""
    return yaml.compose(text, Loader=_LOADER)


class _DocumentBuilder:
    def __init__(self, file: str, holds_rows: bool) -> None:
        self._file, self._holds_rows = file, holds_rows
        self._nodes = 0

    def build(self, node: yaml.Node) -> Any:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise ConfigError(f"The file expands to more than {MAX_NODES:,} values.", where=self._file)
        if isinstance(node, yaml.ScalarNode):
            if self._holds_rows and (node.style or _is_null(node)):
                return Quoted(node.value) if node.style else None
            return Template(node.value) if "$" in node.value else node.value
        if isinstance(node, yaml.SequenceNode):
            items = Items(map(self.build, node.value))
            items.places = [self._place(item) for item in node.value]
            return items
        section, inherited = Section(self._place(node)), []
        for key_node, value in node.value:
            key, place = str(key_node.value), self._place(key_node)
            if key in section:
                raise ConfigError(f"The key '{key}' appears twice.", where=str(place), cure="Keep one.")
            if key == "<<":
                bases = self.build(value)
                inherited = bases if isinstance(bases, list) else [bases]
            elif self._holds_rows or not _is_null(value):
                section.put(key, self.build(value), place)
        for base in inherited:
            for key in base if isinstance(base, Section) else ():
                if key not in section:
                    section.put(key, base[key], base.places[key])
        return section

    def _place(self, node: yaml.Node) -> FilePosition:
        return FilePosition(self._file, node.start_mark.line + 1)


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def overlay(parent: Section, child: Section) -> Section:
    """The child's keys win; sections are combined and lists replaced."""
    combined = Section(child.place)
    for layer in (parent, child):
        for key, value in layer.items():
            if isinstance(value, Section) and isinstance(combined.get(key), Section):
                value = overlay(combined[key], value)
            combined.put(key, value, layer.places[key])
    return combined


def locate(document: Section, path: Sequence[str | int]) -> FilePosition:
    """The place of the deepest entry on the path that the file really has."""
    place, node = document.place, document
    for step in path:
        key: Any = step
        if isinstance(node, Section) and isinstance(step, int) and step < len(node):
            key = list(node)[step]  # A list that was written as a map.
        if (isinstance(node, Section) and key in node) or (isinstance(node, Items) and key in range(len(node))):
            place, node = node.places[key], node[key]
    return place


def changing_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`change` is given each text in the value, after its key."""
    if isinstance(value, dict):
        return {name: changing_texts(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [changing_texts(item, change, key) for item in value]
    return value and change(key, str(value)) if isinstance(value, str) else value
