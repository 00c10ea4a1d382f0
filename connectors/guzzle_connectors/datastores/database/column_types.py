"""A database's column types as Spark's, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from guzzle_magic.sql import types
from guzzle_magic.sql.quoting import literal
from guzzle_magic.sql.types import STRING, Column, Type

ANY_NUMBER = types.decimal(38, 18)
"""For a NUMERIC without a precision, as in Spark, unless its values need another."""
SQLITE_DIGITS = 15


def number_type(precision: int | None, scale: int | None) -> Type:
    if precision is None:
        return ANY_NUMBER
    fits = 0 <= (scale or 0) <= precision <= types.MAX_PRECISION
    return types.decimal(precision, scale or 0) if fits else STRING


def spark_type_of(declared: Any, kind: str) -> Type:
    """What Spark has no type for is text."""
    match declared:
        case sa.Boolean():
            return types.BOOLEAN
        case sa.Integer() if kind != "postgresql" or isinstance(declared, sa.BigInteger):
            return types.BIGINT
        case sa.Integer():
            return types.SMALLINT if isinstance(declared, sa.SmallInteger) else types.INT
        case sa.Float():
            return types.FLOAT if kind == "postgresql" and isinstance(declared, sa.REAL) else types.DOUBLE
        case sa.Numeric():
            return number_type(declared.precision, declared.scale)
        case sa.DateTime():
            return types.TIMESTAMP if declared.timezone else types.TIMESTAMP_NTZ
        case sa.Date():
            return types.DATE
        case sa.LargeBinary() | sa.BINARY() | sa.VARBINARY():
            return types.BINARY
        case sa.String() if kind != "sqlite":
            return replace(STRING, max_length=declared.length)
    return STRING


def column_of(stored: sa.Column[Any], kind: str) -> Column:
    declared: Any = stored.type
    column, digits = Column(stored.name, spark_type_of(declared, kind)), getattr(declared, "precision", None)
    if isinstance(declared, sa.Uuid) and kind == "postgresql":
        bare, groups = "lower(regexp_replace(@, '[{}-]', ''))", "^(.{8})(.{4})(.{4})(.{4})(.{12})$"
        return replace(column, as_stored=f"regexp_replace({bare}, '{groups}', '$1-$2-$3-$4-$5')")
    if isinstance(declared, sa.DateTime) and digits in range(6):
        change = f"(round(extract(SECOND FROM @), {digits}) - extract(SECOND FROM @)) * 1000000"
        return replace(column, as_stored=f"timestampadd(MICROSECOND, CAST({change} AS int), @)")
    if kind == "sqlite" and column.type.is_decimal and (digits or 0) > (SQLITE_DIGITS if declared.scale else 18):
        used = "length(regexp_replace(regexp_replace(CAST(@ AS string), '[-.]', ''), '^0+|0+$', ''))"
        why = literal(f"{stored.name}: SQLite would round a number of more than {SQLITE_DIGITS} digits. Make it text.")
        return replace(column, as_stored=f"CASE WHEN {used} > {SQLITE_DIGITS} THEN raise_error({why}) ELSE @ END")
    return column


def database_type_of(type_: Type, kind: str) -> Any:
    if type_.is_decimal:
        # SQLite would keep a longer number as a float.
        is_too_long = kind == "sqlite" and type_.precision > SQLITE_DIGITS
        return sa.Text() if is_too_long else sa.Numeric(type_.precision, type_.scale)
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
