"""Where in a table a merge's keys lie, so that the rest need not be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from guzzle_magic.sql.quoting import all_of, any_of, literal, quote
from guzzle_magic.sql.types import Column


@dataclass(frozen=True)
class KeyRange:
    """The values that one key column has in the source, as text."""

    column: Column
    low: str | None
    high: str | None
    has_null: bool
    listed: Sequence[str] | None = None
    """Every value, if there are few and the target can use a list."""

    def condition(self, alias: str) -> str:
        key = f"{alias}.{quote(self.column.name)}"
        if self.listed:
            among = f"{key} IN ({', '.join(map(self._typed, self.listed))})"
        else:
            among = f"{key} >= {self._typed(self.low)} AND {key} <= {self._typed(self.high)}"
        return any_of([among, *[f"{key} IS NULL"] * self.has_null])

    def may_include(self, partition_value: object) -> bool:
        if partition_value in (None, ""):
            return self.has_null
        return self.listed is None or str(partition_value) in self.listed

    def _typed(self, text: str | None) -> str:
        return f"CAST({literal(text)} AS {self.column.type})"


KeyRanges = Sequence[KeyRange]


def within(key_ranges: KeyRanges, alias: str) -> str:
    return all_of(key.condition(alias) for key in key_ranges)
