"""Casts of a file's columns that Arrow does faster than SQL."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

# Importing these from pyarrow.compute would take as long as a small job.
from pyarrow._compute import CastOptions, call_function

from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import DATE, DOUBLE, STRING, TIMESTAMP, Type

DOUBLE_DIGITS = 15


def widen(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Casts a file's column to the type that it shares with the other files."""
    if values.type == type_:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), type_)
    # Older Arrow releases cannot pair a struct's fields by name.
    if pa.types.is_struct(values.type) and pa.types.is_struct(type_):
        given = {field.name.lower(): child for field, child in zip(values.type, values.flatten(), strict=True)}
        children = [widen(given.get(field.name.lower(), pa.nulls(len(values))), field.type) for field in type_]
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=values.is_null())
    if pa.types.is_map(values.type) and pa.types.is_map(type_):
        values = pa.concat_arrays([values]) if values.offset else values
        fields = [type_.key_field, type_.item_field]
        parts = [widen(part, field.type) for part, field in zip(values.values.flatten(), fields, strict=True)]
        entries = pa.StructArray.from_arrays(parts, fields=fields)
        return pa.Array.from_buffers(type_, len(values), values.buffers()[:2], children=[entries])
    if pa.types.is_list(values.type) and pa.types.is_list(type_):
        values = pa.concat_arrays([values]) if values.offset else values
        elements = widen(values.values, type_.value_type)
        return pa.Array.from_buffers(type_, len(values), values.buffers()[:2], children=[elements])
    if pa.types.is_duration(values.type):  # As text, a bare count would lose its unit.
        parts = [call_function("cast", [values], CastOptions(type_)), pa.scalar(values.type.unit), pa.scalar(" ")]
        return call_function("binary_join_element_wise", parts)
    # Delta keeps microseconds. Any other loss is an error.
    return call_function("cast", [values], CastOptions(type_, allow_time_truncate=True))


def can_preparse(source: Type, target: Type) -> bool:
    if source == DOUBLE:
        return target.is_decimal and target.scale <= DOUBLE_DIGITS
    if source.is_integer:
        return target.is_integer and target != source
    return source == STRING and (target.is_integer or target.is_decimal or target in (DOUBLE, DATE, TIMESTAMP))


def preparse(values: pa.Array, type_: Type) -> pa.Array:
    """The values that surely fit the type, and NULL for any that are left to the checks."""
    if values.null_count == len(values):
        parsed = None
    elif values.type == pa.float64():
        parsed = _from_doubles(values, type_)
    else:
        parsed = _from_texts(values, type_) if values.type == pa.string() else _strictly(values, type_)
    return pa.nulls(len(values), arrow_type(type_)) if parsed is None else parsed


def _from_texts(texts: pa.Array, type_: Type) -> pa.Array | None:
    """Arrow's casts are strict and three times as fast as the checks' SQL, but all or nothing."""
    # Arrow would take 0x10 for sixteen, and 1e999 for infinity.
    letters = (b"x", b"X") if type_.is_integer else (b"e", b"E") if type_.is_numeric else ()
    data = texts.buffers()[2].to_pybytes() if letters else b""
    parsed = None if any(letter in data for letter in letters) else _strictly(texts, type_)
    return _without(parsed, _may_have_lost_digits(texts, parsed)) if parsed is not None and type_ == DOUBLE else parsed


def without_codes(texts: pa.Array, parsed: pa.Array) -> pa.Array:
    """Sets NULL for codes such as 007 or +44, so that the SQL checks decide about them."""
    if texts.type != pa.string() or pa.types.is_temporal(parsed.type) or parsed.null_count == len(parsed):
        return parsed
    offsets, data = _offsets(texts), np.frombuffer(texts.buffers()[2], np.uint8)
    first = data.take(offsets[:-1], mode="clip")
    rows = np.flatnonzero(first <= ord("0"))  # Signs come before the digits.
    starts = offsets[rows] + (first[rows] == ord("-"))
    has_more = (starts + 1 < offsets[rows + 1]) & (data.take(starts + 1, mode="clip") != ord("."))
    is_padded = (data.take(starts, mode="clip") == ord("0")) & has_more
    return _without(parsed, rows[is_padded | (first[rows] == ord("+"))])


def _may_have_lost_digits(texts: pa.Array, doubles: pa.Array) -> np.ndarray:
    """The rows with more than 17 digits, or beyond the integers that a double has without gaps."""
    lengths = np.diff(_offsets(texts))
    rows = np.flatnonzero(lengths > DOUBLE_DIGITS)
    values = np.frombuffer(doubles.buffers()[1], np.float64, len(doubles), 8 * doubles.offset)[rows]
    with np.errstate(all="ignore"):
        leading_zeros = np.maximum(-np.floor(np.log10(np.abs(values))), 0)
    digits = lengths[rows] - (values < 0) - len(".") - leading_zeros
    return rows[(digits > 17) | (np.abs(values) >= 2**53)]


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def _without(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """With NULL in those rows."""
    if not len(rows):
        return values
    is_dropped = np.zeros(len(values), bool)
    is_dropped[rows] = True
    return values.take(pa.array(np.arange(len(values)), mask=is_dropped))


def _strictly(values: pa.Array, type_: Type) -> pa.Array | None:
    try:
        return call_function("cast", [values], CastOptions(arrow_type(type_)))
    except pa.ArrowInvalid:
        return None


def _from_doubles(numbers: pa.Array, type_: Type) -> pa.Array:
    """Casts the doubles that stand exactly for a short decimal, and gives NULL for the others."""
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    with np.errstate(all="ignore"):
        units = np.rint(values * 10.0**type_.scale)
        fits = (units / 10.0**type_.scale == values) & (np.abs(units) < 10.0 ** min(type_.precision, DOUBLE_DIGITS))
    if numbers.null_count:
        fits &= numbers.is_valid().to_numpy(zero_copy_only=False)
    low = np.where(fits, units, 0).astype(np.int64)
    buffers = [np.packbits(fits, bitorder="little"), np.column_stack([low, low >> 63])]
    return pa.Array.from_buffers(arrow_type(type_), len(numbers), list(map(pa.py_buffer, buffers)))
