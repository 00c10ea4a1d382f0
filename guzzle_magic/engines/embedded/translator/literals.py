"""Numbers as they are written, whose digits decide their type."""

from __future__ import annotations

import re
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.values import Value, typed
from guzzle_magic.errors import SqlError
from guzzle_magic.sql import types
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.parsing import Node, type_of
from guzzle_magic.sql.types import BIGINT, DOUBLE, INT


def number_in(node: Node, sign: str = "") -> Value | None:
    """The sign belongs to the literal, or the smallest integer of each type could not be written."""
    if isinstance(node, exp.Literal) and node.is_number:
        return _number(sign + node.name)
    # sqlglot gives 5L as a cast.
    if isinstance(node, exp.Cast) and re.fullmatch(r"\d+[LSY]", node.meta.get("text", "").upper()):
        return replace(typed(sign + node.this.name, type_of(node.to)), constant=int(sign + node.this.name))
    return None


def _number(text: str) -> Value:
    if "e" in text.lower():
        return replace(typed(string(text), DOUBLE), constant=float(text))
    if "." not in text and -(2**63) <= int(text) < 2**63:
        return replace(typed(text, INT if -(2**31) <= int(text) < 2**31 else BIGINT), constant=int(text))
    number = Decimal(text)
    scale = len(text.partition(".")[2])
    precision = max(len(number.as_tuple().digits), scale)
    if precision > types.MAX_PRECISION:
        raise SqlError(f"The number {text} has more than 38 digits.")
    return replace(typed(string(f"{number:f}"), types.decimal(precision, scale)), constant=number)
