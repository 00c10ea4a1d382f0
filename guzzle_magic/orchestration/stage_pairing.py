"""Pairs the stages that must finish one date before they start the next.

If STG overwrites a table that FND reads, running STG for two dates first would lose the first date's rows.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import combinations

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset, Job, tables_named
from guzzle_magic.loading.sections import Operation
from guzzle_magic.orchestration.batch_contexts import Context, Stage
from guzzle_magic.orchestration.group_file import ROW_VALUE
from guzzle_magic.orchestration.group_selectors import read_group
from guzzle_magic.orchestration.offline_home import Inspector, lacks_values, with_references, with_stand_ins
from guzzle_magic.sql.parsing import first_word, split_statements
from guzzle_magic.sql.scripts import bare_name, removes_rows, tables_written


def lanes_of(home: Home, environment: str, context: Context) -> list[list[Stage]]:
    """The context's lanes: its `stage_pairs`, and each stage that replaces rows with the later stages that read them.

    The caller's arguments are ignored, so that all runners find the same lanes.
    """
    if len(lanes := context.lanes()) == 1:
        return lanes
    with Inspector.open(home, {**context.context, "environment": environment}) as inspector:
        jobs, names = [list(_jobs_of(inspector, stage)) for stage in context.stages], context.stage_names
    replaced = [{_name_pattern(table) for job in some for table in _replaced_by(job)} for some in jobs]
    read = [{_name_pattern(table) for job in some for table in _read_by(job)} for some in jobs]
    places = combinations(range(len(names)), 2)
    return context.lanes([names[first : last + 1] for first, last in places if _overlap(replaced[first], read[last])])


def _jobs_of(inspector: Inspector, stage: Stage) -> Iterator[Job]:
    """The stage's jobs. Values that differ between runs, such as the date, are left as stand-ins."""
    for name in stage.job_groups:
        values = {"stage": stage.name, "job_group": name}
        with suppress(GuzzleError):
            document = inspector.home.document(Folder.JOB_GROUP, name)
            for job, entry in read_group(inspector.home, document, ReadContext(), {}).entries:
                own = {key: ROW_VALUE.sub(with_stand_ins("${row}"), text) for key, text in entry.job_parameters.items()}
                with suppress(GuzzleError):
                    yield inspector.job(inspector.parameters(values).substitute(job), values | own)


def _replaced_by(job: Job) -> Iterator[Dataset]:
    """The tables in which one date's rows replace the previous date's."""
    for endpoint, statement in _statements(job):
        if removes_rows(statement):
            for name in tables_written(statement):
                # A DELETE that uses a per-run value is assumed to delete only that date's rows.
                if first_word(statement) != "DELETE" or not lacks_values(statement.replace(name, "")):
                    yield Dataset(endpoint, name)
    if (target := job.full_target) is None:
        return
    if partitions := target.truncate_partition_columns:
        replaces = not any(lacks_values(partition.value or "") for partition in partitions)
    else:  # Overwrites by partition count too: two dates may bring rows of the same region or month.
        replaces = target.operation is Operation.OVERWRITE or target.is_full_merge
    if replaces and target.operation is not Operation.SCD2:
        yield next(job.writes())


def _read_by(job: Job) -> Iterator[Dataset]:
    yield from job.reads()
    for endpoint, statement in _statements(job):
        yield from (Dataset(endpoint, name) for name in set(tables_named(statement)) - set(tables_written(statement)))


def _statements(job: Job) -> Iterator[tuple[str, str]]:
    """The statements of the job's pre and post SQL, each with its endpoint."""
    for text in job.sql_texts():
        with suppress(GuzzleError):
            yield from ((str(text.endpoint), sql) for sql in (split_statements(text.sql) if text.is_script else ()))


def _name_pattern(table: Dataset) -> str:
    """A pattern for the table's bare name.

    Endpoints and databases have several spellings, and a false match is safe.
    """
    name = bare_name(table.name) if table.kind == "table" else table.name
    return f"{table.kind} {REFERENCE.sub('*', with_references(name))}"


def _overlap(replaced: Collection[str], read: Collection[str]) -> bool:
    return any(fnmatchcase(a, b) or fnmatchcase(b, a) for a in replaced for b in read)
