"""Finds types for text columns, where `infer_schema` asks for it, however each file spells its dates and numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.file_spellings import Spellings, doubt_and_cure
from guzzle_magic.loading.conversions import GROUPING_MARKS, STANDARD, Spelling, convert
from guzzle_magic.loading.spellings import Ambiguous, ValueShape, ValueShapes, decide, is_unusual, tally
from guzzle_magic.plugins.engines import FILE, Engine, Relation, fetch
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DATE, DOUBLE, INT, STRING, TIMESTAMP, Column, Type

HEAD_ROWS = 1000
_TYPES = (INT, BIGINT, DOUBLE, DATE, TIMESTAMP, BOOLEAN)
_NUMBER_SHAPE = re.compile(f"[9.,{GROUPING_MARKS}]+(a[-+]?9+)?")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}")

Candidates = Mapping[str, Sequence[Type]]


def inferred_types(
    engine: Engine, rows: Relation, texts: Mapping[str, str], configured: Callable[[Type], Spelling | None]
) -> dict[str, Type]:
    """The first type that every value of a column fits. A code such as 007 stays text."""
    if not texts:
        return {}
    values = ", ".join(f"nullif(trim({text}), '') AS {quote(name)}" for name, text in texts.items())
    columns = f"SELECT {FILE.name}, {values} FROM {rows}"
    return _Inference(engine, f"({columns})", f"({columns} LIMIT {HEAD_ROWS})", configured).types(texts)


class _Inference:
    def __init__(self, engine: Engine, rows: str, head: str, configured: Callable[[Type], Spelling | None]) -> None:
        self._engine, self._rows, self._head, self._configured = engine, rows, head, configured

    def types(self, names: Collection[str]) -> dict[str, Type]:
        # What the first rows rule out need not be tried on the others, and the likeliest type usually holds.
        possible = dict.fromkeys(names, _TYPES) | self._fitting(self._head, dict.fromkeys(names, _TYPES), {})
        found = self._fitting(self._rows, {name: tried[:1] for name, tried in possible.items()}, {})
        found |= self._fitting(self._rows, {name: possible[name][1:] for name, fit in found.items() if not fit}, {})
        typed = {name: fit[0] for name, fit in found.items() if fit}

        doubtful = [name for name, fit in found.items() if not fit]
        doubtful += [column.name for column in _spelled(self._shapes(self._head, names - found.keys()))]
        # Beside decimal commas, 1.234 is a whole number.
        fractions = [name for name, type_ in typed.items() if type_ == DOUBLE]
        return typed | self._in_own_spellings([*doubtful, *fractions]) if doubtful else typed

    def _in_own_spellings(self, names: Collection[str]) -> dict[str, Type]:
        shapes = self._shapes(self._rows, names)
        columns = _spelled(shapes)
        while True:
            open_to_files = {column.name: column.type for column in columns if not self._configured(column.type)}
            # Plain digits must not outvote a doubtful comma, or the column would quietly stay text.
            telling = {
                (file, name): [shape for shape in found if shape.text.strip("9") or open_to_files[name].is_temporal]
                for (file, name), found in shapes.items()
                if name in open_to_files
            }
            spellings = {}
            for (file, name), spelling in decide(telling, columns).items():
                if isinstance(spelling, Ambiguous):
                    what, cure = doubt_and_cure(name, spelling)
                    raise DataError(what, cure=f"{cure} If the column is text, give it that type.")
                spellings[file, name] = spelling
            alike = {c.name: [t for t in _TYPES[:-1] if t.is_numeric == c.type.is_numeric] for c in columns}
            typed = {name: fit[0] for name, fit in self._fitting(self._rows, alike, spellings).items() if fit}
            if len(typed) == len(columns):
                return typed
            # A column that stays text has no say in how the others are read.
            columns = [column for column in columns if column.name in typed]

    def _shapes(self, rows: str, names: Collection[str]) -> ValueShapes:
        return tally(self._engine, rows, {name: quote(name) for name in names}) if names else {}

    def _fitting(self, rows: str, candidates: Candidates, spellings: Spellings) -> dict[str, Sequence[Type]]:
        """Leaves out the columns that have no value, or no candidate."""
        if not (candidates := {name: tried for name, tried in candidates.items() if tried}):
            return {}
        tests = (
            f"array(count({quote(name)}), {', '.join(self._misfits(name, type_, spellings) for type_ in tried)})"
            for name, tried in candidates.items()
        )
        (counts,) = fetch(self._engine, f"SELECT {', '.join(tests)} FROM {rows}")
        return {
            name: [type_ for type_, failed in zip(tried, failures, strict=True) if not failed]
            for (name, tried), (present, *failures) in zip(candidates.items(), counts, strict=True)
            if present
        }

    def _misfits(self, name: str, type_: Type, spellings: Spellings) -> str:
        x, configured = quote(name), self._configured(type_)
        files: dict[Spelling, list[str]] = defaultdict(list)
        for (file, column), spelling in spellings.items():
            if column == name and spelling != STANDARD and not configured:
                files[spelling].append(str(file))
        branches = (f"WHEN {FILE.name} IN ({', '.join(own)}) THEN {_misfit(x, type_, s)}" for s, own in files.items())
        usual = _misfit(x, type_, configured or STANDARD)
        return f"count_if(CASE WHEN {x} IS NULL THEN false {' '.join(branches)} ELSE {usual} END)"


def _misfit(x: str, type_: Type, spelling: Spelling) -> str:
    marks = {".": ",", ",": ".", None: ""}[spelling.decimal_separator]
    bare = f"regexp_replace({x}, {literal(f'[{marks}{GROUPING_MARKS}]')}, '')" if marks else x
    is_code = "false"
    if type_.is_integer:
        is_code = f"CAST(try_cast({bare} AS bigint) AS string) <> {bare}"
    elif type_ == DOUBLE:
        is_code = f"{bare} RLIKE '^(0[0-9]|[+]|-?[0-9]{{16}})'"
    elif type_ == BOOLEAN:
        is_code = f"lower({x}) NOT IN ('true', 'false')"
    return f"{convert(x, STRING, type_, spelling)} IS NULL OR {is_code}"


def _spelled(shapes: ValueShapes) -> list[Column]:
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
