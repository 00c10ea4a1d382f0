"""Casts of a file's columns that Arrow does faster than SQL."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

# pyarrow.compute offers the same two, but first spends as long as a small job takes on writing its docstrings.
from pyarrow._compute import CastOptions, call_function

from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import DATE, DOUBLE, STRING, TIMESTAMP, Type

DOUBLE_DIGITS = 15


def widen(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """To a type that holds other files' values too."""
    if values.type == type_:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), type_)
    # Older Arrow releases cannot pair a struct's fields by name.
    if pa.types.is_struct(values.type) and pa.types.is_struct(type_):
        given = {field.name.lower(): child for field, child in zip(values.type, values.flatten(), strict=True)}
        children = [widen(given.get(field.name.lower(), pa.nulls(len(values))), field.type) for field in type_]
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=values.is_null())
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
    return None if any(letter in data for letter in letters) else _strictly(texts, type_)


def _strictly(values: pa.Array, type_: Type) -> pa.Array | None:
    try:
        return call_function("cast", [values], CastOptions(arrow_type(type_)))
    except pa.ArrowInvalid:
        return None


def _from_doubles(numbers: pa.Array, type_: Type) -> pa.Array:
    """Those that are exactly the nearest to a short decimal. SQL would find out by way of text."""
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    with np.errstate(all="ignore"):
        units = np.rint(values * 10.0**type_.scale)
        fits = (units / 10.0**type_.scale == values) & (np.abs(units) < 10.0 ** min(type_.precision, DOUBLE_DIGITS))
    if numbers.null_count:
        fits &= numbers.is_valid().to_numpy(zero_copy_only=False)
    low = np.where(fits, units, 0).astype(np.int64)
    buffers = [np.packbits(fits, bitorder="little"), np.column_stack([low, low >> 63])]
    return pa.Array.from_buffers(arrow_type(type_), len(numbers), list(map(pa.py_buffer, buffers)))
