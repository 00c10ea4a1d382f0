"""Parses JSON records with DuckDB, a few megabytes at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, reduce
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.text import MAX_RECORD_BYTES, open_text, too_long
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Expectations, Malformed, SourceFile, column_key
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import ArrowStream, from_numpy
from guzzle_magic.sql.translation.coercion import holding_both
from guzzle_magic.sql.translation.values import duckdb_type, string
from guzzle_magic.sql.types import BIGINT, STRING, VOID, Column, Schema, Type

MAX_DOCUMENT_CHARACTERS = 500_000_000
MAX_COLUMNS = 10_000
_SCALARS = {"NULL": VOID, "BOOLEAN": types.BOOLEAN, "BIGINT": BIGINT, "UBIGINT": BIGINT, "DOUBLE": types.DOUBLE}
_TRIMMED = "trim(text, e' \\t\\r\\n')"
_IS_OBJECT = "(regexp_matches(text, '^\\s*\\{') AND json_valid(text))"


@dataclass(frozen=True)
class JsonReading:
    file: SourceFile
    expected: Expectations
    is_document: bool

    def find_schema(self) -> Schema:
        """From every record, so that a key that appears late is not lost."""
        query = f"SELECT coalesce(json_group_structure(text::JSON), 'null') FROM records WHERE {_IS_OBJECT}"
        structures = (json.loads(self._query(query, records)[0][0].as_py()) for records in self._records())
        found = reduce(holding_both, (_type_of(s) for s in structures if isinstance(s, dict) and s), VOID).children
        if len(found) > MAX_COLUMNS:
            raise DataError(f"The objects have more than {MAX_COLUMNS:,} different keys.", where=self.file.name)
        is_text = {key for key, type_ in self.expected.columns.items() if type_ == STRING}
        return tuple(Column(c.name, STRING) if column_key(c.name) in is_text else c for c in found)

    def batches(self, schema: Schema) -> Iterator[Batch]:
        structure = string(json.dumps(_structure(types.struct(schema)) if schema else {"": "VARCHAR"}))
        for records in self._records():
            rows = self._query(
                f"SELECT position, unnest(json_transform(text, {structure})) FROM records WHERE {_IS_OBJECT}", records
            )
            malformed = []
            if rows.num_rows < records.num_rows:
                others = f"SELECT position, {_TRIMMED} FROM records WHERE NOT {_IS_OBJECT} AND {_TRIMMED} <> ''"
                found = zip(*(column.to_pylist() for column in self._query(others, records).columns), strict=True)
                malformed = [Malformed(position, text, "not a JSON object") for position, text in found]
            positions, *columns = (column.combine_chunks() for column in rows.columns)
            yield Batch(
                columns,
                np.frombuffer(positions.buffers()[1] or b"", np.int64, len(positions)),
                malformed,
                records.nbytes,
            )

    def _records(self) -> Iterator[pa.Table]:
        with open_text(self.file, self.expected.charset) as text:
            if self.is_document:
                yield self._elements(text.read(MAX_DOCUMENT_CHARACTERS + 1))
                return
            first = 1
            while chunk := text.read(MAX_RECORD_BYTES):
                if len(rest := text.readline(MAX_RECORD_BYTES)) == MAX_RECORD_BYTES:
                    raise too_long(self.file)
                data = f"{chunk}{rest}".removesuffix("\n").encode() + b"\n"
                lines = _numbered(data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1, first)
                first += lines.num_rows
                yield self._with_exact_numbers(lines)

    def _elements(self, text: str) -> pa.Table:
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise DataError(
                "The document is larger than 500 MB.", where=self.file.name, cure="Write one object per line."
            )
        data = text.encode()
        document = _numbered(data, np.array([len(data)]), 1)
        if not self._query("SELECT json_valid(text) FROM records", document)[0][0].as_py():
            raise self._syntax_error(text)
        elements = "unnest(if(json_type(text) = 'ARRAY', json_extract(text, '$[*]'), [text::JSON]))::VARCHAR"
        query = f"SELECT text, row_number() OVER () AS position FROM (SELECT {elements} AS text FROM records)"
        return self._query(query, self._with_exact_numbers(document))

    def _syntax_error(self, text: str) -> DataError:
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            cure = (
                "If it has one object per line, set multiline: false." if error.msg == "Extra data" else "Correct it."
            )
            return DataError(
                f"This is not valid JSON: {error.msg}.", where=f"{self.file.name} line {error.lineno}", cure=cure
            )
        return DataError("This is not valid JSON.", where=self.file.name)

    def _with_exact_numbers(self, records: pa.Table) -> pa.Table:
        """Quotes the rare numbers that neither a bigint nor a double can hold, so that no digit is lost."""
        wants_digits = any(type_ and type_.precision > 15 for type_ in self.expected.columns.values())
        most_digits = 15 if wants_digits else 17
        is_long = f"regexp_matches(text, '[:,\\[]\\s*-?(0\\.0*)?[1-9](\\.?\\d){{{most_digits}}}') AND json_valid(text)"
        suspects = self._query(f"SELECT {is_long} FROM records", records)[0].to_pylist()
        if not any(suspects):
            return records

        def exact(text: str) -> str:
            return json.dumps(
                json.loads(
                    text,
                    parse_int=lambda n: int(n) if len(n) < 21 and -(2**63) <= int(n) < 2**63 else n,
                    parse_float=lambda n: float(n) if _fits_double(n, most_digits) else n,
                ),
                ensure_ascii=False,
            )

        texts = [exact(t) if suspect else t for t, suspect in zip(records["text"].to_pylist(), suspects, strict=True)]
        return records.set_column(0, "text", pa.array(texts, pa.string()))

    def _query(self, sql: str, records: pa.Table) -> pa.Table:
        with _database().cursor() as cursor:
            cursor.register("records", ArrowStream(records.schema, lambda: iter(records.to_batches(4096))))
            try:
                return cursor.sql(sql).to_arrow_table()
            except duckdb.Error as error:
                raise DataError(
                    f"The JSON cannot be read: {str(error).splitlines()[0]}", where=self.file.name
                ) from None


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # Its own database: the engine's threads are waiting for these batches.
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _fits_double(number: str, most_digits: int) -> bool:
    return len(Decimal(number).as_tuple().digits) <= most_digits or Decimal(repr(float(number))) == Decimal(number)


def _numbered(data: bytes, ends: np.ndarray, first: int) -> pa.Table:
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    texts = pa.Array.from_buffers(pa.string(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return pa.Table.from_arrays([texts, from_numpy(np.arange(first, first + len(ends)))], ["text", "position"])


def _type_of(structure: Any) -> Type:
    if isinstance(structure, list):
        return types.array(_type_of(structure[0]))
    if isinstance(structure, dict):
        return types.struct(Column(key, _type_of(value)) for key, value in structure.items()) if structure else STRING
    return _SCALARS.get(structure, STRING)


def _structure(type_: Type) -> Any:
    if type_.kind == "struct":
        return {child.name: _structure(child.type) for child in type_.children}
    return [_structure(type_.element)] if type_.kind == "array" else duckdb_type(type_)
