"""Finds types for text columns, where `infer_schema` asks for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from guzzle_magic.loading.conversions import convert
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql import types
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import DATE, STRING, TIMESTAMP, Type

HEAD_ROWS = 1000
_TYPES = (types.INT, types.BIGINT, types.DOUBLE, DATE, TIMESTAMP, types.BOOLEAN)


def inferred_types(engine: Engine, rows: Relation, texts: Mapping[str, str]) -> dict[str, Type]:
    """The first type that every value of a column fits. A code such as 007 stays text."""

    def fitting(candidates: Mapping[str, Sequence[Type]], limit: str = "") -> dict[str, list[Type]]:
        """A column without values fits every type, and is left out once all rows have been seen."""
        if not (candidates := {name: tried for name, tried in candidates.items() if tried}):
            return {}
        values = ", ".join(f"{texts[name]} AS {quote(name)}" for name in candidates)
        tests = (
            f"array(count({quote(name)}), {', '.join(_misfits(quote(name), type_) for type_ in tried)})"
            for name, tried in candidates.items()
        )
        (counts,) = fetch(engine, f"SELECT {', '.join(tests)} FROM (SELECT {values} FROM {rows}{limit})")
        return {
            name: [type_ for type_, failed in zip(tried, failures, strict=True) if not failed]
            for (name, tried), (present, *failures) in zip(candidates.items(), counts, strict=True)
            if present or limit
        }

    # What the first rows rule out need not be tried on the others, and the likeliest type usually holds.
    possible = fitting(dict.fromkeys(texts, _TYPES), f" LIMIT {HEAD_ROWS}")
    found = fitting({name: tried[:1] for name, tried in possible.items()})
    found |= fitting({name: possible[name][1:] for name, fit in found.items() if not fit})
    return {name: fit[0] for name, fit in found.items() if fit}


def _misfits(x: str, type_: Type) -> str:
    is_code = f" OR {x} RLIKE '^ *(0[0-9]|[+]|[0-9]{{16}})'" if type_ == types.DOUBLE else ""
    is_code = f" OR CAST(try_cast({x} AS bigint) AS string) <> trim({x})" if type_.is_integer else is_code
    is_code = f" OR lower({x}) NOT IN ('true', 'false')" if type_ == types.BOOLEAN else is_code
    return f"count_if({x} IS NOT NULL AND ({convert(x, STRING, type_)} IS NULL{is_code}))"
