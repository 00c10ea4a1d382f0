"""`--full-refresh` for the jobs that accumulate rows: says what would be lost, and empties their tables.

A table is emptied by an ordinary commit, which the ledger takes as a RESTORE to before the first version. Loaded files
and watermarks are thereby forgotten, and `undo` brings all of it back.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from threading import Event

from guzzle_magic.config.parameters import job_layer
from guzzle_magic.display.blocks import Grid, Paragraph
from guzzle_magic.display.consent import Proposal
from guzzle_magic.engines.delta_history import FULL_REFRESH
from guzzle_magic.errors import UsageError, counted, listing
from guzzle_magic.ingest.file_tracking import has_same_bytes
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.context import SQL, RunContext, new_load
from guzzle_magic.loading.destination import Destination, locking, open_table
from guzzle_magic.loading.ledger import Ledger
from guzzle_magic.loading.rejects import reject_table
from guzzle_magic.orchestration.build.definitions import Resource
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.plugins.engines import count_rows
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.repository.records import LoadStatus, based_on, stamp_of
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.run_lifecycle import RecordedRun


def is_refillable(project: Project, name: str) -> bool:
    """Only a Delta table can be emptied in a way that `undo` takes back."""
    job = project.jobs[name]
    return bool(job.accumulates and job.target and project.scope.datastore(job.target.endpoint).speaks_spark_sql)


def losses(execution: ExecutionContext, project: Project, names: Collection[str], stop: Event) -> Proposal | None:
    """The tables whose rows cannot all be made again from today's sources."""
    found: list[dict[str, object]] = []
    for name in (name for name in names if project.jobs[name].accumulates):
        _refuse_unless_refillable(project, name, names)
        scope = execution.scope(job_layer(name))
        job, work = read_job(job_document(scope.home, name), scope.reading), RecordedRun(execution, name, "", scope)
        found += work.compute.run(lambda engine, j=job, w=work: list(_loss(j, w.context(engine, stop))))  # type: ignore[misc]
    if not found:
        return None
    advice = Paragraph("These tables are emptied, and filled from their sources as they are now. `undo` takes it back.")
    return Proposal(f"Start {counted(len(found), 'table')} again?", [advice, Grid.of(found)], found)


def emptied(project: Project, job: Job, context: RunContext) -> Job:
    """Empties the job's table and its rejects. Returns a copy of the job that may replace the table's columns."""
    target, section = project.jobs[context.run.name].target, job.full_target
    assert target and section
    if project.writers[project.address(target)][0] != context.run.name:
        return job  # The first of the table's writers has emptied it.
    _empty(context, target)
    if (rejects := getattr(job, "reject", None)) and rejects.properties.path is None:
        table = Resource(*reject_table(rejects, section))
        sharing = [name for name, other in project.jobs.items() if table.key in {one.key for one in other.writes}]
        if len(sharing) == 1 and context.datastore(table.endpoint).speaks_spark_sql:
            _empty(context, table)
    written = job.target  # type: ignore[attr-defined]
    properties = written.properties.model_copy(update={"overwrite_schema": written.properties.auto_create_table})
    fields = {name: getattr(job, name) for name in type(job).model_fields}
    return job.model_construct(**fields | {"target": written.model_copy(update={"properties": properties})})


def _empty(context: RunContext, table: Resource) -> None:
    with locking(context, table.endpoint, table.name):
        target = open_table(context, table.endpoint, table.name)
        if target.state is None:
            return
        Ledger(context, target, table.endpoint, table.name)  # It settles what a crash left open.
        load = based_on(new_load(context, table.endpoint, table.name, SQL), target.state)
        context.repository.open_load(load := replace(load, job="", state={"statements": 1}), ())
        nothing = context.engine.view(f"SELECT * FROM {target.rows()} LIMIT 0")
        commit_change(target, Write(nothing, "true"), replace(stamp_of(load), stage=FULL_REFRESH))
        context.repository.close_load(replace(load, status=LoadStatus.DONE, version=target.state.version))
        Ledger(context, target, table.endpoint, table.name)  # It forgets the earlier loads.


def _refuse_unless_refillable(project: Project, name: str, names: Collection[str]) -> None:
    target = project.jobs[name].target
    assert target
    if not is_refillable(project, name):
        what = f"{name} adds to {target.name} in a database, which `undo` could not fill again. Nothing was changed."
        raise UsageError(what, cure="Leave it out of the selection.")
    if others := [other for other in project.writers[project.address(target)] if other not in names]:
        what = f"{target.name} also holds the rows of {listing(others)}. Nothing was changed."
        raise UsageError(what, cure="Select all the jobs that write it.")


def _loss(job: Job, context: RunContext) -> Iterator[dict[str, object]]:
    assert job.full_target
    with Destination.open(context, job.full_target) as destination:
        target = destination.target
        if (
            target.state
            and (rows := count_rows(context.engine, target.rows()))
            and (lost := _lost(job, destination, rows))
        ):
            yield {"job": context.run.name, "version": target.state.version, "rows": rows, "what is lost": lost}


def _lost(job: Job, destination: Destination, rows: int) -> str:
    """Empty where the table holds just the rows of files that are all still there."""
    from guzzle_magic.jobs.ingestion.file_handling import matching_files
    from guzzle_magic.jobs.ingestion.job import IngestionJob

    context, ledger = destination.context, destination.ledger
    if not (isinstance(job, IngestionJob) and job.source.properties.source_file_pattern):
        return "its history: rows that the source no longer gives"
    files = {context.home.relative(file.location): file for file in matching_files(job.source, context)}
    loaded = ledger.deliveries()
    if gone := [old.path for old in loaded if old.path not in files or not has_same_bytes(files[old.path], old)]:
        return f"the rows of files that have changed or no longer match: {listing(dict.fromkeys(gone), most=3)}"
    if not destination.section.only_adds:
        return "its history: rows that the files no longer give"
    return "" if sum(old.rows for old in loaded) == rows else "rows that came from no file"
