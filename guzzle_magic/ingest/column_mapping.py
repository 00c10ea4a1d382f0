"""Renames a file's columns, and lifts nested values into columns of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError, nearest
from guzzle_magic.plugins.formats import Batch, OpenedFile, column_key, path_steps
from guzzle_magic.sql.types import VOID, Column, Schema, Type, struct


def mapped(opened: OpenedFile, mapping: Mapping[str, str], optional: Collection[str]) -> OpenedFile:
    """A renamed column keeps its place. A nested one stays, since it may hold more than was lifted."""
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
            columns = [_values(batch.columns, route) for _, route in routes] if len(batch.positions) else []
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


def _values(columns: Sequence[pa.Array], route: Sequence[int]) -> pa.Array:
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
