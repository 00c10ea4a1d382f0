"""Refuses a pattern that would take in the same rows twice. No one file is blamed, so `partial_load` fails too."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence

from guzzle_magic.errors import DataError
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.datastores import HasAddresses, HoldsFiles
from guzzle_magic.plugins.formats import SourceFile

_PART_OF_A_TABLE = re.compile(r"(.*?)(?:[^/]+=[^/]*/)*(?<![^/])part-[^/]*\.parquet")


def refuse_own_output(job: IngestionJob, context: RunContext, files: Sequence[SourceFile]) -> None:
    """Each run would load the one before it again. Where all the files lie there, the job rewrites them in place."""
    for written in (one for one in job.writes() if one.name not in job.target.properties.table_dependency):
        place = context.datastore(written.endpoint).require(HasAddresses).address(written.name).rstrip("/")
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
        if context.datastore(job.source.endpoint).require(HoldsFiles).files(f"{glob.escape(folder)}_delta_log/*.json"):
            raise DataError(
                f"{file.name} belongs to a Delta table, whose folder also holds rows that were changed or deleted.",
                cure="Read it as a `table`, through an endpoint of technology delta.",
            )
