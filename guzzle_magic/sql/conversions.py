"""Spark SQL that converts a value to a type, and gives NULL where anything would be lost."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from guzzle_magic.errors import DataError
from guzzle_magic.sql.quoting import any_of, literal, quote
from guzzle_magic.sql.types import (
    BINARY,
    DATE,
    DOUBLE,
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
# Text such as 01234, +4930123 or 12E12 could be a number, but as a number it would not read the same again.
_CODE = "^ *([+]|-?0[0-9]|-?[0-9]+E[0-9]|-?[0-9][0-9]+e[0-9])"
# A difference this small is the noise of binary floating point, as in 0.30000000000000004.
_FLOAT_NOISE = "1e-14"
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}


@dataclass(frozen=True)
class ValueFormat:
    """How a file writes a column. By default: ISO dates, a decimal point and no grouping."""

    date_patterns: tuple[str, ...] = ()
    decimal_separator: str | None = None
    """Where set, digits may also be grouped in thousands."""


STANDARD = ValueFormat()


@dataclass(frozen=True)
class _Conversion:
    x: str
    source: Type
    target: Type
    value_format: ValueFormat
    rounds: bool
    is_declared: bool

    @property
    def cast(self) -> str:
        return f"try_cast({self.x} AS {self.target})"

    def of_part(self, part: str, source: Type, target: Type) -> tuple[str, str]:
        """An element or field as converted, and the condition under which it does not fit."""
        converted = convert(part, source, target, rounds=self.rounds, is_declared=self.is_declared)
        return converted, misfits(part, source, converted) if can_misfit(source, target) else "false"


def convert(
    x: str,
    source: Type,
    target: Type,
    value_format: ValueFormat = STANDARD,
    *,
    rounds: bool = False,
    is_declared: bool = False,
) -> str:
    """SQL for the column `x`, which must be a plain name, as the target type. It is NULL if the value does not fit.

    `rounds` lets a computed number take a decimal's scale or a double's digits, as an INSERT would. `is_declared` says
    that the job itself names the type, so that text such as 007 is meant as a number.
    """
    if target.max_length is not None:
        text = convert(x, source, STRING)
        return f"CASE WHEN length({text}) <= {target.max_length} THEN {text} END"
    if source == target:
        return x
    if rule := _CONVERSIONS.get((_family(source), _family(target))):
        return rule(_Conversion(x, source, target, value_format, rounds, is_declared))
    return as_text(x, source) if target == STRING and source != VOID else f"CAST(NULL AS {target})"


def can_misfit(source: Type, target: Type) -> bool:
    always_fits = target == source or (target == STRING and source != BINARY)
    return source != VOID and (target.max_length is not None or not always_fits)


def misfits(x: str, source: Type, converted: str) -> str:
    """The condition that a value is present but could not be converted. A blank cell is simply NULL."""
    was_there = f"trim({x}) <> ''" if source == STRING else "true"
    return f"CASE WHEN {converted} IS NULL AND {x} IS NOT NULL THEN {was_there} ELSE false END"


def complaint(name: str, x: str, source: Type, target: Type, *, is_declared: bool = True) -> str:
    """SQL for the message about a value that could not be converted."""
    fault = f"is not a valid {target}" if target.max_length is None else f"is longer than {target.max_length}"
    parts = [literal(f"{name}: '"), f"left({as_kept(x, source)}, 60)", literal(f"' {fault}")]
    if source == STRING and target.is_numeric:
        parts.append(f"if({x} RLIKE '^[0-9]+,[0-9]{{3}}$', ' (set decimal_separator to say what the comma is)', '')")
        if not is_declared:
            parts.append(f"if({x} RLIKE '{_CODE}', ' (it reads like a code: if it is a number, set data_type)', '')")
    return f"concat({', '.join(parts)})"


def convert_or_fail(
    name: str, x: str, source: Type, target: Type, cure: str, *, rounds: bool = True, is_declared: bool = False
) -> str:
    """Like `convert`, but a value that does not fit fails the job. For jobs without a reject table."""
    converted = convert(x, source, target, rounds=rounds, is_declared=is_declared)
    if not can_misfit(source, target):
        return converted
    problem = f"concat({complaint(name, x, source, target)}, {literal(f'. {cure}')})"
    return f"CASE WHEN {misfits(x, source, converted)} THEN raise_error({problem}) ELSE {converted} END"


def as_text(x: str, source: Type) -> str:
    return x if source == STRING else f"to_json({x})" if source.is_nested else f"CAST({x} AS string)"


def as_kept(x: str, source: Type) -> str:
    """The value as a reject table stores it: as text, with bytes in PostgreSQL's hex form."""
    return f"concat('\\\\x', hex({x}))" if source == BINARY else as_text(x, source)


def bytes_from_kept(x: str) -> str:
    return f"CASE WHEN startswith({x}, '\\\\x') THEN unhex(substr({x}, 3)) ELSE CAST({x} AS binary) END"


def cast_or_null(column: Column, given: Schema) -> str:
    return f"CAST({quote(column.name) if find(given, column.name) else 'NULL'} AS {column.type})"


def aligned(wanted: Schema, given: Schema) -> str:
    """A select list with the wanted columns and types."""
    return ", ".join(f"{cast_or_null(column, given)} AS {quote(column.name)}" for column in wanted)


def comparable(x: str, type_: Type) -> str:
    """The value in a form that can be compared. Spark cannot compare maps."""
    return f"to_json({x})" if "map<" in str(type_) else x


def _if_it_casts_back(c: _Conversion) -> str:
    kept = f"try_cast({c.cast} AS {c.source}) = {c.x}"
    # Java turns 2^63 into the largest bigint, and that back into 2^63.
    for integer, other, value in ((c.source, c.target, c.cast), (c.target, c.source, c.x)):
        if integer.is_integer and other.is_floating:
            kept += f" AND {value} < {2 ** (_INTEGER_BITS[integer.kind] - 1)}D"
    return f"CASE WHEN {kept} THEN {c.cast} END"


def _time_to_time(c: _Conversion) -> str:
    """A local time that daylight saving skips moves an hour on, as it does when it is parsed from text."""
    return c.cast if (c.source, c.target) == (TIMESTAMP_NTZ, TIMESTAMP) else _if_it_casts_back(c)


def _number_to_decimal(c: _Conversion) -> str:
    if c.rounds or c.source.is_integer:
        return c.cast
    if c.source.is_decimal:
        return _if_it_casts_back(c)
    return f"CASE WHEN {_differs_by_noise(c.cast, c.x, c.target)} THEN {c.cast} END"


def _number_to_double(c: _Conversion) -> str:
    if c.source.is_floating or c.source.precision <= 15 or c.rounds:
        return c.cast
    return f"CASE WHEN {_double_has_every_digit(f'CAST({c.x} AS string)', c.cast)} THEN {c.cast} END"


def _number_to_float(c: _Conversion) -> str:
    """0.1 fits, although no float is exactly that: the nearest float reads 0.1 again. 16777217 does not."""
    exact = c.x if c.source == DOUBLE else f"try_cast({c.x} AS double)"
    last_digit = f"pow(10, floor(log10(abs({exact}))) - places)"
    is_short = f"abs({exact} / unit - rint({exact} / unit)) <= {_FLOAT_NOISE} * abs({exact} / unit)"
    reads_the_same = f"{is_short} AND abs({c.cast} - {exact}) <= unit / 2"
    fits = f"exists(transform(array(5, 6, 7, 8), places -> {last_digit}), unit -> {reads_the_same})"
    return f"""CASE WHEN {c.cast} <=> {exact} THEN {c.cast} WHEN {c.cast} = 0 THEN NULL
                    WHEN {fits} THEN {c.cast} END"""


def _text_to_number(c: _Conversion) -> str:
    x = _ungrouped(c.x, separator) if (separator := c.value_format.decimal_separator) else c.x
    cast, as_double = f"try_cast({x} AS {c.target})", f"try_cast({x} AS double)"
    if c.target.is_integer:
        # 12.0 is how pandas saves integers. 12.000 could be twelve thousand.
        whole = f"try_cast(regexp_replace({x}, '[.]00? *$', '') AS {c.target})"
        number = f"CASE WHEN contains({x}, '.') THEN {whole} ELSE {cast} END"
    elif c.target.is_decimal:
        scale = c.target.scale
        may_round = f"(instr({x}, '.') < octet_length({x}) - {scale} AND contains({x}, '.')) OR instr({x}, '-') > 1"
        # A double shows a difference only within its own digits.
        can_compare = f"(abs({as_double}) < 1e{14 - scale} OR {x} RLIKE '[eE]')"
        ends_in_zeros = f"{x} RLIKE '[.][0-9]{{0,{scale}}}0* *$'"
        is_same = f"{ends_in_zeros} OR ({can_compare} AND {_differs_by_noise(cast, as_double, c.target)})"
        number = f"CASE WHEN {may_round} THEN CASE WHEN {is_same} THEN {cast} END ELSE {cast} END"
    else:
        # Java would read 5d as 5, 1e999 as infinity and 1e-999 as 0.
        is_plain = f"abs({as_double}) < CAST('inf' AS float) AND NOT {c.x} RLIKE '[dDfF]'"
        is_plain += f" AND ({as_double} <> 0 OR NOT {c.x} RLIKE '^[^eE]*[1-9]')"
        fits = f"({is_plain} AND {_double_has_every_digit(c.x, as_double)}) OR {c.x} RLIKE '(?i)inf|nan'"
        number = f"CASE WHEN {fits} THEN {cast if c.target == DOUBLE else _number_to_float(replace(c, x=x))} END"
    return number if c.is_declared else f"CASE WHEN NOT {c.x} RLIKE '{_CODE}' THEN {number} END"


def _text_to_bytes(c: _Conversion) -> str:
    is_hex = literal(r"^\\x([0-9A-Fa-f]{2})*$")
    return f"CASE WHEN {c.x} RLIKE {is_hex} THEN unhex(substr({c.x}, 3)) ELSE CAST({c.x} AS binary) END"


def _differs_by_noise(decimal: str, exact: str, type_: Type) -> str:
    return f"abs({decimal} - {exact}) <= least({_FLOAT_NOISE} * abs({exact}), 1e-{type_.scale + 2})"


def _double_has_every_digit(text: str, double: str) -> str:
    """Programs print a double with up to 17 digits, or with any number of them before an exponent."""

    def digits(number: str) -> str:
        return f"btrim(regexp_replace({number}, 'E.*|[^0-9]', ''), '0')"

    is_exact = f"try_cast({text} AS bigint) = try_cast({double} AS bigint) AND {double} < {2**63}D"
    return f"""CASE WHEN octet_length({text}) <= 15 OR {text} RLIKE '[eE]' THEN true
                    WHEN abs({double}) < {2**53}D THEN length({digits(text)}) <= 17
                    ELSE {digits(text)} = {digits(f"CAST({double} AS string)")} OR ({is_exact}) END"""


def _ungrouped(x: str, separator: str) -> str:
    other = "," if separator == "." else "."
    marks = f"[{other}{GROUPING_MARKS}]"
    grouped = literal(rf"^ *[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{separator}]\d*)? *$")
    plain = (
        f"CASE WHEN {x} RLIKE {grouped} THEN regexp_replace({x}, {literal(marks)}, '')"
        f" WHEN NOT contains({x}, '{other}') THEN {x} END"
    )
    return plain if separator == "." else f"replace({plain}, ',', '.')"


def _text_to_time(c: _Conversion) -> str:
    x, target, patterns = c.x, c.target, c.value_format.date_patterns
    if patterns:
        moment = f"coalesce({', '.join(f'try_to_timestamp(trim({x}), {literal(p)})' for p in patterns)})"
        # Java reads a sign before a year. An offset looks the same.
        if not any(re.search(r"[XxZ]|[-+]\d", pattern) for pattern in patterns):
            moment = f"CASE WHEN NOT {x} RLIKE '(^|[^0-9A-Za-z])[-+][0-9]{{4}}' THEN {moment} END"
        usual = ""
    else:
        # Spark alone would take '2024' for a date, and '2024-01-01 junk' too.
        to = "timestamp_ntz" if target == DATE else target
        # It would also drop what is finer than a microsecond, and the zone of a time that is to have none.
        dropped = "[.][0-9]{6}0*[1-9]" + ("|:[0-9.]+ *[^0-9:. ]" if target == TIMESTAMP_NTZ else "")
        is_whole = f"{x} RLIKE '^ *[0-9]{{4}}-[0-9][0-9]?-[0-9]' AND NOT {x} RLIKE '{dropped}'"
        moment = f"CASE WHEN {is_whole} THEN try_cast({x} AS {to}) END"
        usual = f"WHEN octet_length({x}) = {10 if target == DATE else 19} THEN try_cast({x} AS {target})"
    fits = f"CAST({moment} AS string) LIKE '% 00:00:00'" if target == DATE else "true"
    return f"CASE {usual} WHEN {fits} THEN CAST({moment} AS {target}) END"


def _array(c: _Conversion) -> str:
    item = f"item{len(str(c.source))}"
    converted, is_misfit = c.of_part(item, c.source.element, c.target.element)
    return _unless(is_misfit, f"exists({c.x}, {item} -> {is_misfit})", f"transform({c.x}, {item} -> {converted})")


def _map(c: _Conversion) -> str:
    if c.source.children[0].type != c.target.children[0].type:  # Two keys could become one.
        return f"CAST(NULL AS {c.target})"
    item = f"item{len(str(c.source))}"
    converted, is_misfit = c.of_part(item, c.source.element, c.target.element)
    has_misfit = f"exists(map_values({c.x}), {item} -> {is_misfit})"
    return _unless(is_misfit, has_misfit, f"transform_values({c.x}, (key_of_{item}, {item}) -> {converted})")


def _unless(is_misfit: str, has_misfit: str, converted: str) -> str:
    return converted if is_misfit == "false" else f"CASE WHEN NOT {has_misfit} THEN {converted} END"


def _struct(c: _Conversion) -> str:
    # By name: Spark's own cast would pair the fields by position.
    if lost := [child.name for child in c.source.children if not find(c.target.children, child.name)]:
        raise DataError(
            f"The source has the nested field '{lost[0]}', which {c.target} lacks.",
            cure="To add it, set target.on_schema_change: evolve, and name it in any data_type of its column.",
        )
    fields, faults = [], []
    for wanted in c.target.children:
        given = find(c.source.children, wanted.name)
        value, is_misfit = c.of_part(f"{c.x}.{quote(wanted.name)}", given.type if given else VOID, wanted.type)
        fields.append(f"{literal(wanted.name)}, {value}")
        faults += [is_misfit] if is_misfit != "false" else []
    return f"CASE WHEN {c.x} IS NOT NULL AND NOT {any_of(faults)} THEN named_struct({', '.join(fields)}) END"


def _family(type_: Type) -> str:
    return "integer" if type_.is_integer else "moment" if type_.is_temporal else type_.kind


# Sources, targets, and the SQL that converts what it can without loss. Any other value can become text, and no more.
_TABLE: tuple[tuple[str, str, Callable[[_Conversion], str]], ...] = (
    ("string", "integer decimal float double", _text_to_number),
    ("string", "moment", _text_to_time),
    ("string", "boolean", lambda c: c.cast),
    ("string", "binary", _text_to_bytes),
    ("binary", "string", lambda c: f"try_validate_utf8({c.x})"),
    ("integer decimal float double boolean", "integer boolean", _if_it_casts_back),
    ("integer boolean", "float double", _if_it_casts_back),
    ("boolean", "decimal", _if_it_casts_back),
    ("integer decimal float double", "decimal", _number_to_decimal),
    ("decimal float", "double", _number_to_double),
    ("decimal double", "float", _number_to_float),
    ("moment", "moment", _time_to_time),
    ("array", "array", _array),
    ("map", "map", _map),
    ("struct", "struct", _struct),
)
_CONVERSIONS = {(a, b): rule for sources, targets, rule in _TABLE for a in sources.split() for b in targets.split()}
