"""Infers column types from text, for `infer_schema`, `tail`, `sample` and the forms."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guzzle_magic.ingest.format_detection import ValueFormats
from guzzle_magic.loading.value_formats import Ambiguous, ValueShape, ValueShapes, decide, is_unusual, tally
from guzzle_magic.plugins.engines import FILE, Engine, Relation, fetch
from guzzle_magic.sql.conversions import GROUPING_MARKS, STANDARD, ValueFormat, convert
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, Column, Type

HEAD_ROWS = 1001
"""One more than `sample` reads, so that a sample always fits into the first rows."""
# The widest types, since the first files say little about the size and precision of later numbers.
_TYPES = (BIGINT, DOUBLE, DATE, TIMESTAMP, BOOLEAN)
_NUMBER_SHAPE = re.compile(f"[9.,{GROUPING_MARKS}]+(a[-+]?9+)?")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}")

Candidates = Mapping[str, Sequence[Type]]


@dataclass(frozen=True)
class Fit:
    type: Type
    values: int
    misfits: int


@dataclass
class Inferred:
    types: dict[str, Type] = field(default_factory=dict)
    """The columns that are not here stay text."""
    doubts: dict[str, Ambiguous] = field(default_factory=dict)
    """The columns that hold dates or numbers whose meaning needs an option."""
    closest: dict[str, Fit] = field(default_factory=dict)
    """For each column with values, the type that most of the first ones fit."""


def infer_types(
    engine: Engine, rows: Relation, texts: Mapping[str, str], configured: Callable[[Type], ValueFormat | None]
) -> Inferred:
    """The first type that every value of a column fits. A code such as 007 stays text."""
    if not texts:
        return Inferred()
    values = ", ".join(f"nullif(trim({text}), '') AS {quote(name)}" for name, text in texts.items())
    columns = f"SELECT {FILE.name}, {values} FROM {rows}"
    return _Inference(engine, f"({columns})", f"({columns} LIMIT {HEAD_ROWS})", configured).run(texts)


class _Inference:
    def __init__(self, engine: Engine, rows: str, head: str, configured: Callable[[Type], ValueFormat | None]) -> None:
        self._engine, self._rows, self._head, self._configured = engine, rows, head, configured
        self._inferred = Inferred()
        self._head_is_all = False

    def run(self, names: Collection[str]) -> Inferred:
        self._inferred.types = self._types(names)
        return self._inferred

    def _types(self, names: Collection[str]) -> dict[str, Type]:
        # What the first rows rule out need not be tried on the others, and the likeliest type usually holds.
        first = self._fits(self._head, dict.fromkeys(names, _TYPES), {})
        self._inferred.closest = {name: min(fits, key=lambda fit: fit.misfits) for name, fits in first.items()}
        possible = dict.fromkeys(names, _TYPES) | _without_misfits(first)
        if self._head_is_all:
            found = {name: possible[name] for name in first if possible[name]}
        else:
            found = self._fitting({name: tried[:1] for name, tried in possible.items()}, {})
            found |= self._fitting({name: possible[name][1:] for name, fit in found.items() if not fit}, {})
        typed = {name: fit[0] for name, fit in found.items() if fit}

        doubtful = [name for name, fit in found.items() if not fit]
        doubtful += [column.name for column in _dates_and_numbers(self._shapes(self._head, set(names) - found.keys()))]
        # Beside decimal commas, 1.234 is a whole number.
        fractions = [name for name, type_ in typed.items() if type_ == DOUBLE]
        return typed | self._in_own_formats([*doubtful, *fractions]) if doubtful else typed

    def _in_own_formats(self, names: Collection[str]) -> dict[str, Type]:
        shapes = self._shapes(self._rows, names)
        columns = _dates_and_numbers(shapes)
        while True:
            undecided = {column.name: column.type for column in columns if not self._configured(column.type)}
            # Plain digits must not outvote a doubtful comma, or the column would quietly stay text.
            decisive = {
                (file, name): [shape for shape in found if shape.text.strip("9") or undecided[name].is_temporal]
                for (file, name), found in shapes.items()
                if name in undecided
            }
            formats = {}
            for (file, name), value_format in decide(decisive, columns).items():
                if isinstance(value_format, Ambiguous):
                    self._inferred.doubts.setdefault(name, value_format)
                else:
                    formats[file, name] = value_format
            alike = {c.name: [t for t in _TYPES[:-1] if t.is_numeric == c.type.is_numeric] for c in columns}
            alike = {name: tried for name, tried in alike.items() if name not in self._inferred.doubts}
            typed = {name: fit[0] for name, fit in self._fitting(alike, formats).items() if fit}
            if len(typed) == len(columns):
                return typed
            # A column that stays text must not influence the formats of the others.
            columns = [column for column in columns if column.name in typed]

    def _shapes(self, rows: str, names: Collection[str]) -> ValueShapes:
        return tally(self._engine, rows, {name: quote(name) for name in names}) if names else {}

    def _fitting(self, candidates: Candidates, formats: ValueFormats) -> dict[str, Sequence[Type]]:
        return _without_misfits(self._fits(self._head if self._head_is_all else self._rows, candidates, formats))

    def _fits(self, rows: str, candidates: Candidates, formats: ValueFormats) -> dict[str, list[Fit]]:
        """Leaves out the columns that have no value, or no candidate."""

        def counts(name: str, x: str) -> str:
            misfits = (self._misfits(name, x, type_, formats) for type_ in candidates[name])
            return f"array(count({x}), {', '.join(misfits)})"

        names, found = [name for name, tried in candidates.items() if tried], {}
        if rows == self._head:
            # For a few rows, planning takes longer than running. So columns that are tested alike share their SQL.
            alike = defaultdict(list)
            for name in names:
                alike[counts(name, "_text")].append(name)
            for sql, group in alike.items():
                cells = f"LATERAL VIEW posexplode(array({', '.join(map(quote, group))})) _cells AS _place, _text"
                source = f"(SELECT {FILE.name}, _place, _text FROM {rows} {cells})"
                for place, total, one in fetch(
                    self._engine, f"SELECT _place, count(*), {sql} FROM {source} GROUP BY 1"
                ):
                    found[group[place]], self._head_is_all = one, total < HEAD_ROWS
        elif names:
            (row,) = fetch(self._engine, f"SELECT {', '.join(counts(name, quote(name)) for name in names)} FROM {rows}")
            found = dict(zip(names, row, strict=True))
        return {
            name: [Fit(type_, present, failed) for type_, failed in zip(candidates[name], failures, strict=True)]
            for name, (present, *failures) in found.items()
            if present
        }

    def _misfits(self, name: str, x: str, type_: Type, formats: ValueFormats) -> str:
        configured = self._configured(type_)
        files: dict[ValueFormat, list[str]] = defaultdict(list)
        for (file, column), value_format in formats.items():
            if column == name and value_format != STANDARD and not configured:
                files[value_format].append(str(file))
        branches = (f"WHEN {FILE.name} IN ({', '.join(own)}) THEN {_misfit(x, type_, s)}" for s, own in files.items())
        usual = _misfit(x, type_, configured or STANDARD)
        return f"count_if(CASE WHEN {x} IS NULL THEN false {' '.join(branches)} ELSE {usual} END)"


def _without_misfits(fits: Mapping[str, Sequence[Fit]]) -> dict[str, Sequence[Type]]:
    return {name: [fit.type for fit in tried if not fit.misfits] for name, tried in fits.items()}


def _misfit(x: str, type_: Type, value_format: ValueFormat) -> str:
    marks = {".": ",", ",": ".", None: ""}[value_format.decimal_separator]
    bare = f"regexp_replace({x}, {literal(f'[{marks}{GROUPING_MARKS}]')}, '')" if marks else x
    is_code = "false"
    if type_.is_integer:
        is_code = f"CAST(try_cast({bare} AS bigint) AS string) <> {bare}"
    elif type_ == DOUBLE:
        is_code = f"{bare} RLIKE '^-?[0-9]{{16}}'"
    elif type_ == BOOLEAN:
        is_code = f"lower({x}) NOT IN ('true', 'false')"
    return f"{convert(x, STRING, type_, value_format)} IS NULL OR {is_code}"


def _dates_and_numbers(shapes: ValueShapes) -> list[Column]:
    """The columns whose values all look like dates, or all like numbers."""
    by_name: dict[str, list[ValueShape]] = defaultdict(list)
    for (_, name), found in shapes.items():
        by_name[name] += found
    columns = []
    for name, found in by_name.items():
        if all(is_unusual(shape, Column(name, DATE)) or shape.text.startswith("9999-9") for shape in found):
            columns.append(Column(name, TIMESTAMP if any(":" in shape.text for shape in found) else DATE))
        elif all(_NUMBER_SHAPE.fullmatch(s.text) for s in found) and not all(
            _IP_ADDRESS.fullmatch(shape.example) for shape in found
        ):
            columns.append(Column(name, DOUBLE))
    return columns
