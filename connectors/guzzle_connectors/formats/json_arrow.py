"""Parses regular JSON with Arrow, which is fast and strict, but all or nothing."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from guzzle_connectors.formats.text import cut_at
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_schema, spark_type
from guzzle_magic.sql.types import STRING, VOID, Column, Schema, Type

SAMPLE_LINES = 200
BLOCK_BYTES = 2**19


def line_bytes(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all the lines, and where each starts and the last one ends."""
    _, offsets, data = lines.buffers()
    bounds = np.frombuffer(offsets, np.int32)[lines.offset : lines.offset + len(lines) + 1]
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def array_objects(document: bytes) -> pa.Array | None:
    """A valid document's elements, a line each, if it is an array of objects. DuckDB takes four times as long."""
    import pyarrow.compute as pc

    unescaped = document.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in document else document
    data = np.frombuffer(unescaped, np.uint8)
    braces = data | 0x20  # Brackets differ from braces by one bit.
    marks = np.flatnonzero((braces == ord("{")) | (braces == ord("}")))
    marks = marks[np.flatnonzero(data == ord('"')).searchsorted(marks) % 2 == 0]
    opens = braces[marks] == ord("{")
    depths = np.where(opens, 1, -1).cumsum()
    edges = (marks + ~opens)[depths - opens == 1]
    pieces = cut_at(document.replace(b"\n", b" ").replace(b"\r", b" "), np.append(edges, len(document)))
    if not pc.all(pc.match_substring_regex(pieces[::2], r"^\s*[\[,\]]\s*$")).as_py():
        return None
    return pc.binary_join_element_wise(pieces[1::2], "\n", "")


def sampled_type(lines: pa.Array) -> Type:
    rows = _parse(lines, arrow_json.ParseOptions())
    return _as_written(spark_type(pa.struct(rows.schema))) if rows is not None and rows.num_columns else VOID


def parsed_as(lines: pa.Array, schema: Schema) -> pa.RecordBatch | None:
    """None unless each line is one object, with no other keys or types than the schema's."""
    options = arrow_json.ParseOptions(arrow_schema(schema), unexpected_field_behavior="error")
    return _parse(lines, options) if schema else None


def _parse(lines: pa.Array, options: arrow_json.ParseOptions) -> pa.RecordBatch | None:
    data, bounds = line_bytes(lines)
    # Arrow pays no heed to line ends, but no JSON value can go on from `}` to `{`.
    if not len(lines) or (data[bounds[:-1]] != ord("{")).any() or (data[bounds[1:] - 2] != ord("}")).any():
        return None
    block_size = BLOCK_BYTES + int(np.diff(bounds).max())
    reading = arrow_json.ReadOptions(use_threads=False, block_size=block_size)
    try:
        rows = arrow_json.read_json(pa.BufferReader(data), reading, options)
        rows.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    return rows.combine_chunks().to_batches()[0] if rows.num_rows == len(lines) else None


def _as_written(guess: Type) -> Type:
    """Arrow takes text for timestamps."""
    if guess.kind == "array":
        return types.array(_as_written(guess.element))
    if guess.kind == "struct":
        return types.struct(Column(child.name, _as_written(child.type)) for child in guess.children)
    return STRING if guess.is_temporal else guess
