"""Spark's interval types, each a span of fields such as `day to minute`."""

from __future__ import annotations

from collections.abc import Iterable

from guzzle_magic.sql.types import Type

FIELDS = ["year", "month", "day", "hour", "minute", "second"]


def is_interval(type_: Type) -> bool:
    """An interval is held as its number of months or of microseconds."""
    return type_.kind.startswith("interval")


def interval_type(fields: Iterable[str]) -> Type:
    first, *others = sorted(set(fields), key=FIELDS.index)
    return Type(f"interval {first} to {others[-1]}" if others else f"interval {first}")


def fields_of(type_: Type) -> list[str]:
    words = type_.kind.split()
    return FIELDS[FIELDS.index(words[1]) : FIELDS.index(words[-1]) + 1]


def counts_months(type_: Type) -> bool:
    return fields_of(type_)[0] in ("year", "month")
