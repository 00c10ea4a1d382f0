"""The column types that SQL databases share, as Spark's and back. Each vendor adds its own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from guzzle_magic.sql import types
from guzzle_magic.sql.types import STRING, Type

ANY_NUMBER = types.decimal(38, 18)
"""For a NUMERIC without a precision, as in Spark, unless its values need another."""
SECONDS = "extract(SECOND FROM @)"
STANDARD_UUID = (
    "regexp_replace(lower(regexp_replace(@, '[{}-]', '')), '^(.{8})(.{4})(.{4})(.{4})(.{12})$', '$1-$2-$3-$4-$5')"
)


def number_type(precision: int | None, scale: int | None) -> Type:
    if precision is None:
        return ANY_NUMBER
    fits = 0 <= (scale or 0) <= precision <= types.MAX_PRECISION
    return types.decimal(precision, scale or 0) if fits else STRING


def spark_type_of(declared: Any) -> Type:
    """What Spark has no type for is text."""
    match declared:
        case sa.Boolean():
            return types.BOOLEAN
        case sa.Float():
            return types.DOUBLE
        case sa.Numeric():  # Before Integer, since Oracle's NUMBER is both.
            return number_type(declared.precision, declared.scale)
        case sa.Integer():
            return types.BIGINT
        case sa.DateTime():
            return types.TIMESTAMP if declared.timezone else types.TIMESTAMP_NTZ
        case sa.Date():
            return types.DATE
        case sa.types._Binary():
            return types.BINARY
        case sa.String():
            return replace(STRING, max_length=declared.length)
    return STRING


def database_type_of(type_: Type) -> Any:
    if type_.is_decimal:
        return sa.Numeric(type_.precision, type_.scale)
    return {
        types.BOOLEAN: sa.Boolean(),
        types.TINYINT: sa.SmallInteger(),
        types.SMALLINT: sa.SmallInteger(),
        types.INT: sa.Integer(),
        types.BIGINT: sa.BigInteger(),
        types.FLOAT: sa.REAL(),
        types.DOUBLE: sa.Double(),
        types.DATE: sa.Date(),
        types.TIMESTAMP: sa.DateTime(timezone=True),
        types.TIMESTAMP_NTZ: sa.DateTime(),
        types.BINARY: sa.LargeBinary(),
    }.get(type_, sa.Text())


def with_seconds(seconds: str) -> str:
    """Spark SQL for the timestamp `@` with other seconds, which are given as an expression of SECONDS."""
    return f"timestampadd(MICROSECOND, CAST(({seconds} - {SECONDS}) * 1000000 AS int), @)"
