"""Gives the cells of a MySQL result, which are all text, the types of its column definitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG

from guzzle_connectors.datastores.database.column_types import number_type
from guzzle_connectors.datastores.database.rows import Columns, ResultSet
from guzzle_magic.plugins.engines import PROBLEM, RECORD
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import Schema, Type

UNSIGNED_BIGINT = types.decimal(20, 0)
DECIMALS = (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL)
_BINARY_CHARSET = 63
_TYPES = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG), types.BIGINT),
    **dict.fromkeys((FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR), types.BIGINT),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), types.TIMESTAMP_NTZ),
    **dict.fromkeys((FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE), types.DATE),
    **dict.fromkeys((FIELD_TYPE.TIME, FIELD_TYPE.JSON, FIELD_TYPE.NULL), types.STRING),
    FIELD_TYPE.FLOAT: types.FLOAT,
    FIELD_TYPE.DOUBLE: types.DOUBLE,
}


def sent_type(field: Any) -> Type:
    """The type of a column as the server sends it. A TIMESTAMP is then a time in the session's zone."""
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code in DECIMALS:
        return number_type(field.length - bool(field.scale) - (not is_unsigned), field.scale)
    if field.type_code == FIELD_TYPE.LONGLONG and is_unsigned:
        return UNSIGNED_BIGINT
    return _TYPES.get(field.type_code, types.BINARY if field.charsetnr == _BINARY_CHARSET else types.STRING)


def bits_type(bits: int) -> Type:
    return types.BOOLEAN if bits == 1 else types.BIGINT if bits < 64 else UNSIGNED_BIGINT


def typed_rows(schema: Schema, blocks: Iterable[Columns]) -> ResultSet:
    return ResultSet((*schema, PROBLEM, RECORD), (_typed_block(schema, block) for block in blocks))


def _typed_block(schema: Schema, block: Columns) -> Columns:
    """A row with a date that does not exist, such as 0000-00-00, has a PROBLEM and a NULL in its place."""
    cells = [
        values if column.type == types.BINARY else values.cast(pa.string()) if column.type == types.STRING
        else values.view(pa.string())
        for column, values in zip(schema, block, strict=True)
    ]  # fmt: skip
    typed, problem = [], pa.nulls(len(block[0]))
    for column, texts in zip(schema, cells, strict=True):
        try:
            typed.append(_cast(texts, column.type))
        except pa.ArrowInvalid:
            if not column.type.is_temporal:
                raise
            is_invalid = _are_no_dates(texts)
            typed.append(_cast(pc.if_else(is_invalid, None, texts), column.type))
            message = pc.binary_join_element_wise(f"{column.name}: '", texts, f"' is not a valid {column.type}", "")
            problem = pc.coalesce(problem.cast(pa.string()), pc.if_else(is_invalid, message, None))
    return [*typed, problem, problem if problem.type == pa.null() else _records(cells, problem)]


def _cast(texts: pa.Array, type_: Type) -> pa.Array:
    if not type_.is_temporal:
        return texts.cast(arrow_type(type_))
    values = texts.cast(arrow_type(types.TIMESTAMP_NTZ if type_ == types.TIMESTAMP else type_))
    if pc.less(pc.min(values), pa.scalar(date.min).cast(values.type)).as_py():
        raise pa.ArrowInvalid("the year 0")
    return values.view(arrow_type(type_))  # An instant has been selected as its time in UTC.


def _are_no_dates(texts: pa.Array) -> pa.Array:
    days = pc.utf8_slice_codeunits(texts, 0, len("2000-01-01"))
    invalid = [day for day in days.unique().drop_null().to_pylist() if not _is_date(day)]
    return pc.is_in(days, pa.array(invalid, pa.string()))


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False


def _records(cells: Sequence[pa.Array], problem: pa.Array) -> pa.Array:
    """The text of the rows that have a problem, for the reject table."""
    texts = (values for values in cells if values.type == pa.string())
    return pc.if_else(problem.is_valid(), pc.binary_join_element_wise(*texts, ",", null_handling="replace"), None)
