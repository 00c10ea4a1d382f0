"""Turns JSON records into columns: by Arrow where they are regular, and else by DuckDB."""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.headed import MAX_COLUMNS
from guzzle_connectors.formats.json_records import JsonRecords
from guzzle_connectors.formats.json_regular import parsed_as, sampled_type
from guzzle_connectors.formats.text import CHUNK_CHARACTERS
from guzzle_connectors.spool import Spool
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Malformed, column_key
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.translation.coercion import holding_both
from guzzle_magic.sql.translation.values import duckdb_type, string
from guzzle_magic.sql.types import BIGINT, STRING, VOID, Column, Type

_SCALARS = {"NULL": VOID, "BOOLEAN": types.BOOLEAN, "BIGINT": BIGINT, "UBIGINT": BIGINT, "DOUBLE": types.DOUBLE}
_TRIMMED = "trim(text, e' \\t\\r\\n')"
_IS_OBJECT = "(regexp_matches(text, '^\\s*\\{') AND json_valid(text))"

_Parsed = tuple[pa.Table, np.ndarray, int]
"""Rows, their positions, and the bytes that they came from."""


class JsonReading:
    """Finds the schema from every record, so that a key that appears late is not lost, and keeps what it parsed."""

    def __init__(self, records: JsonRecords) -> None:
        self._records, self._found = records, VOID
        self._parsed = Spool(map(self._learn, _ahead(records) if records.file.size > CHUNK_CHARACTERS else records))
        for bad in (bad for chunk in (() if self._found.children else records) for bad in self._malformed(chunk)):
            what = f"No record is a JSON object. Record {bad.position} is: {bad.text[:80]}"
            raise DataError(what, where=records.file.name, cure="Check `format` and root_path.")
        is_text = {key for key, type_ in records.expected.columns.items() if type_ == STRING}
        self.schema = tuple(
            Column(c.name, STRING) if column_key(c.name) in is_text else c for c in self._found.children
        )

    def batches(self) -> Iterator[Batch]:
        chunks = enumerate(self._records)
        for number, parsed in enumerate(self._parsed):
            if parsed and (batch := self._widened(*parsed)):
                yield batch
                continue
            chunk = next(chunk for index, chunk in chunks if index == number)
            parsed = _regular(chunk, types.struct(self.schema))
            yield (parsed and self._widened(*parsed)) or self._irregular(chunk)

    def _learn(self, chunk: pa.RecordBatch) -> _Parsed | None:
        guess = self._found if self._found.children else sampled_type(chunk["text"])
        if (parsed := _regular(chunk, guess)) is None:
            query = f"SELECT coalesce(json_group_structure(text::JSON), 'null') FROM records WHERE {_IS_OBJECT}"
            structure = json.loads(self._records.query(query, chunk)[0][0].as_py())
            guess = holding_both(
                self._found, _type_of(structure) if structure and isinstance(structure, dict) else VOID
            )
        if len(guess.children) > MAX_COLUMNS:
            raise DataError(
                f"The objects have more than {MAX_COLUMNS:,} different keys.", where=self._records.file.name
            )
        self._found = guess
        return parsed

    def _widened(self, rows: pa.Table, positions: np.ndarray, size: int) -> Batch | None:
        """None where later records have changed a type, so that these must be parsed again."""
        given, columns = dict(zip(rows.column_names, rows.columns, strict=True)), []
        for field in arrow_schema(self.schema):
            values = given[field.name].combine_chunks() if field.name in given else pa.nulls(len(rows))
            if values.null_count == len(rows):
                values = pa.nulls(len(rows), field.type)
            elif (values.type, field.type) == (pa.int64(), pa.string()):
                values = values.cast(field.type)
            elif values.type != field.type:
                return None
            columns.append(values)
        return Batch(columns, positions, file_bytes=size)

    def _irregular(self, chunk: pa.RecordBatch) -> Batch:
        structure = string(json.dumps(_structure(types.struct(self.schema)) if self.schema else {"": "VARCHAR"}))
        rows = self._records.query(
            f"SELECT position, unnest(json_transform(text, {structure})) FROM records WHERE {_IS_OBJECT}", chunk
        )
        malformed = self._malformed(chunk) if rows.num_rows < chunk.num_rows else []
        positions, *columns = (column.combine_chunks() for column in rows.columns)
        return Batch(columns, _as_numpy(positions), malformed, chunk.nbytes)

    def _malformed(self, chunk: pa.RecordBatch) -> list[Malformed]:
        others = f"SELECT position, {_TRIMMED} FROM records WHERE NOT {_IS_OBJECT} AND {_TRIMMED} <> ''"
        found = zip(*(column.to_pylist() for column in self._records.query(others, chunk).columns), strict=True)
        return [Malformed(position, text, "not a JSON object") for position, text in found]


def _ahead(records: JsonRecords) -> Iterator[pa.RecordBatch]:
    """Reads the next chunk while this one is parsed."""
    chunks = iter(records)
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(lambda: next(chunks, None))
        while (chunk := following.result()) is not None:
            following = pool.submit(lambda: next(chunks, None))
            yield chunk


def _regular(chunk: pa.RecordBatch, record: Type) -> _Parsed | None:
    rows = parsed_as(chunk["text"], record.children)
    return None if rows is None else (rows, _as_numpy(chunk["position"]), chunk.nbytes)


def _as_numpy(positions: pa.Array) -> np.ndarray:
    return np.frombuffer(positions.buffers()[1] or b"", np.int64, len(positions))


def _type_of(structure: Any) -> Type:
    if isinstance(structure, list):
        return types.array(_type_of(structure[0]))
    if isinstance(structure, dict):
        return types.struct(Column(key, _type_of(value)) for key, value in structure.items()) if structure else STRING
    return _SCALARS.get(structure, STRING)


def _structure(type_: Type) -> Any:
    if type_.kind == "struct":
        return {child.name: _structure(child.type) for child in type_.children}
    if type_.kind == "array":
        return [_structure(type_.element)]
    return "NULL" if type_ == VOID else duckdb_type(type_)
