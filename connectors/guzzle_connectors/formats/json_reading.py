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

from guzzle_connectors.formats.headed import MAX_COLUMNS
from guzzle_connectors.formats.text import open_text, read_chunks
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Expectations, Malformed, SourceFile, column_key, path_steps
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import ArrowStream, from_numpy
from guzzle_magic.sql.translation.coercion import holding_both
from guzzle_magic.sql.translation.values import duckdb_type, string
from guzzle_magic.sql.types import BIGINT, STRING, VOID, Column, Schema, Type

MAX_DOCUMENT_CHARACTERS = 500_000_000
DEEPEST = 50
_SCALARS = {"NULL": VOID, "BOOLEAN": types.BOOLEAN, "BIGINT": BIGINT, "UBIGINT": BIGINT, "DOUBLE": types.DOUBLE}
_ALL_BUT_BRACKETS = r'(?:"(?:[^"\\]|\\.)*"|[^"\[\]{}])+'
_TRIMMED = "trim(text, e' \\t\\r\\n')"
_IS_OBJECT = "(regexp_matches(text, '^\\s*\\{') AND json_valid(text))"


@dataclass(frozen=True)
class JsonReading:
    file: SourceFile
    expected: Expectations
    is_document: bool
    root_path: str | None = None

    def find_schema(self) -> Schema:
        """From every record, so that a key that appears late is not lost."""
        query = f"SELECT coalesce(json_group_structure(text::JSON), 'null') FROM records WHERE {_IS_OBJECT}"
        structures = (json.loads(self._query(query, records)[0][0].as_py()) for records in self.records())
        found = reduce(holding_both, (_type_of(s) for s in structures if isinstance(s, dict) and s), VOID).children
        for bad in (bad for records in (() if found else self.records()) for bad in self._malformed(records)):
            what = f"No record is a JSON object. Record {bad.position} is: {bad.text[:80]}"
            raise DataError(what, where=self.file.name, cure="Check `format` and root_path.")
        if len(found) > MAX_COLUMNS:
            raise DataError(f"The objects have more than {MAX_COLUMNS:,} different keys.", where=self.file.name)
        is_text = {key for key, type_ in self.expected.columns.items() if type_ == STRING}
        return tuple(Column(c.name, STRING) if column_key(c.name) in is_text else c for c in found)

    def batches(self, schema: Schema) -> Iterator[Batch]:
        structure = string(json.dumps(_structure(types.struct(schema)) if schema else {"": "VARCHAR"}))
        for records in self.records():
            rows = self._query(
                f"SELECT position, unnest(json_transform(text, {structure})) FROM records WHERE {_IS_OBJECT}", records
            )
            malformed = self._malformed(records) if rows.num_rows < records.num_rows else []
            positions, *columns = (column.combine_chunks() for column in rows.columns)
            yield Batch(
                columns,
                np.frombuffer(positions.buffers()[1] or b"", np.int64, len(positions)),
                malformed,
                records.nbytes,
            )

    def _malformed(self, records: pa.Table) -> list[Malformed]:
        others = f"SELECT position, {_TRIMMED} FROM records WHERE NOT {_IS_OBJECT} AND {_TRIMMED} <> ''"
        found = zip(*(column.to_pylist() for column in self._query(others, records).columns), strict=True)
        return [Malformed(position, text, "not a JSON object") for position, text in found]

    def records(self) -> Iterator[pa.Table]:
        """Each record's text and position."""
        first = 1
        for texts in self._documents() if self.is_document else self._lines():
            self._refuse_deep_nesting(texts)
            texts = self._with_exact_numbers(texts)
            if self.is_document or self.root_path:
                texts = self._elements(texts, first)
            first += texts.num_rows
            yield texts

    def _lines(self) -> Iterator[pa.Table]:
        first = 1
        for chunk in read_chunks(self.file, self.expected.charset):
            data = chunk.encode() + b"\n"
            lines = _numbered(data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1, first)
            first += lines.num_rows
            yield lines

    def _documents(self) -> Iterator[pa.Table]:
        with open_text(self.file, self.expected.charset) as stream:
            text = stream.read(MAX_DOCUMENT_CHARACTERS + 1)
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise DataError(
                "The document is larger than 500 MB.", where=self.file.name, cure="Write one object per line."
            )
        data = text.encode()
        document = _numbered(data, np.array([len(data)]), 1)
        if not self._query("SELECT json_valid(text) FROM records", document)[0][0].as_py():
            raise self._syntax_error(text)
        yield document

    def _elements(self, documents: pa.Table, first: int) -> pa.Table:
        """The records at the root path. A line that is no JSON is passed on, to be reported."""
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{json.dumps(step, ensure_ascii=False)}"
            for step in path_steps(self.root_path or "")
        )
        path = "$" + "".join(steps)
        lacking = f"SELECT 1 FROM records WHERE if(json_valid(text), NOT json_exists(text, {string(path)}), false)"
        if self.root_path and self._query(lacking, documents).num_rows:
            raise DataError(
                f"A document has nothing at '{self.root_path}'.", where=self.file.name, cure="Check root_path."
            )
        elements = f"""CASE WHEN NOT json_valid(text) THEN [text]
                            WHEN json_type(text, {string(path)}) IN ('ARRAY', 'NULL')
                                 THEN json_extract(text, {string(path + "[*]")})::VARCHAR[]
                            ELSE [json_extract(text, {string(path)})::VARCHAR] END"""
        numbered = f"SELECT text, row_number() OVER () + {first - 1} AS position"
        return self._query(f"{numbered} FROM (SELECT unnest({elements}) AS text FROM records)", documents)

    def _refuse_deep_nesting(self, records: pa.Table) -> None:
        # Few records have that many brackets, so few need their strings taken out.
        _, offsets, data = records["text"].chunk(0).buffers()
        characters = np.frombuffer(data, np.uint8)
        openings = np.flatnonzero((characters == ord("[")) | (characters == ord("{")))
        if np.diff(openings.searchsorted(np.frombuffer(offsets, np.int32))).max() <= DEEPEST:
            return
        bare = f"regexp_replace(text, {string(_ALL_BUT_BRACKETS)}, '', 'g')"
        suspects = f"SELECT {bare} FROM records WHERE json_valid(text)"
        marks = np.frombuffer("".join(self._query(suspects, records)[0].to_pylist()).encode(), np.uint8)
        if np.where(np.isin(marks, list(b"[{")), 1, -1).cumsum().max(initial=0) > DEEPEST:
            what = f"Values are nested more than {DEEPEST} deep."
            raise DataError(what, where=self.file.name, cure="Check that the file is meant to be data.")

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
        except RecursionError:
            pass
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
    if type_.kind == "array":
        return [_structure(type_.element)]
    return "NULL" if type_ == VOID else duckdb_type(type_)
