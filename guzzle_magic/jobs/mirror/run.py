"""Runs a mirror: takes a snapshot of the database, and gives each table a run of its own."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from functools import partial

from guzzle_magic.display.blocks import Grid
from guzzle_magic.errors import DataError, GuzzleError, SqlError, Stopped, counted, listing, nearest
from guzzle_magic.jobs.mirror.settings import MirrorSettings, has_wildcards, matches
from guzzle_magic.jobs.mirror.table_job import TableJob, copied_tables, run_name
from guzzle_magic.jobs.mirror.table_load import TableLoad
from guzzle_magic.loading.context import RunContext, address_of
from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.plugins.datastores import DatabaseSnapshot, HoldsTables, SourceTable, TakesSnapshots
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.sql.merge import Counts
from guzzle_magic.sql.quoting import table_text

MOST_ERRORS_SHOWN = 3
_SLIP = 0.85
"""How much alike two names must be for one to be taken for a misspelling of the other."""


def mirror(job: MirrorSettings, context: RunContext) -> None:
    context.datastore(job.target.endpoint).require(HoldsTables)
    database = context.datastore(job.source.endpoint).require(TakesSnapshots)
    existing: list[SourceTable] = []

    def is_wanted(table: SourceTable) -> bool:
        existing.append(table)
        return job.source.selects(table)

    with database.snapshot(context.engine, is_wanted) as snapshot:
        copied = copied_tables(context.repository, context.state_name, context.run.environment)
        _check_names(job, context, existing, copied)
        vanished = _vanished(job, context, snapshot.tables, copied)
        if not snapshot.tables and not vanished:
            raise DataError("The database has no table to copy.", cure="`browse` lists the endpoint's tables.")
        runs = _copy_tables(job, context, snapshot)
    if vanished:
        context.report.warnings.append(
            f"No longer in the source, and kept: {listing(vanished, most=20)}."
            " To settle that, drop the copy or list the table in exclude_tables."
        )
    _report(context, runs)


def _check_names(
    job: MirrorSettings, context: RunContext, existing: Sequence[SourceTable], copied: Sequence[SourceTable]
) -> None:
    """A misspelt name must not let a table or a column through that was to be kept out."""

    def is_unknown(pattern: str) -> bool:
        return not any(matches(pattern, table) for table in (*existing, *copied))

    def names_like(pattern: str) -> list[str]:
        return [table_text((table.schema, table.name) if "." in pattern else table.parts) for table in existing]

    for entry in (entry for entry in job.source.tables if is_unknown(entry.name)):
        what = f"The database has no table '{entry.name}'."
        if entry.filter or entry.exclude_columns or not has_wildcards(entry.name):
            cure = nearest(entry.name, names_like(entry.name), otherwise="Views and partitions are not copied.")
            raise DataError(f"{what} Nothing was loaded.", cure=cure)
        context.report.warnings.append(what)
    for name in (name for name in job.source.exclude_tables if not has_wildcards(name) and is_unknown(name)):
        for meant in get_close_matches(name.lower(), map(str.lower, names_like(name)), 1, _SLIP):
            if meant not in map(str.lower, job.source.exclude_tables):
                what = f"exclude_tables names '{name}', but the database has '{meant}'. Nothing was loaded."
                raise DataError(what, cure="Correct the name, or take it off the list.")


def _vanished(
    job: MirrorSettings, context: RunContext, present: Sequence[SourceTable], copied: Sequence[SourceTable]
) -> list[str]:
    """The tables that have left the source, and whose copies are still there."""
    names = {table.parts for table in present}
    gone = (table for table in copied if table.parts not in names and job.source.selects(table))
    return [
        table_text(table.parts)
        for table in gone
        if open_table(context, job.target.endpoint, TableJob.of(job, table).target.properties.table).state
    ]


def _copy_tables(job: MirrorSettings, context: RunContext, snapshot: DatabaseSnapshot) -> dict[str, Run]:
    def copy(table: SourceTable) -> Run | None:
        if context.stop.is_set():
            return None
        load = partial(_load, snapshot, table, job.source.settings_of(table).watermark)
        assert context.run_inside
        return context.run_inside(run_name(context.run.name, table), TableJob.of(job, table).loaded_by(load))

    runs, tables = {}, snapshot.tables
    with ThreadPoolExecutor(job.source.parallel, "guzzle-mirror") as pool:
        try:
            for number, (table, run) in enumerate(zip(tables, pool.map(copy, tables), strict=True), 1):
                if run:
                    runs[table_text(table.parts)] = run
                if not context.stop.is_set():
                    context.progress(f"{number} of {counted(len(tables), 'table')}", number / len(tables))
        except Stopped:
            pass  # The report counts what has landed, and then says so.
        finally:
            pool.shutdown(cancel_futures=True)
    return runs


def _load(
    snapshot: DatabaseSnapshot, table: SourceTable, watermark: str | None, job: TableJob, context: RunContext
) -> None:
    try:
        address_of(context, job.target.endpoint, job.target.properties.table)
    except SqlError as error:
        raise DataError(error.what, cure="Give the table a `target_table`, or list it in exclude_tables.") from error
    with Destination.open(context, job.target) as destination:
        TableLoad(job, destination, snapshot, table).run(watermark)


def _report(context: RunContext, runs: dict[str, Run]) -> None:
    report, rows = context.report, []
    for table, run in runs.items():
        report.add(run.rows_read, 0, Counts(run.inserted, run.updated, run.deleted))
        rows.append([table, str(run.status), run.rows_read, run.inserted, run.updated, run.deleted, run.message])
    if rows:
        report.artifacts.append(
            Grid(["table", "status", "read", "inserted", "updated", "deleted", "note"], rows, "Tables")
        )
    report.has_side_effects = not context.is_preview
    if context.stop.is_set():
        raise Stopped("The run was stopped. The tables that it had finished stay as they are.")
    if failed := {table: run for table, run in runs.items() if run.status.is_failure}:
        errors = [f"{table}: {run.message}" for table, run in failed.items()][:MOST_ERRORS_SHOWN]
        what = f"{len(failed):,} of {counted(len(runs), 'table')} failed ({listing(failed)})."
        raise GuzzleError("\n  ".join([what, *errors]))
    if warned := [table for table, run in runs.items() if run.status is Status.WARNING]:
        report.warnings.append(f"With warnings: {listing(warned)}.")
    changed = sum(bool(run.inserted or run.updated or run.deleted) for run in runs.values())
    report.notes.append(f"Rows changed in {changed:,} of {counted(len(runs), 'table')}.")
