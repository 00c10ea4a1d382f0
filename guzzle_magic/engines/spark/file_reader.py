"""Reads files on Spark: large inputs by Spark's own readers, the rest as the embedded engine's batches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from guzzle_magic.plugins.engines import FILE, POSITION, PROBLEM, RECORD, FileInput, FileRead
from guzzle_magic.plugins.formats import NativeRead
from guzzle_magic.sql.quoting import literal, quote

FEWEST_NATIVE_BYTES = 16 * 2**20
# Spark would pass over hidden names, expand globs and encode other characters.
_PLAIN_PATH = re.compile(r"[^*?\[\]{}\\]*/[A-Za-z0-9][A-Za-z0-9_.=-]*(?<!\.GZ)(?<!\.zip)")


def read_files(
    spark: Any, request: FileRead, upload: Callable[[FileRead, Sequence[int]], Iterator[Any]], *, natively: bool
) -> Any:
    """`upload` gives DataFrames for the files, by index, that Spark cannot read itself."""
    natively &= sum(source.opened.file.size for source in request.files) >= FEWEST_NATIVE_BYTES
    groups: dict[object, list[int]] = defaultdict(list)
    for index, source in enumerate(request.files):
        file, native = source.opened.file, source.opened.native
        is_native = natively and native and _PLAIN_PATH.fullmatch(file.location) and _casts_by_name(source, request)
        groups[(native, tuple(source.sources), file.location.rpartition("/")[0]) if is_native else None].append(index)
    frames = list(upload(request, groups.pop(None))) if None in groups else []
    frames += [_native(spark, request, indexes) for indexes in groups.values()]
    return reduce(lambda a, b: a.unionAll(b), frames)


def _casts_by_name(source: FileInput, request: FileRead) -> bool:
    """Whether Spark's cast gives our result. It pairs struct fields by position, and rounds integers to doubles."""
    pairs = zip(source.sources, request.schema, strict=True)
    delicate = ((n, c.type) for n, c in pairs if n is not None and (c.type.is_nested or c.type.is_floating))
    return all(source.opened.schema[n].type == type_ for n, type_ in delicate)


def _native(spark: Any, request: FileRead, indexes: Sequence[int]) -> Any:
    first, files = request.files[indexes[0]], [request.files[index].opened.file for index in indexes]
    native = first.opened.native
    assert isinstance(native, NativeRead)
    frame = spark.read.format(native.source).load([file.location for file in files])
    frame = frame.selectExpr("*", "_metadata.file_name AS _guzzle_name", *native.steps[0])
    for step in native.steps[1:]:
        frame = frame.selectExpr("*", *step)
    if len(files) > 1:
        pairs = (f"({literal(file.location.rpartition('/')[2])}, {n})" for file, n in zip(files, indexes, strict=True))
        numbers = spark.sql(f"SELECT * FROM VALUES {', '.join(pairs)} AS files(_guzzle_name, {FILE.name})")
        frame = frame.join(numbers.hint("broadcast"), "_guzzle_name", "left")
    values = (
        f"CAST({'NULL' if source is None else native.columns[source]} AS {column.type}) AS {quote(column.name)}"
        for source, column in zip(first.sources, request.schema, strict=True)
    )
    origin = {FILE: FILE.name if len(files) > 1 else indexes[0], POSITION: native.position}
    origin |= {PROBLEM: native.problem, RECORD: native.record}
    described = (f"CAST({sql} AS {column.type}) AS {column.name}" for column, sql in origin.items())
    return frame.where(native.is_row).selectExpr(*values, *described)
