"""Pairs the stages that would lose a date if they did not go date by date."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import Reading
from guzzle_magic.config.validation import validate
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset, Job
from guzzle_magic.jobs.reading import job_document, read_job
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.side_writes import tables_written
from guzzle_magic.orchestration.contexts import Context, Stage
from guzzle_magic.orchestration.group_file import JobGroup
from guzzle_magic.sql.parsing import first_word

_REMOVING = ("TRUNCATE", "DELETE", "DROP")


def lanes_of(home: Home, context: Context) -> list[list[Stage]]:
    """Besides `stage_pairs`, a stage that replaces a table's rows goes with any later stage that reads the table."""
    if len(lanes := context.lanes()) == 1:
        return lanes
    jobs, names = [list(_jobs_of(home, stage)) for stage in context.stages], context.stage_names
    replaced = [{_key(table) for job in some for table in _replaced_by(job)} for some in jobs]
    read = [{_key(table) for job in some for table in job.reads()} for some in jobs]
    places = combinations(range(len(names)), 2)
    return context.lanes([names[first : last + 1] for first, last in places if replaced[first] & read[last]])


def _jobs_of(home: Home, stage: Stage) -> Iterator[Job]:
    """Those that can be read without parameter values."""
    for name in stage.job_groups:
        with suppress(GuzzleError):
            for job, _ in validate(JobGroup, home.document(Folder.JOB_GROUP, name), Reading()).entries:
                with suppress(GuzzleError):
                    yield read_job(job_document(home, job), Reading())


def _replaced_by(job: Job) -> Iterator[Dataset]:
    """The job's target, if each date's rows take the place of the last date's."""
    if (target := job.full_target) is None:
        return
    table, partitions = next(job.writes()), target.truncate_partition_columns
    keeps_other_partitions = job.job.type.lower() == "ingestion" and bool(target.partition_columns)
    if partitions:
        replaces = not any("${" in (partition.value or "") for partition in partitions)
    else:
        replaces = (target.operation is Operation.OVERWRITE and not keeps_other_partitions) or target.is_full_merge
    removals = (sql for sql in target.properties.pre_sql if first_word(sql) in _REMOVING and "${" not in sql)
    emptied = (Dataset(target.endpoint, name) for sql in removals for name in tables_written(sql))
    if (replaces and target.operation is not Operation.SCD2) or _key(table) in map(_key, emptied):
        yield table


def _key(table: Dataset) -> str:
    """Without the endpoint and database, which may be spelt in several ways. A needless pair loses nothing."""
    return table.name.rpartition(".")[2].strip("`").lower() if table.kind == "table" else table.name
