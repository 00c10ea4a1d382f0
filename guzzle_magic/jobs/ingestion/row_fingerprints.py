"""Recognises a row from one run to the next."""

from __future__ import annotations

from guzzle_magic.errors import DataError
from guzzle_magic.loading.conversions import as_text
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.types import BINARY, TIMESTAMP


def fingerprint(rows: Relation, names: list[str]) -> str:
    """The same on both engines, in any time zone, and for 5 and 5.0."""
    types, parts = {column.name.lower(): column.type for column in rows.schema}, []
    for name in names:
        if (type_ := types.get(name.lower())) is None:
            what = f"The source no longer has '{name}', so the rows at the watermark cannot be recognised."
            raise DataError(what, cure="Restore it, or confirm the stored value with `state set`.")
        text = as_text(x := quote(name), type_)
        if type_ == TIMESTAMP:
            text = f"CAST(unix_micros({x}) AS string)"
        elif type_ == BINARY:
            text = f"md5({x})"
        elif type_.is_floating or type_.is_decimal:
            whole = f"try_cast({x} AS bigint)"
            text = f"rtrim('0', {text})" if type_.is_decimal and type_.scale else text  # The scale may change.
            text = f"CASE WHEN {whole} = {x} THEN CAST({whole} AS string) ELSE {text} END"
        parts.append(f"coalesce(md5({text}), '-')")
    return f"left(md5(concat({', '.join(parts)})), 16)"
