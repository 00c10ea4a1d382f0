"""Gives a load's files one set of columns: renamed by `column_mapping`, extended by partition folders, and aligned."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import filterfalse
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError, LoadRefused, nearest
from guzzle_magic.plugins.engines import FileInput
from guzzle_magic.plugins.formats import Batch, Expectations, OpenedFile, column_key, path_steps
from guzzle_magic.sql.arrow import arrow_type, from_numpy, from_texts
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.quoting import literal
from guzzle_magic.sql.types import BIGINT, DATE, INT, STRING, TIMESTAMP, VOID, Column, Schema, Type, struct

_FOLDER = re.compile(r"(?<![^/])([^/=]+)=([^/]*)(?=/)")
_NULL = ("", "__HIVE_DEFAULT_PARTITION__")
# Months, days and hours are padded to two digits. Anything longer with a zero in front is a code.
_INTEGER = re.compile(r"0[0-9]?|-?[1-9][0-9]{0,17}")

Values = Mapping[Column, str | None]


def align_columns(
    files: Sequence[OpenedFile],
    known_names: Mapping[str, str],
    may_lack: Callable[[str], bool] = lambda key: False,
    *,
    clean_names: bool,
    implied: Collection[str] = (),
) -> tuple[Schema, list[FileInput]]:
    """The files' common schema, and where each file has each column.

    The arguments name columns by `column_key`. A column that the table or job knows takes that name.
    `implied` are known columns that the result has, as NULL, even if no file does.
    """
    columns: dict[str, Column] = {}
    # Thousands of files have only a few different schemas.
    firsts: dict[Schema, int] = {}
    alike = [firsts.setdefault(opened.schema, number) for number, opened in enumerate(files)]
    indexes: dict[int, dict[str, int]] = {number: {} for number in firsts.values()}
    for number, found in indexes.items():
        opened = files[number]
        for index, column in enumerate(opened.schema):
            name = re.sub(r"\W", "_", column.name) if clean_names else column.name
            if (key := column_key(name)) in found:
                what = f"Columns {found[key] + 1} and {index + 1} are both named '{name}'."
                raise DataError(what, where=opened.file.name, cure="Rename one, or select columns by position.")
            found[key] = index
            earlier = columns.get(key) or Column(known_names.get(key, name), VOID)
            columns[key] = Column(earlier.name, _holding_both_exactly(earlier.type, column.type))
    for number, found in indexes.items():
        for key in filterfalse(may_lack, columns.keys() - found.keys()) if found else ():
            raise LoadRefused(
                f"The file lacks the column '{columns[key].name}', which other files have.",
                where=files[number].file.name,
                cure=nearest(key, found.keys() - known_names.keys(), otherwise="Correct the file.")
                + " If it may be missing, list it in schema.columns with `optional: true`.",
            )
    columns |= {key: Column(known_names[key], VOID) for key in implied if columns and key not in columns}
    sources = {number: [found.get(key) for key in columns] for number, found in indexes.items()}
    inputs = [FileInput(opened, sources[first]) for opened, first in zip(files, alike, strict=True)]
    return tuple(columns.values()), inputs


def _holding_both_exactly(a: Type, b: Type) -> Type:
    """Text where SQL's common type would round a decimal, or take a local time for UTC. The checks then convert it."""
    both = holding_both(a, b)
    is_rounded = both.is_floating and (a.is_decimal or b.is_decimal)
    is_shifted = both == TIMESTAMP and not {a, b} <= {TIMESTAMP, VOID}
    return STRING if is_rounded or is_shifted else both


def with_mapped_columns(opened: OpenedFile, mapping: Mapping[str, str], optional: Collection[str]) -> OpenedFile:
    """Renames columns in place, and adds a column for each nested value that `mapping` names."""
    if not mapping or not opened.schema:
        return opened
    routes = [(column, [index]) for index, column in enumerate(opened.schema)]
    for path, name in mapping.items():
        is_name = column_key(path) in (column_key(column.name) for column in opened.schema)
        try:
            type_, route = _follow(opened.schema, [path] if is_name else path_steps(path))
        except DataError as error:
            if column_key(name) in optional:
                continue
            what = f"column_mapping names '{path}', but {error.what}"
            raise DataError(what, where=opened.file.name, cure=error.cure) from error
        if len(route) == 1:
            routes[route[0]] = Column(name, type_), route
        else:
            routes.append((Column(name, type_), route))

    def read() -> Iterator[Batch]:
        for batch in opened.read():
            columns = [_nested_values(batch.columns, route) for _, route in routes] if len(batch.positions) else []
            yield replace(batch, columns=columns)

    return OpenedFile(opened.file, tuple(column for column, _ in routes), read)


def _follow(schema: Schema, steps: Sequence[str | int]) -> tuple[Type, list[int]]:
    """The type at the end of a path, and the index of the field or element at each step."""
    type_, route = struct(schema), []
    for step in steps:
        names = [child.name for child in type_.children] if type_.kind == "struct" else []
        keys = list(map(column_key, names))
        if type_ == VOID:  # It is NULL in every row of this file.
            route.append(0)
        elif isinstance(step, int) and type_.kind == "array":
            type_, route = type_.element, [*route, step]
        elif isinstance(step, str) and column_key(step) in keys:
            route.append(keys.index(column_key(step)))
            type_ = type_.children[route[-1]].type
        else:
            cure = (
                "Name one of the array's elements, as in items[0].id."
                if type_.kind == "array"
                else nearest(str(step), names)
            )
            raise DataError(f"there is no '{step}'.", cure=f"{cure} If it may be missing, mark its column `optional`.")
    return type_, route


def _nested_values(columns: Sequence[pa.Array], route: Sequence[int]) -> pa.Array:
    values = columns[route[0]]
    for index in route[1:]:
        if values.null_count == len(values):
            return pa.nulls(len(values))
        if pa.types.is_struct(values.type):
            values = values.flatten()[index]
        else:
            is_short = values.value_lengths().fill_null(0).to_numpy() <= index
            values = values.values.take(pa.array(np.asarray(values.offsets)[:-1] + index, mask=is_short))
    return values


def with_folder_columns(
    files: Sequence[OpenedFile], expected: Expectations, is_wanted: Callable[[str], bool] = lambda name: True
) -> Sequence[OpenedFile]:
    """Adds a column for each folder such as `day=2025-01-01/`, unless the file itself holds that column."""
    if not any("=" in opened.file.name for opened in files):
        return files
    found = [{name: text for name, text in _folders(opened).items() if is_wanted(name)} for opened in files]
    texts: dict[str, set[str]] = defaultdict(set)
    for folders in found:
        for name, text in folders.items():
            texts[name] |= set() if text is None else {text}
    columns = {name: Column(name, _type_of(texts[name], expected.type_of(name))) for name in texts}
    return [
        _with_values(opened, {columns[name]: text for name, text in folders.items()}) if folders else opened
        for opened, folders in zip(files, found, strict=True)
    ]


def partition_folders(name: str) -> list[str]:
    return [folder[0] for folder in _FOLDER.finditer(name)] if "=" in name else []


def _folders(opened: OpenedFile) -> dict[str, str | None]:
    own = {column_key(column.name) for column in opened.schema}
    pairs = ((unquote(name), unquote(text)) for name, text in _FOLDER.findall(opened.file.name))
    return {name: None if text in _NULL else text for name, text in pairs if own and column_key(name) not in own}


def _type_of(texts: Collection[str], known: Type | None) -> Type:
    """A folder column's type. It stays text where the job or table has a type that the rules will convert it to."""
    if texts and (known is None or known.is_integer) and all(map(_INTEGER.fullmatch, texts)):
        return INT if all(abs(int(text)) < 2**31 for text in texts) else BIGINT
    return DATE if texts and known is None and all(map(_is_date, texts)) else STRING


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _with_values(opened: OpenedFile, values: Values) -> OpenedFile:
    native = opened.native
    if native:
        constants = (f"CAST({literal(text)} AS {column.type})" for column, text in values.items())
        native = replace(native, columns=(*native.columns, *constants))
    return OpenedFile(opened.file, (*opened.schema, *values), partial(_read_with_values, opened, values), native)


def _read_with_values(opened: OpenedFile, values: Values) -> Iterator[Batch]:
    singles: list[pa.Array] = [from_texts([text]).cast(arrow_type(column.type)) for column, text in values.items()]
    for batch in opened.read():
        rows = from_numpy(np.zeros(len(batch.positions), np.int32))
        yield replace(batch, columns=[*batch.columns, *(one.take(rows) for one in singles)]) if len(rows) else batch
