"""The currency of the translator: DuckDB SQL together with its Spark type."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from guzzle_magic.sql.types import Type

_DUCKDB_TYPES = {
    "void": "INTEGER",
    "int": "INTEGER",
    "string": "VARCHAR",
    "binary": "BLOB",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
    "interval year to month": "INTERVAL",
    "interval day to second": "INTERVAL",
}
_LONGEST_REPEATED_SQL = 400
_VOLATILE = re.compile(r"\b(?:random|uuid)\(")


@dataclass(frozen=True)
class Value:
    sql: str
    """Safe to embed as an operand: a name, a call, or in brackets."""
    type: Type
    constant: Any = None
    """The Python value of a literal other than NULL."""


def duckdb_type(type_: Type) -> str:
    match type_.kind:
        case "array":
            return f"{duckdb_type(type_.element)}[]"
        case "map":
            return f"MAP({', '.join(duckdb_type(child.type) for child in type_.children)})"
        case "struct":
            fields = (f"{identifier(c.name)} {duckdb_type(c.type)}" for c in type_.children)
            return f"STRUCT({', '.join(fields)})"
    return _DUCKDB_TYPES.get(type_.kind, str(type_).upper())


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def string(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def typed(sql: str, type_: Type) -> Value:
    """Pins DuckDB's result to Spark's type, where DuckDB's own cast changes no value."""
    return Value(f"CAST({sql} AS {duckdb_type(type_)})", type_)


def fail(message: str, *, quoting: str | None = None) -> str:
    """An expression that stops the query. `{}` in the message stands for the quoted value."""
    if quoting is None:
        return f"error({string(message)})"
    before, after = message.split("{}", 1)
    return f"error(concat({string(before)}, {quoting}, {string(after)}))"


def reusing(sql: str, build: Callable[[str], str]) -> str:
    """Builds an expression that mentions `sql` several times.

    Long or random operands are bound once, so that nested rules do not grow exponentially.
    """
    if len(sql) <= _LONGEST_REPEATED_SQL and not _VOLATILE.search(sql):
        return build(sql)
    name = f"v{len(sql)}"  # An enclosing operand is longer, so nested names differ.
    return f"list_transform([{sql}], lambda {name}: {build(name)})[1]"
