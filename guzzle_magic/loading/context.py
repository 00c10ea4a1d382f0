"""The context of one job run: its engine, repository and report, and the running of its pre and post SQL."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from guzzle_magic.config.home import Home
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.display.blocks import Block
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.events import Listener, Progress
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog, HasAddresses, HoldsTables, RunsStatements
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.plugins.targets import Stamp, Target
from guzzle_magic.repository.records import Load, LoadStatus, Run, based_on, new_id, stamp_of
from guzzle_magic.sql.merge import Counts
from guzzle_magic.sql.parsing import first_word, split_statements
from guzzle_magic.sql.scripts import tables_touched, tables_written

if TYPE_CHECKING:
    from guzzle_magic.repository.store import Store

REJECTS, SQL = "rejects", "sql"
"""The operations under which a run's other writes are recorded, so that `undo` can tell them from other people's."""


@dataclass
class Report:
    """A run's counts and messages. It is filled in as the run goes, so a failed run still shows how far it came."""

    rows_read: int = 0
    rows_rejected: int = 0
    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    artifacts: list[Block] = field(default_factory=list)
    has_side_effects: bool = False
    is_committed: bool = False

    def add(self, rows_read: int, rows_rejected: int, counts: Counts) -> None:
        self.rows_read += rows_read
        self.rows_rejected += rows_rejected
        self.counts = Counts(*map(sum, zip(astuple(self.counts), astuple(counts), strict=True)))


@dataclass(frozen=True)
class RunContext:
    run: Run
    home: Home
    parameters: Parameters
    engine: Engine
    repository: Store
    datastore: Callable[[str], Datastore]
    listener: Listener
    stop: threading.Event
    has_explicit_date: bool = False
    is_preview: bool = False
    report: Report = field(default_factory=Report)
    stage_key: str | None = None
    """Identifies this job within one stage of one batch. An append is made only once for each key."""
    stage_name: str = ""
    """Like `stage_key`, but free of this repository's ids. It is written into the table's commit."""
    build_record: Mapping[str, object] | None = None
    """What a build found before it started this job. It is stored with the load."""
    check_outcome: Callable[[Relation, Relation], None] | None = None
    """Called before the commit with the target's rows before and after it. It raises to stop the commit."""
    run_inside: Callable[[str, Any], Run] | None = None
    """Runs a `Job` under the given name, as a run of its own inside this one. Its failure is not raised."""

    @property
    def business_date(self) -> datetime:
        return self.run.business_date

    @property
    def state_name(self) -> str:
        """The name in this run's loads. A retry of rejects, or a mirror's table, has its job's name in its own."""
        name = self.run.name
        for job in self.home.settings.former_names.job:
            if name == retry_name(job):
                return retry_name(self.home.state_name(job))
            if name.startswith(f"{job}: "):
                return self.home.state_name(job) + name.removeprefix(job)
        return self.home.state_name(name)

    def catalog(self, endpoint: str) -> Catalog | None:
        """The catalog in which a subquery in one of the job's expressions finds its tables."""
        datastore = self.datastore(endpoint)
        return datastore if isinstance(datastore, DeltaCatalog) else None

    def progress(self, activity: str, fraction: float | None = None, rows: int = 0) -> None:
        if self.stop.is_set():
            raise Stopped("The run was stopped.")
        rows = rows or self.report.rows_read
        self.listener(Progress(self.run.job_instance_id, self.run.name, activity, fraction, rows))

    def run_script(self, endpoint: str, script: tuple[str, ...]) -> None:
        """Runs pre or post SQL. A preview runs none."""
        for statement in () if self.is_preview else script:
            self.datastore(endpoint).check_writable(tables_touched(statement))
            with recording_sql(self, endpoint, statement):
                self.report.has_side_effects = True
                rows = self.datastore(endpoint).require(RunsStatements).execute(self.engine, statement)
                if isinstance(rows, Relation):
                    self.engine.stage(rows)  # A query is run for the errors that it may raise.


def address_of(context: RunContext, endpoint: str, table: str) -> str:
    return context.home.relative(context.datastore(endpoint).require(HasAddresses).address(table))


def retry_name(job: str) -> str:
    """The job name under which rejects are retried. It differs from the job's own, whose watermark must not move."""
    return f"rejects retry {job}"


def new_load(context: RunContext, endpoint: str, table: str, operation: str) -> Load:
    run, address = context.run, address_of(context, endpoint, table) if table else ""
    load = Load(new_id(), run.job_instance_id, context.state_name, run.environment, address, None, -1)
    return replace(load, endpoint=endpoint, table_name=table, operation=operation)


@contextmanager
def recording_rejects(context: RunContext, endpoint: str, table: str, target: Target) -> Iterator[Stamp]:
    """Records a write to a reject table. Yields the stamp for the one commit that the block makes."""
    load = _intend(context, endpoint, table, target, REJECTS)
    yield stamp_of(load)
    _confirm(context, load, target)


@contextmanager
def recording_sql(context: RunContext, endpoint: str, script: str) -> Iterator[None]:
    """Records which table versions the script makes."""
    with ExitStack() as recordings:
        if context.datastore(endpoint).speaks_spark_sql:
            for table in tables_written(script):
                recordings.enter_context(_recording_table(context, endpoint, table, len(split_statements(script))))
        elif first_word(script) != "SELECT":
            load = new_load(context, endpoint, "", SQL)
            context.repository.open_load(replace(load, job="", status=LoadStatus.DONE), ())
        yield


@contextmanager
def _recording_table(context: RunContext, endpoint: str, table: str, statements: int) -> Iterator[None]:
    def current_table() -> Target:
        return context.datastore(endpoint).require(HoldsTables).table(context.engine, table)

    load = None
    with suppress(GuzzleError):  # Only Delta tables have versions. The statement itself reports real mistakes.
        load = _intend(context, endpoint, table, current_table(), SQL, statements=statements)
    try:
        yield
    finally:
        with suppress(GuzzleError):  # The record then stays open, as after a crash.
            if load:
                _confirm(context, load, current_table())


def _intend(context: RunContext, endpoint: str, table: str, target: Target, operation: str, **state: object) -> Load:
    load = replace(based_on(new_load(context, endpoint, table, operation), target.state), job="", state=state)
    context.repository.open_load(load, ())
    return load


def _confirm(context: RunContext, load: Load, target: Target) -> None:
    table_id, version = (target.state.id, target.state.version) if target.state else (None, -1)
    if table_id != load.table_id:
        load = replace(load, base_version=-1, state={"dropped": load.table_id} if load.table_id else {})
    has_changed = version != load.base_version or "dropped" in load.state
    status = LoadStatus.DONE if has_changed else LoadStatus.ABANDONED
    context.repository.close_load(replace(load, status=status, table_id=table_id, version=version))
