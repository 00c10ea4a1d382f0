"""Refuses a pattern that would take in the same rows twice."""

from __future__ import annotations

import glob
import hashlib
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.file_names import without_packing
from guzzle_magic.plugins.formats import SourceFile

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
                "This file belongs to a Delta table, whose folder also holds rows that were changed or deleted.",
                where=file.name,
                cure="Read it as a `table`, through an endpoint of technology delta.",
            )


def refuse_packed_twins(chosen: Sequence[SourceFile], offered: Sequence[SourceFile]) -> None:
    """An archive that was unpacked where it lies, or a file that was packed and kept."""
    by_name, due = {file.name: file for file in offered if not file.archive}, {file.name for file in chosen}
    for packed in offered:
        for plain in filter(None, map(by_name.get, _names_once_unpacked(packed))):
            if (packed.name in due or plain.name in due) and _are_alike(packed, plain):
                raise DataError(
                    f"It is {packed.name}, unpacked, and the pattern takes in both. Nothing was loaded.",
                    where=plain.name,
                    cure="Narrow source_file_pattern, or remove the one that has not been loaded.",
                )


def _names_once_unpacked(file: SourceFile) -> list[str]:
    if file.archive is None:
        return [name] if (name := without_packing(file.name)) != file.name else []
    archive = file.archive.name
    places = (posixpath.dirname(archive), posixpath.splitext(archive)[0])
    return [posixpath.join(place, file.name.removeprefix(f"{archive}/")) for place in places]


def _are_alike(one: SourceFile, other: SourceFile) -> bool:
    """A rotated log has its successor's name, but other rows."""
    with suppress(OSError), one.open() as first, other.open() as second:  # A broken file fails when it is read.
        return hashlib.file_digest(first, "sha256").digest() == hashlib.file_digest(second, "sha256").digest()
    return False
