"""Names for XML's tags. A namespace is dropped, unless it alone tells two tags apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from guzzle_magic.plugins.formats import Expectations
from guzzle_magic.sql.types import Type


class NameClash(Exception):
    """Two tags were given one name. They now have two, and the files must be read again."""


class NotAnElement(Exception):
    """An entity stands where a tag should."""


class Names(dict[Any, str]):
    """The name of each tag, such as `id` or `a:id` for `{urn:a}id`."""

    def __init__(self, expected: Expectations) -> None:
        self.has_shared_names = False
        self._prefixes = {"": "", "http://www.w3.org/XML/1998/namespace": "xml"}
        self._chosen: dict[str, str] = {}
        # A column keeps its prefix in a later load, whose files may have only one of the tags.
        fields = (name for type_ in expected.columns.values() if type_ for name in _field_names(type_))
        self._known = {name.lstrip("_@") for name in (*expected.columns, *fields) if ":" in name}

    def __missing__(self, tag: Any) -> str:
        if not isinstance(tag, str):
            raise NotAnElement
        name = self._prefixed(tag) if self._prefixed(tag).lower() in self._known else local_name(tag)
        self.has_shared_names |= name in self._chosen
        self._chosen[name] = tag
        return self.setdefault(tag, name)

    def declare(self, prefix: str, namespace: str) -> None:
        self._prefixes.setdefault(namespace, prefix)

    def joining(self, earlier: str | None, tag: str, *, are_siblings: bool) -> str:
        """Returns the tag if it may share a column with the earlier one. Else renames both and raises NameClash."""
        if earlier is None or self[earlier] != self[tag]:
            return tag
        first, second = self._prefix(earlier), self._prefix(tag)
        if not are_siblings and (first == second or not (first and second)):
            return tag
        self[earlier] = self._prefixed(earlier)
        self[tag] = self._prefixed(tag) if first != second else f"ns{list(self).index(tag)}:{local_name(tag)}"
        raise NameClash

    def _prefix(self, tag: str) -> str:
        return self._prefixes.get(tag.rpartition("}")[0][1:], "")

    def _prefixed(self, tag: str) -> str:
        return f"{self._prefix(tag)}:{local_name(tag)}".removeprefix(":")


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _field_names(type_: Type) -> Iterator[str]:
    for child in type_.children:
        yield child.name.lower()
        yield from _field_names(child.type)
