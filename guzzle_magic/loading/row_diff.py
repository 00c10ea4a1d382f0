"""Counts the rows that were added, removed and changed between two relations, with examples."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from guzzle_magic.display.blocks import Block, Facts, Grid, Paragraph
from guzzle_magic.errors import UsageError, counted, listing, nearest
from guzzle_magic.plugins.engines import Engine, Relation, count_rows, fetch
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.conversions import as_text
from guzzle_magic.sql.quoting import any_of, literal, quote
from guzzle_magic.sql.types import STRING, Column, Schema, Type, find

EXAMPLES = 10
SMALL_ROWS = 100_000


@dataclass(frozen=True)
class Difference:
    added: int = 0
    removed: int = 0
    changed: int = 0
    unchanged: int = 0
    keys: Sequence[str] = ()
    """The columns by which rows were paired. Without any, a changed row counts as removed and added."""
    by_column: Mapping[str, int] = field(default_factory=dict)
    """How many paired rows changed in each column that changed at all."""
    examples: Grid = field(default_factory=lambda: Grid((), ()))
    notes: Sequence[str] = ()

    @property
    def is_same(self) -> bool:
        return not (self.added or self.removed or self.changed)

    def blocks(self) -> Iterator[Block]:
        changed = {"changed": self.changed} if self.keys else {}
        yield Facts({"added": self.added, "removed": self.removed, **changed, "unchanged": self.unchanged})
        yield from map(Paragraph, self.notes)
        if self.by_column:
            yield Grid(["column", "rows changed"], list(self.by_column.items()))
        if self.examples.rows:
            yield self.examples

    def to_json(self) -> dict[str, Any]:
        examples = [dict(zip(self.examples.columns, row, strict=True)) for row in self.examples.rows]
        return vars(self) | {"examples": examples}


def compare(
    engine: Engine, before: Relation, after: Relation, keys: Sequence[str] = (), ignore: Collection[str] = ()
) -> Difference:
    """Columns are paired by name. One that a side lacks is NULL there. NULL equals NULL."""
    both = _shared_columns(before.schema, after.schema)
    ignored = {name.lower() for name in ignore} - {name.lower() for name in keys}
    columns = tuple(column for column in both if column.name.lower() not in ignored)
    if not columns:
        raise UsageError("No column is left to compare.", cure="Ignore fewer.")
    for name in (name for name in keys if not find(columns, name)):
        raise UsageError(f"There is no column '{name}' to pair rows by.", cure=nearest(name, (c.name for c in both)))
    pair = _Pair(engine, columns, before, after)
    notes = list(_schema_changes(before.schema, after.schema, columns))
    wanted = {name.lower() for name in keys}
    places = [place for place, column in enumerate(columns) if column.name.lower() in wanted]
    if (difference := pair.by_key(places) if places else None) is None:
        notes += [f"Several rows have the same {listing(keys)}, so whole rows were compared."] * bool(keys)
        difference = pair.by_whole_rows()
    return replace(difference, notes=notes)


class _Pair:
    """Both sides, with the same types under the names c0, c1 and so on."""

    def __init__(self, engine: Engine, columns: Schema, before: Relation, after: Relation) -> None:
        self._engine, self._names = engine, [column.name for column in columns]
        self._before, self._after = (_aligned(engine, columns, side) for side in (before, after))
        self._sizes = count_rows(engine, before), count_rows(engine, after)

    def by_key(self, keys: Sequence[int]) -> Difference | None:
        """None where the key does not tell rows apart."""
        if self._head_repeats(keys):
            return None
        others = [place for place in range(len(self._names)) if place not in keys]
        differs = {f"differs{place}": f"NOT (old{place} <=> new{place})" for place in others}
        is_paired = "is_old AND is_new"
        kinds = [
            "is_old IS NULL",
            "is_new IS NULL",
            *(f"{is_paired} AND {flag}" for flag in (any_of(differs), *differs)),
        ]
        flagged = ", ".join(["*", *(f"{test} AS {flag}" for flag, test in differs.items())])
        # Rows fall into a few patterns of change. Noting a key of each spares the examples a second join of everything.
        pattern = ", ".join(["is_old", "is_new", *differs])
        patterns = (
            f"SELECT {pattern}, count(*) AS size, min(coalesce(new{keys[0]}, old{keys[0]})) AS first_key"
            f" FROM (SELECT {flagged} FROM ({self._joined(keys, 'true')})) GROUP BY {pattern}"
        )
        measures = (f"sum(CASE WHEN {kind} THEN size END), min(CASE WHEN {kind} THEN first_key END)" for kind in kinds)
        ((paired, *measured),) = fetch(
            self._engine, f"SELECT sum(CASE WHEN {is_paired} THEN size END), {', '.join(measures)} FROM ({patterns})"
        )
        added, removed, changed, *by_column = (count or 0 for count in measured[::2])
        paired = paired or 0
        if (paired + removed, paired + added) != self._sizes:
            return None
        noted = (key for count, key in zip(measured[::2], measured[1::2], strict=True) if count)
        among = any_of(dict.fromkeys(f"c{keys[0]} <=> {literal(key)}" for key in noted))
        is_small = max(self._sizes) <= SMALL_ROWS
        rows = self._keyed_examples(keys, "true" if is_small else among) if added + removed + changed else []
        return Difference(
            *(added, removed, changed, paired - changed),
            [self._names[place] for place in keys],
            {self._names[place]: count for place, count in zip(others, by_column, strict=True) if count},
            Grid(["(change)", *self._names], rows, "Examples", added + removed + changed),
        )

    def by_whole_rows(self) -> Difference:
        engine, values = self._engine, ", ".join(f"c{place}" for place in range(len(self._names)))
        sides = f"SELECT *, -1 AS side FROM {self._before} UNION ALL SELECT *, 1 AS side FROM {self._after}"
        gains = f"SELECT sum(side) AS gain, {values} FROM ({sides}) GROUP BY {values} HAVING sum(side) <> 0"
        differing = engine.stage(engine.view(gains))
        ((added, removed),) = fetch(
            engine, f"SELECT coalesce(sum(greatest(gain, 0)), 0), coalesce(sum(greatest(-gain, 0)), 0) FROM {differing}"
        )
        rows = [
            (change if abs(gain) == 1 else f"{change} {counted(abs(gain), 'time')}", *row)
            for change, sign in (("added", ">"), ("removed", "<"))
            for gain, *row in fetch(
                engine, f"SELECT * FROM {differing} WHERE gain {sign} 0 ORDER BY {values} LIMIT {EXAMPLES}"
            )
        ]
        examples = Grid(["(change)", *self._names], rows, "Examples", count_rows(engine, differing))
        return Difference(added, removed, unchanged=self._sizes[1] - added, examples=examples)

    def _head_repeats(self, keys: Sequence[int]) -> bool:
        """Whether the first rows repeat a key, such as `status`, whose join would be huge.

        The join's own counts catch rarer repeats.
        """
        key = ", ".join(f"c{place}" for place in keys)
        head = f"SELECT {key} FROM {self._after} LIMIT {SMALL_ROWS}"
        return bool(fetch(self._engine, f"SELECT 1 FROM ({head}) GROUP BY {key} HAVING count(*) > 1 LIMIT 1"))

    def _joined(self, keys: Sequence[int], where: str) -> str:
        def side(age: str, rows: Relation) -> str:
            values = ", ".join(f"c{place} AS {age}{place}" for place in range(len(self._names)))
            return f"(SELECT {values}, true AS is_{age} FROM {rows} WHERE {where}) {age}_rows"

        same_key = " AND ".join(f"old{place} <=> new{place}" for place in keys)
        return f"SELECT * FROM {side('old', self._before)} FULL JOIN {side('new', self._after)} ON {same_key}"

    def _keyed_examples(self, keys: Sequence[int], where: str) -> list[list[object]]:
        differs = (f"NOT (old{place} <=> new{place})" for place in range(len(self._names)))
        kinds = ["is_old IS NULL", "is_new IS NULL", *differs]
        order = ", ".join(f"coalesce(new{place}, old{place})" for place in keys)
        change = f"CASE WHEN {kinds[0]} THEN 'added' WHEN {kinds[1]} THEN 'removed' ELSE 'changed' END"
        values = ", ".join(f"old{place}, new{place}" for place in range(len(self._names)))
        found = fetch(
            self._engine,
            f"""SELECT * FROM (SELECT {change} AS change, row_number() OVER (PARTITION BY {change} ORDER BY {order}) n,
                                      {values} FROM ({self._joined(keys, where)}) WHERE {any_of(kinds)})
                WHERE n <= {EXAMPLES} ORDER BY change, n""",
        )
        return [
            [change, *(_cell(change, old, new) for old, new in zip(row[::2], row[1::2], strict=True))]
            for change, _, *row in found
        ]


def _cell(change: str, old: object, new: object) -> object:
    if change == "changed" and repr(old) != repr(new):
        return f"{_shown(old)} → {_shown(new)}"
    return old if change == "removed" else new


def _shown(value: object) -> str:
    """Text is quoted, so that a stray space shows."""
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def _shared_columns(before: Schema, after: Schema) -> Schema:
    def comparable(column: Column) -> Column:
        old = (find(before, column.name) or column).type
        is_nested = old.is_nested or column.type.is_nested  # Spark can neither compare nor group maps.
        return Column(column.name, STRING if is_nested else holding_both(old, column.type))

    return tuple(map(comparable, (*after, *(column for column in before if not find(after, column.name)))))


def _aligned(engine: Engine, columns: Schema, rows: Relation) -> Relation:
    def value(name: str, type_: Type) -> str:
        if (own := find(rows.schema, name)) is None:
            return f"CAST(NULL AS {type_})"
        return as_text(quote(name), own.type) if type_ == STRING else f"CAST({quote(name)} AS {type_})"

    values = ", ".join(f"{value(column.name, column.type)} AS c{place}" for place, column in enumerate(columns))
    return engine.view(f"SELECT {values} FROM {rows}")


def _schema_changes(before: Schema, after: Schema, columns: Schema) -> Iterator[str]:
    for name in (column.name for column in columns):
        old, new = find(before, name), find(after, name)
        if old is None or new is None:
            yield f"The column {name} was {'added' if new else 'removed'}."
        elif old.type != new.type:
            yield f"The column {name} went from {old.type} to {new.type}."
