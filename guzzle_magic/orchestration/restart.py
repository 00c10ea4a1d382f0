"""Finds the jobs that must not run again when a failed batch stage restarts.

A committed append is not repeated. Neither are the jobs that prepared its input or emptied its table. For example, if
job A truncates `sales` and job B then appends to it, running A again would lose B's rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator

from guzzle_magic.config.parameters import job_layer
from guzzle_magic.errors import ConfigError, SqlError, UsageError
from guzzle_magic.jobs.base import Dataset, Job
from guzzle_magic.jobs.ingestion.watermark_section import WATERMARKS
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.ledger import versions_in_effect
from guzzle_magic.loading.sections import Operation
from guzzle_magic.orchestration.dependencies import overlap
from guzzle_magic.orchestration.group_plan import address_of
from guzzle_magic.plugins.datastores import HoldsTables
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.repository.records import Load, LoadStatus, Run, Status, TableKey, stamp_of
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.engine_selection import EngineSelector
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.sql.scripts import tables_written


def jobs_to_keep(execution: ExecutionContext, batch_id: int, stage: str) -> dict[str, Run]:
    """The job runs of earlier attempts that a committed append depends on, by resume key."""
    repository = execution.repository
    runs = [r for r in repository.runs_of_batches([batch_id]) if r.stage == stage and r.status is not Status.UNDONE]
    jobs = [run for run in runs if run.resume_key and run.module != "job_group"]
    ids = {run.job_instance_id for run in jobs}
    loads: dict[int, list[Load]] = defaultdict(list)
    for load in repository.loads_of_runs(ids):
        if load.stage_key and load.status in (LoadStatus.DONE, LoadStatus.OPEN):
            loads[load.job_instance_id].append(load)
    kept: dict[str, Run] = {}
    read: set[str] = set()
    filled: set[str] = set()
    for run in reversed(jobs) if loads else ():
        key, own = str(run.resume_key), loads[run.job_instance_id]
        scope = _scope_of(execution, run)
        reads, writes, empties = _tables_of(run.name, scope)
        # If another batch has overwritten the table since, the job must run again to restore this batch's rows.
        is_intact = not any(_is_replaced(load, repository, ids) for load in own)
        was_read = any(overlap(written, address) for written in writes | empties for address in read)
        if run.status.is_done and (empties & filled or (is_intact and was_read)):
            kept.setdefault(key, run)
        appends = [load for load in own if load.operation == Operation.APPEND]
        if key in kept or any(_is_in_table(load, scope) for load in appends):
            read |= reads
            filled |= writes | {place for load in appends for place in (load.address, load.endpoint)}
    return kept


def appends_to_repeat(execution: ExecutionContext, batch_id: int) -> Iterator[str]:
    """The jobs whose appends a new batch for the same date would repeat, since no file or watermark tracks them."""
    repository = execution.repository
    runs = {run.job_instance_id: run for run in repository.runs_of_batches([batch_id])}
    appends = [load for load in repository.loads_of_runs(runs) if load.stage_key and load.operation == Operation.APPEND]
    of_files = repository.deliveries_of_loads(load.load_id for load in appends)
    for load in appends:
        if load.status is not LoadStatus.ABANDONED and load.load_id not in of_files and WATERMARKS not in load.state:
            scope = _scope_of(execution, runs[load.job_instance_id])
            if load.address not in _tables_of(load.job, scope)[2] and _is_in_table(load, scope):
                yield execution.home.present_name(load.job)


def _scope_of(execution: ExecutionContext, run: Run) -> Scope:
    return execution.scope(
        job_layer(run.name, run.job_instance_id), *execution.repository.run_layers(run.job_instance_id)
    )


def _tables_of(name: str, scope: Scope) -> tuple[set[str], set[str], set[str]]:
    """The addresses that the job reads, that it writes, and from which it may remove rows."""
    try:
        job = read_job(job_document(scope.home, scope.home.present_name(name)), scope.reading)
        reads, writes = ({address_of(dataset, scope) for dataset in side} for side in (job.reads(), job.writes()))
        only_adds = job.full_target and job.full_target.only_adds
        return reads, writes, {*(() if only_adds else writes), *_written_by_scripts(job, scope)}
    except (ConfigError, SqlError, UsageError):  # Its file may be gone, or wrong by now.
        return set(), set(), set()


def _written_by_scripts(job: Job, scope: Scope) -> Iterator[str]:
    """The tables that pre and post SQL write. SQL in a database's own dialect may write anywhere in its endpoint."""
    for text in job.sql_texts():
        if text.is_script and text.endpoint:
            yield from (address_of(Dataset(text.endpoint, name), scope) for name in tables_written(text.sql))
            if not scope.datastore(text.endpoint).speaks_spark_sql:
                yield text.endpoint


def _is_replaced(load: Load, repository: Store, own_runs: Container[int]) -> bool:
    if load.table_id is None or load.version is None:
        return False
    later = repository.loads_of_table(TableKey(load.table_id, load.environment, load.address), load.version + 1)
    return any(x.operation != Operation.APPEND and x.job_instance_id not in own_runs for x in later)


def _is_in_table(load: Load, scope: Scope) -> bool:
    """Whether the load's commit is in the table now.

    The repository cannot tell: the table may have been dropped or restored, and a crash leaves the load open.
    """

    def check_table(engine: Engine) -> bool:
        table = scope.datastore(load.endpoint).require(HoldsTables).table(engine, load.table_name)
        if table.state is None:
            return False
        is_same = table.state.id == load.table_id
        version = load.version if is_same else None
        if load.status is LoadStatus.OPEN:
            version = table.landed(stamp_of(load), load.base_version if is_same else -1)
        if version is None:
            return False
        return any(version in versions for versions in versions_in_effect(table.state.version, table.restores(version)))

    return EngineSelector(scope).run(check_table)
