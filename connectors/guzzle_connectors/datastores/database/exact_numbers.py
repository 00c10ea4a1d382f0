"""Gives a PostgreSQL `numeric` without a precision a decimal type that loses no digit."""

from __future__ import annotations

from collections.abc import Sequence

from guzzle_connectors.datastores.database.column_types import ANY_NUMBER
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import MAX_PRECISION, Type, decimal

_CURE = "Round, cast or replace it in a `query`."


def with_exact_numbers(engine: Engine, rows: Relation, names: Sequence[str]) -> Relation:
    """The named columns hold the numbers as text."""
    if not names:
        return rows
    (found,) = fetch(engine, f"SELECT {', '.join(_digits(quote(name)) for name in names)} FROM {rows}")
    typed = {
        name: f"CAST({quote(name)} AS {_holding(name, *digits)})" for name, digits in zip(names, found, strict=True)
    }
    columns = (f"{typed.get(name, quote(name))} AS {quote(name)}" for name in rows.names)
    return engine.view(f"SELECT {', '.join(columns)} FROM {rows}")


def _digits(x: str) -> str:
    point = f"instr({x}, '.')"
    whole = f"if({point} > 0, {point} - 1, length({x})) - length({x}) + length(ltrim('-0', {x}))"
    places = f"if({point} > 0, length(rtrim('0', {x})) - {point}, 0)"
    return f"array(count_if({x} IN ('NaN', 'Infinity', '-Infinity')), max({whole}), max({places}))"


def _holding(name: str, non_numbers: int, whole: int | None, places: int | None) -> Type:
    """ANY_NUMBER if the digits fit it, and otherwise the nearest decimal type that they fit."""
    whole, places = max(whole or 0, 0), places or 0
    if non_numbers:
        raise DataError(f"The column '{name}' has NaN or infinity, which a decimal cannot hold.", cure=_CURE)
    if whole + places > MAX_PRECISION:
        what = f"The column '{name}' needs {whole + places} digits, which a decimal cannot hold."
        raise DataError(what, cure=_CURE)
    return decimal(MAX_PRECISION, min(max(ANY_NUMBER.scale, places), MAX_PRECISION - whole))
