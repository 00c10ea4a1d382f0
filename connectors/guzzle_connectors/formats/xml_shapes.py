"""The shape that XML rows share. XML leaves out what is empty, and does not say what may repeat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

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
