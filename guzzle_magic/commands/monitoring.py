"""Closer looks at past runs: their rejects, their timeline and their trend."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.commands.browsing import Id, InEnvironment
from guzzle_magic.errors import UsageError, counted
from guzzle_magic.jobs.session import Session
from guzzle_magic.plugins.results import Block, Grid, Heading, Paragraph, Result
from guzzle_magic.repository.records import Run, RunFilter

if TYPE_CHECKING:
    from guzzle_magic.jobs.scope import Scope
    from guzzle_magic.plugins.engines import Engine
    from guzzle_magic.repository.store import Store

MOST_BARS = 60
RUNS_OF_RUNS = ("job_group", "stage", "batches")


@dataclass(frozen=True, repr=False)
class Report(Result):
    shown: Sequence[Block]
    records: Sequence[dict[str, Any]] = ()

    def blocks(self) -> Iterable[Block]:
        return self.shown

    def to_json(self) -> Any:
        return list(self.records)


class RunArguments(Arguments):
    positional = ("id",)

    id: Id = Field(description="The run, as `runs` lists it.")


def _find_run(session: Session, run_id: int) -> tuple[Store, Run]:
    from guzzle_magic.repository.opening import open_repository

    repository = open_repository(session.home, create=False)
    if (run := repository.run(run_id)) is None:
        raise UsageError(f"There is no run {run_id}.", cure="`runs` lists the latest.")
    return repository, run


def _with_descendants(repository: Store, run: Run, depth: int = 0) -> Iterator[tuple[int, Run]]:
    yield depth, run
    for child in repository.children(run.job_instance_id) if run.module in RUNS_OF_RUNS else ():
        yield from _with_descendants(repository, child, depth + 1)


@command(RunArguments, role="reader")
def show_timeline(session: Session, arguments: RunArguments) -> Result:
    """Draw when each part of a run ran, and a group's graph in the colours of its jobs' statuses."""
    from guzzle_magic.commands import charts
    from guzzle_magic.jobs.results import run_fields

    repository, run = _find_run(session, arguments.id)
    lanes = list(islice(_with_descendants(repository, run), MOST_BARS + 1))
    shown: list[Block] = [Heading(run.label or run.name, run.status, f"run {arguments.id}")]
    shown.append(charts.timeline(lanes[:MOST_BARS]))
    if len(lanes) > MOST_BARS:
        shown.append(Paragraph(f"These are the first {MOST_BARS}. `runs parent={arguments.id}` lists the rest."))
    detail = repository.run_detail(arguments.id)
    if detail.get("edges") and len(detail["steps"]) <= MOST_BARS:
        attempts = (*detail.get("attempts", ()), arguments.id)
        statuses = {job.label: job.status for attempt in attempts for job in repository.children(attempt)}
        steps = {step["label"]: statuses.get(step["label"], "NOT_STARTED") for step in detail["steps"]}
        shown += [Heading("What waits for what"), charts.graph(steps, detail["edges"])]
    return Report(shown, [run_fields(own) for _, own in lanes[:MOST_BARS]])


class TrendArguments(InEnvironment):
    positional = ("name",)

    name: str = Field(description="A job, group or stage.")
    limit: int = Field(MOST_BARS, ge=1, le=300, description="How many of its latest runs.")


@command(TrendArguments, role="reader")
def show_trend(session: Session, arguments: TrendArguments) -> Result:
    """Draw the rows and durations of a job's latest runs."""
    from guzzle_magic.commands import charts
    from guzzle_magic.jobs.results import run_fields
    from guzzle_magic.repository.opening import open_repository

    wanted = RunFilter(name=arguments.name, environment=arguments.environment or session.defaults.get("environment"))
    found = open_repository(session.home, create=False).runs(wanted, limit=arguments.limit)
    if not (runs := [run for run in reversed(found) if run.end_time]):
        return Report([Paragraph(f"No run of {arguments.name} has ended yet.")])
    heading = Heading(arguments.name, detail=f"the latest {counted(len(runs), 'run')}, oldest first")
    return Report([heading, charts.trend(runs)], list(map(run_fields, runs)))


class RejectsArguments(RunArguments):
    limit: int = Field(100, ge=1, le=100_000, description="How many rows.")


@command(RejectsArguments, role="contributor")
def show_rejects(session: Session, arguments: RejectsArguments) -> Result:
    """List the rows that a job's run rejected, with their reasons."""
    from guzzle_magic.commands.sampling import with_engine

    repository, run = _find_run(session, arguments.id)
    if run.module in RUNS_OF_RUNS:
        raise UsageError(f"Run {arguments.id} is not a job's.", cure=f"`runs parent={arguments.id}` lists its parts.")
    if not run.rows_rejected:
        return Report([Paragraph("This run rejected no rows.")])
    scope = _scope_of_run(session, run, repository.run_parameters(arguments.id))
    grid = with_engine(session, scope, lambda engine: _rejected_rows(engine, scope, run, arguments.limit))
    if grid is None:
        return Report([Paragraph("Its rejects are not stored: the job keeps none, or a later run replaced them.")])
    heading = Heading(f"{counted(grid.total or 0, 'row')} rejected by {run.name}", detail=f"run {arguments.id}")
    return Report([heading, grid], [dict(zip(grid.columns, row, strict=True)) for row in grid.rows])


def _scope_of_run(session: Session, run: Run, parameters: dict[str, str]) -> Scope:
    """The run's own values, so that a table name that depends on them comes out the same."""
    from guzzle_magic.config.documents import Template
    from guzzle_magic.config.parameters import Layer
    from guzzle_magic.jobs.scope import Scope

    recorded = Layer("the run's parameters", {name: Template(value) for name, value in parameters.items()})
    return Scope(session.home, {"environment": run.environment}, given=(recorded,))


def _rejected_rows(engine: Engine, scope: Scope, run: Run, limit: int) -> Grid | None:
    from guzzle_magic.jobs.reading import job_document, read_job
    from guzzle_magic.loading.rejects import reject_table
    from guzzle_magic.plugins.engines import count_rows, fetch
    from guzzle_magic.sql.quoting import quote_all

    job: Any = read_job(job_document(scope.home, run.name), scope.reading)
    if getattr(job, "reject", None) is None:
        return None
    endpoint, name = reject_table(job.reject, job.target)
    table, of_run = scope.datastore(endpoint).table(engine, name), f"_job_instance_id = {run.job_instance_id}"
    if table.state is None or not (total := count_rows(engine, rows := table.rows(), of_run)):
        return None
    titles = {"_source_file": "(file)", "_position": "(position)", "_validation_error": "(reason)"}
    titles |= {column: column for column in rows.names if column not in (*titles, *_BOOKKEEPING)}
    found = fetch(engine, f"SELECT {quote_all(titles)} FROM {rows} WHERE {of_run} ORDER BY 1, 2 LIMIT {limit}")
    has_raw = any(row[list(titles).index("_raw_record")] for row in found)
    kept = [place for place, column in enumerate(titles) if has_raw or column != "_raw_record"]
    columns = list(titles.values())
    return Grid([columns[n] for n in kept], [[row[n] for n in kept] for row in found], f"From {table.name}", total)


_BOOKKEEPING = ("_job_instance_id", "_rejected_at", "_delivery_id")
