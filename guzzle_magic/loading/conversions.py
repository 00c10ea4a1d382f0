"""Spark SQL that converts a value to a type, and gives NULL where anything would be lost."""

from __future__ import annotations

import re
from dataclasses import dataclass

from guzzle_magic.errors import DataError
from guzzle_magic.sql.quoting import literal, quote
from guzzle_magic.sql.types import (
    BINARY,
    BOOLEAN,
    DATE,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    Column,
    Schema,
    Type,
    find,
)

GROUPING_MARKS = " '\u00a0\u202f"
# A difference this small is the noise of binary floating point, as in 0.30000000000000004.
_FLOAT_NOISE = "1e-14"


@dataclass(frozen=True)
class Spelling:
    """How a file writes a column. By default: ISO dates, a decimal point and no grouping."""

    date_patterns: tuple[str, ...] = ()
    decimal_separator: str | None = None
    """Where set, digits may also be grouped in thousands."""


STANDARD = Spelling()


def convert(x: str, source: Type, target: Type, spelling: Spelling = STANDARD, *, rounds: bool = False) -> str:
    """`x` must be a name. `rounds` lets a computed number take a decimal's scale, as an INSERT would."""
    if target.max_length is not None:
        text = as_text(x, source)
        return f"CASE WHEN length({text}) <= {target.max_length} THEN {text} END"
    if source == target:
        return x
    if source == VOID:
        return f"CAST(NULL AS {target})"
    if target == STRING:
        return as_text(x, source)
    if source.is_nested and source.kind == target.kind != "map":
        return _nested(x, source, target)
    if source == STRING and not target.is_nested:
        return _from_text(x, target, spelling)
    cast = f"try_cast({x} AS {target})"
    if source.is_numeric and target.is_floating and not source.is_integer:
        return f"CASE WHEN abs({cast}) < CAST('inf' AS float) OR {cast} <=> {x} THEN {cast} END"
    if source.is_numeric and target.is_decimal and (rounds or source.is_integer):
        return cast
    if source.is_floating and target.is_decimal:
        return _unless_rounded(cast, x)
    if (source, target) == (TIMESTAMP_NTZ, TIMESTAMP):
        return cast  # A time that the clocks skip moves an hour on, as it does from text.
    if all(t.is_numeric or t == BOOLEAN for t in (source, target)) or (source.is_temporal and target.is_temporal):
        return f"CASE WHEN try_cast({cast} AS {source}) = {x} THEN {cast} END"
    return f"CAST(NULL AS {target})"


def can_misfit(source: Type, target: Type) -> bool:
    return source != VOID and (target.max_length is not None or target not in (source, STRING))


def misfits(x: str, source: Type, converted: str) -> str:
    """Whether a value was there and did not survive. A blank cell is NULL by right."""
    was_there = f"trim({x}) <> ''" if source == STRING else "true"
    return f"CASE WHEN {converted} IS NULL AND {x} IS NOT NULL THEN {was_there} ELSE false END"


def complaint(name: str, x: str, source: Type, target: Type) -> str:
    fault = f"is not a valid {target}" if target.max_length is None else f"is longer than {target.max_length}"
    parts = [literal(f"{name}: '"), f"left({as_text(x, source)}, 60)", literal(f"' {fault}")]
    if source == STRING and target.is_numeric:
        parts.append(f"if({x} RLIKE '^[0-9]+,[0-9]{{3}}$', ' (set decimal_separator to say what the comma is)', '')")
    return f"concat({', '.join(parts)})"


def convert_or_fail(name: str, x: str, source: Type, target: Type) -> str:
    """For rows that have no reject table to go to: a value that does not fit fails the job."""
    converted = convert(x, source, target, rounds=True)
    if not can_misfit(source, target) or (target.is_nested and source.kind == target.kind != "map"):
        return converted
    cure = ". Cast it, or change the type of the table's column: see overwrite_schema."
    problem = f"concat({complaint(name, x, source, target)}, {literal(cure)})"
    return f"CASE WHEN {misfits(x, source, converted)} THEN raise_error({problem}) ELSE {converted} END"


def as_text(x: str, source: Type) -> str:
    return x if source == STRING else f"to_json({x})" if source.is_nested else f"CAST({x} AS string)"


def as_kept(x: str, source: Type) -> str:
    """For a reject table, which holds text. Bytes are written as PostgreSQL writes them."""
    return f"concat('\\\\x', hex({x}))" if source == BINARY else as_text(x, source)


def bytes_from_kept(x: str) -> str:
    return f"CASE WHEN startswith({x}, '\\\\x') THEN unhex(substr({x}, 3)) ELSE CAST({x} AS binary) END"


def cast_or_null(column: Column, given: Schema) -> str:
    return f"CAST({quote(column.name) if find(given, column.name) else 'NULL'} AS {column.type})"


def aligned(wanted: Schema, given: Schema) -> str:
    """A select list with the wanted columns and types."""
    return ", ".join(f"{cast_or_null(column, given)} AS {quote(column.name)}" for column in wanted)


def comparable(x: str, type_: Type) -> str:
    """Spark cannot compare maps."""
    return f"to_json({x})" if "map<" in str(type_) else x


def _from_text(x: str, target: Type, spelling: Spelling) -> str:
    if target.is_temporal:
        return _moment(x, target, spelling.date_patterns)
    if target.is_numeric and spelling.decimal_separator:
        x = _ungrouped(x, spelling.decimal_separator)
    cast = f"try_cast({x} AS {target})"
    if target.is_integer:
        # 12.0 is how pandas saves integers. 12.000 could be twelve thousand.
        return f"coalesce({cast}, try_cast(regexp_replace({x}, '[.]00? *$', '') AS {target}))"
    if target.is_decimal:
        has_more_places = f"instr({x}, '.') < octet_length({x}) - {target.scale} AND contains({x}, '.')"
        may_round = f"({has_more_places}) OR instr({x}, '-') > 1"
        return f"CASE WHEN {may_round} THEN {_unless_rounded(cast, f'try_cast({x} AS double)')} ELSE {cast} END"
    if target.is_floating:
        # Java would read 5d as 5, and 1e999 as infinity.
        is_plain = f"abs({cast}) < CAST('inf' AS float) AND NOT {x} RLIKE '[dDfF]'"
        return f"CASE WHEN {is_plain} OR {x} RLIKE '(?i)inf|nan' THEN {cast} END"
    return f"CAST({x} AS binary)" if target == BINARY else cast


def _unless_rounded(cast: str, exact: str) -> str:
    return f"CASE WHEN abs({cast} - {exact}) <= {_FLOAT_NOISE} * abs({exact}) THEN {cast} END"


def _ungrouped(x: str, separator: str) -> str:
    other = "," if separator == "." else "."
    marks = f"[{other}{GROUPING_MARKS}]"
    grouped = literal(rf"^ *[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{separator}]\d*)? *$")
    plain = (
        f"CASE WHEN {x} RLIKE {grouped} THEN regexp_replace({x}, {literal(marks)}, '')"
        f" WHEN NOT contains({x}, '{other}') THEN {x} END"
    )
    return plain if separator == "." else f"replace({plain}, ',', '.')"


def _moment(x: str, target: Type, patterns: tuple[str, ...]) -> str:
    if patterns:
        moment = f"coalesce({', '.join(f'try_to_timestamp(trim({x}), {literal(p)})' for p in patterns)})"
        # Java reads a sign before a year. An offset looks the same.
        if not any(re.search(r"[XxZ]|[-+]\d", pattern) for pattern in patterns):
            moment = f"CASE WHEN NOT {x} RLIKE '(^|[^0-9A-Za-z])[-+][0-9]{{4}}' THEN {moment} END"
        usual = ""
    else:
        # Spark alone would take '2024' for a date, and '2024-01-01 junk' too.
        to = "timestamp_ntz" if target == DATE else target
        moment = f"CASE WHEN {x} RLIKE '^ *[0-9]{{4}}-[0-9][0-9]?-[0-9]' THEN try_cast({x} AS {to}) END"
        usual = f"WHEN octet_length({x}) = {10 if target == DATE else 19} THEN try_cast({x} AS {target})"
    fits = f"CAST({moment} AS string) LIKE '% 00:00:00'" if target == DATE else "true"
    return f"CASE {usual} WHEN {fits} THEN CAST({moment} AS {target}) END"


def _nested(x: str, source: Type, target: Type) -> str:
    if source.kind == "array":
        item = f"item{len(str(source))}"
        return f"transform({x}, {item} -> {convert_or_fail('an element', item, source.element, target.element)})"
    # By name: Spark's own cast would pair the fields by position.
    if lost := [child.name for child in source.children if not find(target.children, child.name)]:
        raise DataError(
            f"The source has the nested field '{lost[0]}', which {target} lacks.",
            cure="To add it, set target.properties.merge_schema: true, and name it in any data_type of its column.",
        )
    fields = []
    for wanted in target.children:
        given = find(source.children, wanted.name)
        value = convert_or_fail(wanted.name, f"{x}.{quote(wanted.name)}", given.type if given else VOID, wanted.type)
        fields.append(f"{literal(wanted.name)}, {value}")
    return f"CASE WHEN {x} IS NOT NULL THEN named_struct({', '.join(fields)}) END"
