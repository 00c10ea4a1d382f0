"""Proposes a type for each column of a sample, with the conversions that a load would use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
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

Spellings = tuple[Spelling | Ambiguous, ...]
"""One for each candidate."""


@dataclass(frozen=True)
class Proposal:
    name: str
    data_type: str
    note: str = ""


def propose_types(engine: Engine, rows: Relation, options: Format) -> list[Proposal]:
    """`rows` come from one file. Columns that the format has typed keep their type."""
    proposals = {column.name: Proposal(column.name, str(column.type)) for column in rows.data}
    if texts := [column for column in rows.data if column.type == STRING]:
        values = ", ".join(f"{cleaned(column, options)} AS {quote(column.name)}" for column in texts)
        rows = engine.stage(engine.view(f"SELECT {FILE.name}, {values} FROM {rows}"))
        for spellings, names in _by_spellings(engine, rows, [column.name for column in texts], options).items():
            proposals |= {proposal.name: proposal for proposal in _propose(engine, rows, names, spellings)}
    return list(proposals.values())


def _by_spellings(engine: Engine, rows: Relation, names: Sequence[str], options: Format) -> dict[Spellings, list[str]]:
    """Columns that are spelt alike share a query, since planning the conversions takes longer than running them."""
    shapes = tally(engine, rows.name, {name: quote(name) for name in names})
    numbers, dates = (decide(shapes, [Column(name, type_) for name in names]) for type_ in (DOUBLE, DATE))
    found = {type_: numbers if type_.is_numeric else dates if type_.is_temporal else {} for type_ in CANDIDATES}
    groups = defaultdict(list)
    for name in names:
        spellings = (configured_spelling(t, options) or found[t].get((0, name), STANDARD) for t in CANDIDATES)
        groups[tuple(spellings)].append(name)
    return groups


def _propose(engine: Engine, rows: Relation, names: Sequence[str], spellings: Spellings) -> Iterator[Proposal]:
    known = {t: spelling for t, spelling in zip(CANDIDATES, spellings, strict=True) if isinstance(spelling, Spelling)}
    tests = ["trim(x) <> ''", f"x RLIKE '{_CODE}'", *(_fits("x", *candidate) for candidate in known.items())]
    columns = ", ".join(map(quote, names))
    cells = f"SELECT _place, _text AS x FROM {rows} LATERAL VIEW posexplode(array({columns})) _cells AS _place, _text"
    query = f"SELECT _place, {', '.join(f'count_if({test})' for test in tests)} FROM ({cells}) GROUP BY 1"
    doubts = [
        f"'{s.example}' {s.doubt}. To give it a type, set {s.option}." for s in spellings if isinstance(s, Ambiguous)
    ]
    for place, values, codes, *fitting in fetch(engine, query):
        type_, fits = max(zip(known, fitting, strict=True), key=lambda candidate: candidate[1])
        if not values or fits < LEAST_SHARE * values:
            yield Proposal(names[place], "string", next(iter(doubts), ""))
        elif codes and type_.is_numeric:
            yield Proposal(names[place], "string", "It holds codes, which a number would change.")
        else:
            note = f"{values - fits:,} of {values:,} would be rejected." if fits < values else ""
            yield Proposal(names[place], str(type_), note)


def _fits(x: str, type_: Type, spelling: Spelling) -> str:
    if type_ == BOOLEAN:
        return f"lower(trim({x})) IN ('true', 'false')"
    return f"({convert(x, STRING, type_, spelling)}) IS NOT NULL"
