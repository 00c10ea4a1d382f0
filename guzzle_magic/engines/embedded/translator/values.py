"""`Value`, which is DuckDB SQL together with its Spark type, and the helpers that build one."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.errors import SqlError
from guzzle_magic.sql.duckdb_quoting import duckdb_type, identifier, string
from guzzle_magic.sql.types import Type

DIGITS_IN_64_BITS = 18
STABLE_ERROR = "stable_error"
"""A macro that fails as `error` does, though DuckDB does not count it as volatile."""
REFUSAL = "The embedded engine does not handle"

_LONGEST_REPEATED_SQL = 400
_QUOTED = r"""('[^']*'|"[^"]*")"""
_RANDOM = r"\b(?:random|uuid)\("
_NEVER_REPEATED = re.compile(rf"{_RANDOM}|\(SELECT | OVER \(")


@dataclass(frozen=True)
class Value:
    sql: str
    """Safe to embed as an operand: a name, a call, or in brackets."""
    type: Type
    constant: Any = None
    """The Python value of a literal other than NULL."""


def typed(sql: str, type_: Type) -> Value:
    """Pins DuckDB's result to Spark's type, where DuckDB's own cast changes no value."""
    return Value(f"CAST({sql} AS {duckdb_type(type_)})", type_)


def fail(message: str, *, quoting: str | None = None) -> str:
    """An expression that stops the query. `{}` in the message stands for the quoted value."""
    if quoting is None:
        return f"error({string(message)})"
    before, after = message.split("{}", 1)
    return f"error(concat({string(before)}, {quoting}, {string(after)}))"


def with_stable_errors(sql: str) -> str:
    """For a SELECT with a window, whose keys must not be volatile.

    Elsewhere `error` is wanted: DuckDB never moves a volatile check ahead of the filter that guards it.
    """
    return re.sub(rf"{_QUOTED}|\berror(?=\()", lambda found: found[1] or STABLE_ERROR, sql)


def refuse(what: str) -> str:
    """An expression that stops the query at a rare value for which Spark's answer cannot be promised."""
    return fail(f"{REFUSAL} {what}.")


def or_fail(result: str, given: str, problem: str) -> str:
    """The result, unless it is NULL though the operand is not."""
    return f"coalesce({result}, CASE WHEN {given} IS NOT NULL THEN {problem} END)"


def is_random(sql: str) -> bool:
    return bool(re.search(_RANDOM, sql))


def reusing(operands: str | Sequence[str], build: Callable[..., str]) -> str:
    """Builds an expression that mentions its operands several times, or inside a lambda.

    Long or random operands are bound once, so that nested rules do not grow exponentially.
    So are subqueries and windows, which DuckDB does not allow in a lambda.
    """
    operands = [operands] if isinstance(operands, str) else operands
    if all(len(sql) <= _LONGEST_REPEATED_SQL and not _NEVER_REPEATED.search(sql) for sql in operands):
        return build(*operands)
    return binding(operands, build)


def binding(operands: str | Sequence[str], build: Callable[..., str]) -> str:
    """Works the operands out once, and builds an expression over names for them."""
    operands = [operands] if isinstance(operands, str) else operands
    name = variable("".join(operands))
    if len(operands) == 1:
        return f"list_transform([{operands[0]}], lambda {name}: {build(name)})[1]"
    fields = ", ".join(f"a{n} := {sql}" for n, sql in enumerate(operands))
    body = build(*(f"{name}.a{n}" for n in range(len(operands))))
    return f"list_transform([struct_pack({fields})], lambda {name}: {body})[1]"


def each(items: str, build: Callable[[str], str], *, function: str = "list_transform") -> str:
    name = variable(f"{items}[]")
    return f"{function}({items}, lambda {name}: {build(name)})"


def variable(source: str) -> str:
    """A lambda's parameter. Equal SQL gets equal names, which GROUP BY relies on."""
    return f"v{zlib.crc32(source.encode()):x}"


def with_bracketed_variables(sql: str) -> str:
    """Writes a lambda's `v.field` as `(v).field`. In HAVING, DuckDB takes the former for a column."""
    declared = re.findall(r"\blambda (\w+(?:, \w+)*):", sql)
    if not (names := {name for listed in declared for name in listed.split(", ")}):
        return sql
    return re.sub(rf"{_QUOTED}|(?<![\w.])({'|'.join(names)})(?=\.)", lambda found: found[1] or f"({found[2]})", sql)


def sortable(value: Value) -> str:
    """A key that sorts as Spark sorts the value: inside arrays and structs, NULL comes first."""

    def ranked(sql: str, type_: Type) -> str:
        return f"row({sql} IS NOT NULL, {sortable(Value(sql, type_))})"

    def fields(x: str) -> str:
        keys = (ranked(f"({x}).{identifier(child.name)}", child.type) for child in value.type.children)
        return f"CASE WHEN {x} IS NOT NULL THEN row({', '.join(keys)}) END"

    if value.type.kind in ("map", "variant"):
        raise SqlError("Maps and variants cannot be compared or sorted.")
    if value.type.kind == "array":
        return each(value.sql, lambda item: ranked(item, value.type.element))
    return reusing(value.sql, fields) if value.type.kind == "struct" else value.sql


def unscaled(value: Value) -> str:
    """A decimal's digits, as an integer."""
    if not value.type.scale:
        return f"CAST({value.sql} AS HUGEINT)"
    if value.type.precision + value.type.scale <= DIGITS_IN_64_BITS:
        return f"CAST({value.sql} * {10**value.type.scale} AS HUGEINT)"
    return f"CAST(replace(CAST({value.sql} AS VARCHAR), '.', '') AS HUGEINT)"


def signed(sql: str, bits: int) -> str:
    """An integer's lowest bits, read as Java reads them."""
    return f"(((CAST({sql} AS HUGEINT) + {2 ** (bits - 1)}) & {2**bits - 1}) - {2 ** (bits - 1)})"
