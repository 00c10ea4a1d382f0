"""Proposes a type for each column of a sample, with the conversions that a load would use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from guzzle_magic.jobs.ingestion.planning import cleaned, configured_spelling
from guzzle_magic.loading.conversions import STANDARD, Spelling, convert
from guzzle_magic.loading.spellings import Ambiguous, decide, tally
from guzzle_magic.plugins.engines import FILE, Engine, Relation, fetch
from guzzle_magic.plugins.formats import Format
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import BIGINT, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, Column, Type, decimal

# Narrowest first. A few misfits do not make a column text: they are what rejects are for.
CANDIDATES = (BIGINT, decimal(18, 2), DOUBLE, DATE, TIMESTAMP, BOOLEAN)
LEAST_SHARE = 0.75
_CODE = "^ *(0[0-9]|[+]|[0-9]{16})"


@dataclass(frozen=True)
class Proposal:
    name: str
    data_type: str
    note: str = ""


def propose_types(engine: Engine, rows: Relation, options: Format) -> list[Proposal]:
    """`rows` come from one file. Columns that the format has typed keep their type."""
    texts = [column for column in rows.data if column.type == STRING]
    proposals = {column.name: Proposal(column.name, str(column.type)) for column in rows.data}
    if texts:
        values = ", ".join(f"{cleaned(column, options)} AS {quote(column.name)}" for column in texts)
        rows = engine.view(f"SELECT {FILE.name}, {values} FROM {rows}")
        shapes = tally(engine, rows.name, {column.name: quote(column.name) for column in texts})
        found = {type_: decide(shapes, [Column(column.name, type_) for column in texts]) for type_ in CANDIDATES}
        for name in (column.name for column in texts):
            spellings = {t: configured_spelling(t, options) or found[t].get((0, name), STANDARD) for t in CANDIDATES}
            proposals[name] = _propose(engine, rows, name, spellings)
    return list(proposals.values())


def _propose(engine: Engine, rows: Relation, name: str, spellings: Mapping[Type, Spelling | Ambiguous]) -> Proposal:
    x = quote(name)
    known = {type_: spelling for type_, spelling in spellings.items() if isinstance(spelling, Spelling)}
    tests = [f"trim({x}) <> ''", f"{x} RLIKE '{_CODE}'", *(_fits(x, *candidate) for candidate in known.items())]
    ((values, codes, *fitting),) = fetch(engine, f"SELECT {', '.join(f'count_if({t})' for t in tests)} FROM {rows}")
    type_, fits = max(zip(known, fitting, strict=True), key=lambda candidate: candidate[1])
    if not values or fits < LEAST_SHARE * values:
        doubts = (s for s in spellings.values() if isinstance(s, Ambiguous))
        notes = (f"'{doubt.example}' {doubt.doubt}. To give it a type, set {doubt.option}." for doubt in doubts)
        return Proposal(name, "string", next(notes, ""))
    if codes and type_.is_numeric:
        return Proposal(name, "string", "It holds codes, which a number would change.")
    return Proposal(name, str(type_), f"{values - fits:,} of {values:,} would be rejected." if fits < values else "")


def _fits(x: str, type_: Type, spelling: Spelling) -> str:
    if type_ == BOOLEAN:
        return f"lower(trim({x})) IN ('true', 'false')"
    return f"({convert(x, STRING, type_, spelling)}) IS NOT NULL"
