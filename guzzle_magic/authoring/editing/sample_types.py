"""Proposes a type for each column of a sample: the one that `infer_schema` would give it."""

from __future__ import annotations

from dataclasses import dataclass

from guzzle_magic.ingest.rule_planning import cleaned, configured_format
from guzzle_magic.ingest.type_inference import Inferred, infer_types
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.formats import Format
from guzzle_magic.sql.types import STRING, TIMESTAMP, TIMESTAMP_NTZ

LEAST_SHARE = 0.75
"""Of a column's values that must fit a type for it to be worth a note."""


@dataclass(frozen=True)
class ProposedType:
    name: str
    data_type: str
    note: str = ""


def propose_types(engine: Engine, rows: Relation, options: Format) -> list[ProposedType]:
    """Columns that the format has typed get the type that a load would give them."""
    texts = {column.name: cleaned(column, options) for column in rows.data if column.type == STRING}
    found = infer_types(engine, rows, texts, lambda type_: configured_format(type_, options))
    types = {c.name: TIMESTAMP if c.type == TIMESTAMP_NTZ else c.type for c in rows.data} | found.types
    return [
        ProposedType(name, str(type_), "" if name in found.types else _note(name, found))
        for name, type_ in types.items()
    ]


def _note(name: str, found: Inferred) -> str:
    """Why a column stays text, if it nearly has another type."""
    if doubt := found.doubts.get(name):
        return f"'{doubt.example}' {doubt.doubt}. To give it a type, set {doubt.option}."
    fit = found.closest.get(name)
    if fit and fit.misfits <= (1 - LEAST_SHARE) * fit.values:
        return f"It stays text, since {fit.type} fits only {fit.values - fit.misfits:,} of {fit.values:,} values."
    return ""
