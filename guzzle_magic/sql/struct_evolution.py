"""Structs that gain fields, at any depth."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import Column, Type, find


def grown(stored: Type, incoming: Type) -> Type:
    """The stored type, followed by the fields that only the incoming one has."""
    if stored.kind != incoming.kind or stored.kind not in ("struct", "array"):
        return stored
    kept = (replace(c, type=grown(c.type, (find(incoming.children, c.name) or c).type)) for c in stored.children)
    return replace(stored, children=(*kept, *(c for c in incoming.children if not find(stored.children, c.name))))


def new_fields(stored: Type, wanted: Type, above: str = "") -> Iterator[Column]:
    """Each under its path, as ALTER TABLE names it."""
    for child in wanted.children:
        path = above + quote(child.name)
        if known := find(stored.children, child.name):
            yield from new_fields(known.type, child.type, f"{path}.")
        else:
            yield Column(path, child.type)


def as_grown(x: str, stored: Type, wanted: Type) -> str:
    """Spark SQL, in which CAST cannot add a field."""
    if stored == wanted or stored.kind != wanted.kind or wanted.kind not in ("struct", "array"):
        return f"CAST({x} AS {wanted})"
    if wanted.kind == "array":
        item = f"item{len(str(stored))}"
        return f"transform({x}, {item} -> {as_grown(item, stored.element, wanted.element)})"
    fields = []
    for child in wanted.children:
        known = find(stored.children, child.name)
        value = as_grown(f"{x}.{quote(child.name)}", known.type, child.type) if known else f"CAST(NULL AS {child.type})"
        fields.append(f"{literal(child.name)}, {value}")
    return f"CASE WHEN {x} IS NOT NULL THEN named_struct({', '.join(fields)}) END"
