"""Refuses a pattern that would take in the same rows twice. No one file is blamed, so `partial_load` fails too."""

from __future__ import annotations

import glob
import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.file_names import without_copy_marks, without_packing
from guzzle_magic.plugins.formats import SourceFile

HEAD_BYTES = 2**16
_PART_OF_A_TABLE = re.compile(r"(.*?)(?:[^/]+=[^/]*/)*(?<![^/])part-[^/]*\.parquet")


def refuse_own_output(job: IngestionJob, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Each run would load the one before it again. Where all the files lie there, the job rewrites them in place."""
    for written in (one for one in job.writes() if one.name not in job.target.properties.table_dependency):
        place = context.datastore(written.endpoint).address(written.name).rstrip("/")
        own = [file for file in files if f"{file.location}/".startswith(f"{place}/")]
        if 0 < len(own) < len(files):
            raise DataError(
                f"The pattern takes in this file of {written.name}, which the job itself writes.",
                where=own[0].name,
                cure="Narrow source_file_pattern, or write to another place.",
            )


def refuse_parts_of_delta_tables(job: IngestionJob, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Their folders keep the files of earlier versions."""
    folders = {part[1]: file for file in files if (part := _PART_OF_A_TABLE.fullmatch(file.name))}
    for folder, file in folders.items():
        if context.datastore(job.source.endpoint).files(f"{glob.escape(folder)}_delta_log/*.json"):
            raise DataError(
                f"{file.name} belongs to a Delta table, whose folder also holds rows that were changed or deleted.",
                cure="Read it as a `table`, through an endpoint of technology delta.",
            )


def refuse_copies(job: IngestionJob, chosen: Sequence[SourceFile], offered: Sequence[SourceFile]) -> None:
    """An archive that was unpacked where it lies, a file that was packed and kept, or a second download."""
    has_header = bool(getattr(job.source.properties.format_properties, "contains_header", False))
    by_name, due, digest = defaultdict(list), {file.name for file in chosen}, cache(partial(_digest, has_header))
    for file in offered:
        by_name[_original_name(file.name)].append(file)
    for file in offered:
        others = by_name[_original_name(file.name)]
        if file.archive:  # Not with other zips, which may each hold a day's file of the same name.
            loose = posixpath.join(posixpath.dirname(file.archive.name), file.name[len(file.archive.name) + 1 :])
            others = [*others, *(other for other in by_name[_original_name(loose)] if not other.archive)]
        for other in (other for other in others if other is not file and due & {file.name, other.name}):
            if _may_be_alike(file, other) and digest(file) == digest(other):
                raise DataError(
                    f"{file.name} and {other.name} have the same content, and the pattern takes in both."
                    " Nothing was loaded.",
                    cure="Narrow source_file_pattern, or remove the one that has not been loaded.",
                )


def _original_name(name: str) -> str:
    return without_copy_marks(without_packing(name)).replace(".zip/", "/")


def _may_be_alike(one: SourceFile, other: SourceFile) -> bool:
    return one.size == other.size or any(without_packing(file.name) != file.name for file in (one, other))


def _digest(has_header: bool, file: SourceFile) -> object:
    """Like no other for a file without rows, or a broken one, which fails when it is read."""
    with suppress(OSError), file.open() as content:
        head = content.read(HEAD_BYTES)
        if len(head) == HEAD_BYTES or len(head.strip(b"[] \r\n").splitlines()) > has_header:
            return hashlib.file_digest(content, lambda: hashlib.sha256(head)).digest()
    return file
