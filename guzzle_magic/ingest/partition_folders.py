"""Makes columns of folders such as `day=2025-01-01/`, in which Spark, Hive and pandas keep partition values."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from guzzle_magic.plugins.formats import Batch, Expectations, OpenedFile, column_key
from guzzle_magic.sql.arrow import arrow_type, from_numpy, from_texts
from guzzle_magic.sql.quoting import literal
from guzzle_magic.sql.types import BIGINT, DATE, INT, STRING, Column, Type

_FOLDER = re.compile(r"(?<![^/])([^/=]+)=([^/]*)(?=/)")
_NULL = ("", "__HIVE_DEFAULT_PARTITION__")
# Months, days and hours are padded to two digits. Anything longer with a zero in front is a code.
_INTEGER = re.compile(r"0[0-9]?|-?[1-9][0-9]{0,17}")

Values = Mapping[Column, str | None]


def with_folder_columns(
    files: Sequence[OpenedFile], expected: Expectations, is_wanted: Callable[[str], bool] = lambda name: True
) -> Sequence[OpenedFile]:
    """A column that the file itself holds is left as it is."""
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
    """Text, where the job or its table has a type that the checks will give it."""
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
    return OpenedFile(opened.file, (*opened.schema, *values), partial(_read, opened, values), native)


def _read(opened: OpenedFile, values: Values) -> Iterator[Batch]:
    singles: list[pa.Array] = [from_texts([text]).cast(arrow_type(column.type)) for column, text in values.items()]
    for batch in opened.read():
        rows = from_numpy(np.zeros(len(batch.positions), np.int32))
        yield replace(batch, columns=[*batch.columns, *(one.take(rows) for one in singles)]) if len(rows) else batch
