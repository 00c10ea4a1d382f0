"""Infers the schema that XML rows share, and names their tags.

XML leaves out what is empty, and does not say what may repeat. A namespace is dropped from a name, unless it alone
tells two tags apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from guzzle_magic.plugins.formats import Expectations
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import STRING, Column, Type, find


@dataclass
class XmlShape:
    """What the elements of one name have held so far."""

    value_tag: str
    fields: dict[str, XmlShape] = field(default_factory=dict)
    has_text: bool = False
    repeats: bool = False
    tag: str | None = None
    """The latest tag that had this name, with its namespace."""

    def inner(self, name: str) -> XmlShape:
        return self.fields.get(name) or self.fields.setdefault(name, XmlShape(self.value_tag))

    def allow(self, known: Type | None) -> None:
        """Makes room for what the column's type says that other files hold."""
        if known and known.kind == "array":
            self.repeats, known = True, known.element
        if known and known.kind == "struct":
            for name, inner in self.fields.items():
                inner.allow(child.type if (child := find(known.children, name)) else None)
            for child in () if self.fields else known.children:
                if child.name != self.value_tag:
                    self.inner(child.name).allow(child.type)

    def type(self) -> Type:
        columns = {name: inner.type() for name, inner in self.fields.items()}
        columns |= {self.value_tag: STRING} if self.has_text else {}
        one = types.struct(Column(*column) for column in columns.items()) if self.fields else STRING
        return types.array(one) if self.repeats else one

    def array(self, rows: Sequence[Any]) -> pa.Array:
        record = self.type()
        is_flat = not self.has_text and all(column.type == STRING for column in record.children)
        return pa.array(rows if is_flat else list(map(self._fitted, rows)), arrow_type(record))

    def _fitted(self, value: Any, *, is_item: bool = False) -> Any:
        """Wraps a single item in a list, and bare text in a struct, where the shape needs that."""
        if value is None:
            return None
        if self.repeats and not is_item:
            return [self._fitted(item, is_item=True) for item in (value if isinstance(value, list) else [value])]
        if isinstance(value, str):
            return {self.value_tag: value} if self.fields else value
        return {name: inner._fitted(v) if (inner := self.fields.get(name)) else v for name, v in value.items()}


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
