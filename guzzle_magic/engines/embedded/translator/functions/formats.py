"""What the functions for JSON and CSV share: their schemas, and their spelling of numbers and times."""

from __future__ import annotations

import re
from collections.abc import Mapping

from guzzle_magic.engines.embedded.translator.casts import cast
from guzzle_magic.engines.embedded.translator.functions.date_parsing import parsed
from guzzle_magic.engines.embedded.translator.functions.date_patterns import formatted
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall
from guzzle_magic.engines.embedded.translator.values import Value, refuse, reusing
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.types import DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type

Options = Mapping[str, str]

TIME_OPTIONS = {DATE: "dateformat", TIMESTAMP: "timestampformat", TIMESTAMP_NTZ: "timestampntzformat"}
_WRITTEN_AS = {TIMESTAMP: "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", TIMESTAMP_NTZ: "yyyy-MM-dd'T'HH:mm:ss.SSS"}


def schema_argument(call: SqlCall) -> Type:
    schema = call.text(1)
    refusal = UnsupportedSql(f"{call.name} with the schema '{schema}'")
    try:
        type_ = parse_type(schema if re.match(r"(?i)\s*(struct|array|map)\s*<", schema) else f"struct<{schema}>")
    except SqlError as error:
        raise refusal from error
    if types.find(type_.children, "_corrupt_record"):  # Spark fills it with the text that it could not read.
        raise refusal
    return type_


def reading_options(call: SqlCall, *others: str) -> Options:
    options = call.options(2, "mode", *TIME_OPTIONS.values(), *others)
    if options.get("mode", "permissive").lower() != "permissive":
        raise UnsupportedSql(f"{call.name} in the mode {options['mode']}")
    return options


def read_time(text: str, type_: Type, options: Options) -> str:
    """A date or timestamp, or NULL."""
    if (pattern := options.get(TIME_OPTIONS[type_])) is not None:
        moment = parsed(text, pattern, TIMESTAMP_NTZ if type_ == DATE else type_, or_null=True)
        return cast(moment, type_).sql
    if type_ == TIMESTAMP_NTZ:  # Unlike a cast, Spark's readers then reject a zone.
        raise UnsupportedSql("reading a timestamp_ntz without timestampNTZFormat")
    moment = cast(Value(text, STRING), type_, or_null=True)
    return f"coalesce({moment.sql}, CASE WHEN contains({text}, 'GMT') THEN {refuse('this time with GMT')} END)"


def written(value: Value, options: Options) -> str:
    """A value that is not nested, as text."""
    type_ = value.type
    if type_.is_temporal and (pattern := options.get(TIME_OPTIONS[type_], _WRITTEN_AS.get(type_))) is not None:
        if type_ != TIMESTAMP and re.search("[XxZVz]" if type_ != DATE else "[XxZVzHhkKmsSa]", pattern):
            raise UnsupportedSql(f"writing a {type_} by the pattern '{pattern}'")
        return formatted(value.sql, pattern).sql
    text = cast(value, STRING).sql
    if type_.is_decimal and type_.scale > 6:  # Java writes the smallest with an exponent.
        return reusing(text, lambda x: _small_decimal(x, type_.scale))
    return text


def _small_decimal(text: str, scale: int) -> str:
    digits = f"coalesce(nullif(ltrim({text}, '-0.'), ''), '0')"
    mantissa = f"if({text}[1] = '-', '-', '') || rtrim({digits}[1] || '.' || {digits}[2:], '.')"
    return (
        f"if(starts_with(ltrim({text}, '-'), '0.000000'), {mantissa} || 'E' || length({digits}) - {scale + 1}, {text})"
    )
