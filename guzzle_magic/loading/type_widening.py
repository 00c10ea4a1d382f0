"""Widens a table's column for the values that arrive, where no stored value changes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import cast

from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import as_decimal, holding_both
from guzzle_magic.sql.conversions import convert, misfits
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import DATE, DOUBLE, FLOAT, MAX_PRECISION, TIMESTAMP, VOID, Column, Schema, Type, find

INFERRED_TYPES = "inferred_types"
"""In a load's state: the type of each column that the job inferred from values, by `column_key`."""


class TypeWidening:
    """Widens any column under `on_schema_change: evolve`, and otherwise those whose type the job inferred itself."""

    def __init__(self, destination: Destination) -> None:
        self._destination, self._engine = destination, destination.context.engine

    @cached_property
    def _recorded(self) -> dict[str, str]:
        last = self._destination.ledger.last_load()
        return cast("dict[str, str]", last.state.get(INFERRED_TYPES, {})) if last else {}

    def was_inferred(self, name: str) -> bool:
        """False once anyone else has given the table's column another type."""
        recorded = self._recorded.get(key := column_key(name))
        stored = self._destination.stored_schema
        return recorded is not None and any(column_key(c.name) == key and str(c.type) == recorded for c in stored)

    def type_for(self, stored: Column, incoming: Column, rows: Relation | None, *, is_inferred: bool) -> Type:
        """The type that the stored column is to have.

        A type that the source declares is followed. One that was inferred says little, so the values in `rows` must
        need it. Without `rows`, they are known to.
        """
        destination = self._destination
        if (needed := _throughout(_needed, stored.type, incoming.type)) == stored.type:
            return stored.type
        may_widen = destination.section.evolves or (is_inferred and self.was_inferred(stored.name))
        if not (may_widen and destination.is_delta):  # A database's columns are its owner's to retype.
            return stored.type
        lossless = _throughout(_lossless, stored.type, incoming.type)
        least = stored.type if is_inferred else lossless
        if needed == least or (rows and not self._has_misfit(rows, incoming, least)):
            return least
        return needed if needed == lossless or self._keeps_values(stored.name, needed) else least

    def state_after(self, schema: Schema, inferred: Collection[str]) -> dict[str, object]:
        """`schema` is the table's after the load, and `inferred` names the source's columns of inferred types."""
        if not inferred:
            return {}
        before = {column_key(column.name): str(column.type) for column in self._destination.stored_schema}
        ours = {key for key, type_ in before.items() if self._recorded.get(key) == type_}
        ours |= set(map(column_key, inferred)) - before.keys()
        found = {key: str(column.type) for column in schema if (key := column_key(column.name)) in ours}
        return {INFERRED_TYPES: found} if found else {}

    def _keeps_values(self, name: str, type_: Type) -> bool:
        rows = self._destination.target.rows()
        return not self._has_misfit(rows, cast(Column, find(rows.schema, name)), type_)

    def _has_misfit(self, rows: Relation, column: Column, type_: Type) -> bool:
        x = quote(column.name)
        condition = misfits(x, column.type, convert(x, column.type, type_))
        return bool(fetch(self._engine, f"SELECT 1 FROM {rows} WHERE {condition} LIMIT 1"))


def inferred_decimals(context: RunContext, endpoint: str, rows: Relation) -> list[str]:
    """Those of a database's columns that may be numbers without a precision, whose scale was chosen by their values."""
    is_database = not context.datastore(endpoint).speaks_spark_sql
    return [column.name for column in rows.schema if is_database and column.type.precision == MAX_PRECISION]


def _throughout(rule: Callable[[Type, Type], Type], stored: Type, incoming: Type) -> Type:
    """Applies a rule to the plain types at any depth. Fields are paired by name."""
    if not (stored.is_nested and stored.kind == incoming.kind):
        return stored if stored == incoming else rule(stored, incoming)
    pairs = ((child, find(incoming.children, child.name) or child) for child in stored.children)
    return replace(stored, children=tuple(replace(a, type=_throughout(rule, a.type, b.type)) for a, b in pairs))


def _lossless(stored: Type, incoming: Type) -> Type:
    """A type that holds every value of both, or else the stored one."""
    if stored == VOID or (stored, incoming) == (FLOAT, DOUBLE):
        return incoming
    if stored == DATE and incoming.is_temporal:
        return TIMESTAMP
    if stored.is_integer and incoming.is_integer:
        return holding_both(stored, incoming)
    if (stored.is_integer or stored.is_decimal) and incoming.is_decimal:
        return _exact_decimal(stored, incoming) or stored
    return stored


def _needed(stored: Type, incoming: Type) -> Type:
    """A type for incoming values that the stored one cannot hold. It may not hold every stored value."""
    if stored.is_integer and incoming.is_floating:
        return DOUBLE
    if stored.is_decimal and incoming.is_integer:
        return _exact_decimal(stored, incoming) or stored
    if (stored.is_integer or stored.is_decimal) and incoming.is_decimal:
        return _exact_decimal(stored, incoming) or incoming
    return _lossless(stored, incoming)


def _exact_decimal(a: Type, b: Type) -> Type | None:
    a, b = as_decimal(a), as_decimal(b)
    whole, scale = max(a.precision - a.scale, b.precision - b.scale), max(a.scale, b.scale)
    return types.decimal(whole + scale, scale) if whole + scale <= MAX_PRECISION else None
