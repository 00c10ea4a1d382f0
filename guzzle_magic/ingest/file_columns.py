"""Lines up the columns of files that may order, spell and type them differently."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from guzzle_magic.errors import DataError, LoadRefused, nearest
from guzzle_magic.plugins.engines import FileInput
from guzzle_magic.plugins.formats import OpenedFile, column_key
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.types import STRING, TIMESTAMP, VOID, Column, Schema, Type


def line_up(
    files: Sequence[OpenedFile], known_names: Mapping[str, str], optional: Collection[str], *, clean_names: bool
) -> tuple[Schema, list[FileInput]]:
    """`known_names` and `optional` go by `column_key`. A known column takes the known spelling."""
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
            columns[key] = replace(earlier, type=_holding_both_exactly(earlier.type, column.type))
    for number, found in indexes.items():
        for key in columns.keys() - found.keys() - set(optional) if found else ():
            raise LoadRefused(
                f"The file lacks the column '{columns[key].name}', which other files have.",
                where=files[number].file.name,
                cure=nearest(key, found.keys() - known_names.keys(), otherwise="Correct the file.")
                + " If it may be missing, list it in schema.columns with `optional: true`.",
            )
    sources = {number: [found.get(key) for key in columns] for number, found in indexes.items()}
    inputs = [FileInput(opened, sources[first]) for opened, first in zip(files, alike, strict=True)]
    return tuple(columns.values()), inputs


def _holding_both_exactly(a: Type, b: Type) -> Type:
    """Text where SQL's common type would round a decimal, or take a local time for UTC. The checks then convert it."""
    both = holding_both(a, b)
    is_rounded = both.is_floating and (a.is_decimal or b.is_decimal)
    is_shifted = both == TIMESTAMP and not {a, b} <= {TIMESTAMP, VOID}
    return STRING if is_rounded or is_shifted else both
