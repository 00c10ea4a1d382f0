"""Turns JSON records into columns: by Arrow where they are regular, and else by DuckDB."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.header_detection import MAX_COLUMNS
from guzzle_connectors.formats.json_arrow import SAMPLE_LINES, parsed_as, sampled_type
from guzzle_connectors.formats.json_records import HAS_LONG_NUMBERS, JsonRecords
from guzzle_connectors.spool import Spool
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Malformed
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_schema, tuples_of
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.duckdb_quoting import duckdb_type, string
from guzzle_magic.sql.types import BIGINT, STRING, VOID, Column, Type
from guzzle_magic.system.threads import map_ahead

MAX_NESTED_KEYS = 1000
_SCALARS = {"NULL": VOID, "BOOLEAN": types.BOOLEAN, "BIGINT": BIGINT, "UBIGINT": BIGINT, "DOUBLE": types.DOUBLE}
_TRIMMED = "trim(text, e' \\t\\r\\n')"
_LONG_INTEGERS_AS_TRUE = r"regexp_replace(text, '([:,\[]\s*)-?\d{16,}(\s*[,\]}])', '\1true\2', 'g')"
_IS_OBJECT = "(regexp_matches(text, '^\\s*\\{') AND json_valid(text))"
_HAS_DISTINCT_KEYS = (
    "list_bool_and([len(keys) = list_unique(keys) for keys in json_keys(text, '$..*') || [json_keys(text)]])"
)
_IS_RECORD = f"CASE WHEN {_IS_OBJECT} THEN {_HAS_DISTINCT_KEYS} ELSE false END"

_Parsed = tuple[pa.RecordBatch, np.ndarray, int]
"""Rows, their positions, and the bytes that they came from."""


class JsonReader:
    """Finds the schema from every record, so that a key that appears late is not lost, and keeps what it parsed."""

    def __init__(self, records: JsonRecords) -> None:
        self._records, self._found = records, VOID
        self._long_integers = VOID
        """A type that is neither a number nor void wherever an integer may be too long for a double."""
        self._parsed = Spool(starmap(self._learn, map_ahead(_attempt, self._with_guesses())))
        for bad in (bad for chunk in (() if self._found.children else records) for bad in self._malformed(chunk)):
            what = f"No record is a JSON object. Record {bad.position} is: {bad.text[:80]}"
            raise DataError(what, where=records.file.name, cure="Check `format` and root_path.")
        self.schema = self._with_declared_text(_without_rounding(_storable(self._found), self._long_integers)).children

    def batches(self) -> Iterator[Batch]:
        chunks = enumerate(self._records)
        for number, parsed in enumerate(self._parsed):
            if parsed and (batch := self._widened(*parsed)):
                yield batch
                continue
            chunk = next(chunk for index, chunk in chunks if index == number)
            parsed = _regular(chunk, types.struct(self.schema))
            yield (parsed and self._widened(*parsed)) or self._irregular(chunk)

    def _with_guesses(self) -> Iterator[tuple[pa.RecordBatch, Type]]:
        for chunk in self._records:
            if not self._found.children:
                self._records.refuse_deep_nesting(sample := chunk["text"].slice(0, SAMPLE_LINES))
                self._know(sampled_type(sample))
            yield chunk, self._found

    def _learn(self, chunk: pa.RecordBatch, guess: Type, parsed: _Parsed | None) -> _Parsed | None:
        if parsed is None and guess != self._found:
            parsed = _regular(chunk, self._found)
        if parsed is None:  # What fits a known type is no deeper than that type.
            self._records.refuse_deep_nesting(chunk["text"])
            self._know(self._type_in(chunk, "text"))
        if HAS_LONG_NUMBERS in (chunk.schema.metadata or ()):
            if parsed and not any(pa.types.is_nested(type_) for type_ in parsed[0].schema.types):
                marked = types.struct(Column(name, types.BOOLEAN) for name in _columns_beyond_doubles(parsed[0]))
            else:
                marked = self._as_declared(self._type_in(chunk, _LONG_INTEGERS_AS_TRUE))
            self._long_integers = holding_both(self._long_integers, marked)
        return parsed

    def _type_in(self, chunk: pa.RecordBatch, text: str) -> Type:
        query = f"SELECT coalesce(json_group_structure(({text})::JSON), 'null') FROM records WHERE {_IS_OBJECT}"
        structure = json.loads(self._records.query(query, chunk)[0][0].as_py())
        if not (structure and isinstance(structure, dict)):
            return VOID
        return _type_of({key: {} if self._is_empty_map(chunk, key, of) else of for key, of in structure.items()})

    def _is_empty_map(self, chunk: pa.RecordBatch, key: str, structure: Any) -> bool:
        """DuckDB says JSON both of mixed types and of objects that are all empty."""
        if structure != "JSON" or (self._records.expected.type_of(key) or VOID).kind != "map":
            return False
        value = f"json_extract(text, {string(f'$.{json.dumps(key, ensure_ascii=False)}')})::VARCHAR"
        query = f"SELECT bool_and({value} IN ('{{}}', 'null')) FROM records WHERE {_IS_OBJECT}"
        return bool(self._records.query(query, chunk)[0][0].as_py())

    def _know(self, record: Type) -> None:
        record = self._as_declared(record)
        self._refuse_unfit_keys(record)  # First, since joining wide types is slow.
        self._found = holding_both(self._found, record)
        self._refuse_unfit_keys(self._found)
        for one, other in _keys_differing_by_case(self._found, self._with_declared_text(record)):
            what = f"The objects have the keys '{one}' and '{other}', which would be one column."
            cure = "Spell the key in one way. If it is nested, the type `string` keeps its column as JSON."
            raise DataError(what, where=self._records.file.name, cure=cure)

    def _as_declared(self, record: Type) -> Type:
        declared = self._records.expected.type_of
        columns = tuple(Column(c.name, _as_declared(c.type, declared(c.name))) for c in record.children)
        return replace(record, children=columns)

    def _refuse_unfit_keys(self, record: Type) -> None:
        where = self._records.file.name
        if len(record.children) > MAX_COLUMNS:
            raise DataError(f"The objects have more than {MAX_COLUMNS:,} different keys.", where=where)
        for column in record.children:
            if not column.name:
                raise DataError('An object has the key "", which cannot name a column.', where=where, cure="Rename it.")
            if _most_keys(column.type) > MAX_NESTED_KEYS:
                what = f"The objects in '{column.name}' have more than {MAX_NESTED_KEYS:,} different keys."
                cure = "List the column in schema.columns as a map, such as map<string, bigint>, or as string."
                raise DataError(what, where=where, cure=cure)

    def _with_declared_text(self, record: Type) -> Type:
        declared = self._records.expected.type_of
        return types.struct(Column(c.name, STRING) if declared(c.name) == STRING else c for c in record.children)

    def _widened(self, rows: pa.RecordBatch, positions: np.ndarray, size: int) -> Batch | None:
        """None where later records have changed a type, so that these must be parsed again."""
        given, columns = dict(zip(rows.schema.names, rows.columns, strict=True)), []
        for field in arrow_schema(self.schema):
            values = given.get(field.name, pa.nulls(len(rows)))
            if values.null_count == len(rows):
                values = pa.nulls(len(rows), field.type)
            elif (values.type, field.type) == (pa.int64(), pa.string()):
                values = values.cast(field.type)
            elif values.type != field.type:
                return None
            columns.append(values)
        return Batch(columns, positions, file_bytes=size)

    def _irregular(self, chunk: pa.RecordBatch) -> Batch:
        structure = string(json.dumps(_structure(types.struct(self.schema))))
        values = f", unnest(json_transform(text, {structure}))" if self.schema else ""
        rows = self._records.query(f"SELECT position{values} FROM records WHERE {_IS_RECORD}", chunk)
        malformed = self._malformed(chunk) if rows.num_rows < chunk.num_rows else []
        positions, *columns = (column.combine_chunks() for column in rows.columns)
        return Batch(columns, _as_numpy(positions), malformed, chunk.nbytes)

    def _malformed(self, chunk: pa.RecordBatch) -> list[Malformed]:
        reason = f"if({_IS_OBJECT}, 'the object has a key twice', 'not a JSON object')"
        others = f"SELECT position, {_TRIMMED}, {reason} FROM records WHERE NOT {_IS_RECORD} AND {_TRIMMED} <> ''"
        return list(starmap(Malformed, tuples_of(self._records.query(others, chunk))))


def _attempt(guessed: tuple[pa.RecordBatch, Type]) -> tuple[pa.RecordBatch, Type, _Parsed | None]:
    return *guessed, _regular(*guessed)


def _regular(chunk: pa.RecordBatch, record: Type) -> _Parsed | None:
    rows = None if "map<" in str(record) else parsed_as(chunk["text"], _storable(record).children)
    return None if rows is None else (rows, _as_numpy(chunk["position"]), chunk.nbytes)


def _as_declared(found: Type, declared: Type | None) -> Type:
    """An object is a struct, unless the job or its table has a map or text in its place."""
    if declared is None or not found.is_nested:
        return found
    if declared == STRING:
        return STRING
    if (found.kind, declared.kind) == ("struct", "map"):
        values = (_as_declared(type_, declared.element) for type_ in dict.fromkeys(c.type for c in found.children))
        return types.mapping(STRING, reduce(holding_both, values, VOID))
    inner = {child.name.lower(): child.type for child in declared.children}
    children = (Column(c.name, _as_declared(c.type, inner.get(c.name.lower()))) for c in found.children)
    return replace(found, children=tuple(children))


def _most_keys(type_: Type) -> int:
    return max([len(type_.children), *(_most_keys(child.type) for child in type_.children)])


def _storable(found: Type) -> Type:
    """A struct needs a field, so objects that are always empty are text."""
    children = tuple(
        Column(c.name, STRING if c.type == types.struct(()) else _storable(c.type)) for c in found.children
    )
    if found.kind == "map" and found.element == VOID:
        return types.mapping(STRING, STRING)
    return replace(found, children=children)


def _keys_differing_by_case(known: Type, record: Type) -> Iterator[tuple[str, str]]:
    """Columns ignore letter case, and the parsers do not."""
    by_name = {child.name.lower(): child for child in reversed(known.children)}
    for child in record.children:
        if twin := by_name.get(child.name.lower()):
            yield from (
                [(twin.name, child.name)] if twin.name != child.name else _keys_differing_by_case(twin.type, child.type)
            )


def _columns_beyond_doubles(rows: pa.RecordBatch) -> Iterator[str]:
    import pyarrow.compute as pc

    for name, values in zip(rows.schema.names, rows.columns, strict=True):
        is_number = values.type in (pa.int64(), pa.float64())
        if is_number and any(2**53 <= abs(end or 0) < 2**64 for end in pc.min_max(values).as_py().values()):
            yield name


def _without_rounding(found: Type, long_integers: Type) -> Type:
    """Text in place of a double, where such integers stand beside fractions."""
    if found == types.DOUBLE:
        return found if long_integers == VOID or long_integers.is_numeric else STRING
    marks = (types.find(long_integers.children, child.name) for child in found.children)
    children = (
        Column(child.name, _without_rounding(child.type, mark.type)) if mark else child
        for child, mark in zip(found.children, marks, strict=True)
    )
    return replace(found, children=tuple(children))


def _as_numpy(positions: pa.Array) -> np.ndarray:
    return np.frombuffer(positions.buffers()[1] or b"", np.int64, len(positions))


def _type_of(structure: Any) -> Type:
    if isinstance(structure, list):
        return types.array(_type_of(structure[0]))
    if isinstance(structure, dict):
        return types.struct(Column(key, _type_of(value)) for key, value in structure.items())
    return _SCALARS.get(structure, STRING)


def _structure(type_: Type) -> Any:
    if type_.kind == "struct":
        return {child.name: _structure(child.type) for child in type_.children}
    if type_.kind == "array":
        return [_structure(type_.element)]
    return "NULL" if type_ == VOID else duckdb_type(type_)
