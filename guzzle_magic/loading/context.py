"""What a load needs to know about the run that it is part of."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from datetime import datetime

from guzzle_magic.config.home import Home
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.display.results import Block
from guzzle_magic.errors import Stopped
from guzzle_magic.events import Listener, Progress
from guzzle_magic.loading.side_effects import recording_sql
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog, RunsStatements
from guzzle_magic.plugins.engines import Catalog, Engine, Relation
from guzzle_magic.repository.protocol import Repository
from guzzle_magic.repository.records import Run
from guzzle_magic.sql.merge import Counts


@dataclass
class Report:
    """Filled in as the run goes, so that a failed run still tells how far it came."""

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
    repository: Repository
    datastore: Callable[[str], Datastore]
    listener: Listener
    stop: threading.Event
    has_explicit_date: bool = False
    is_preview: bool = False
    report: Report = field(default_factory=Report)
    stage_key: str | None = None
    """Names this job's place in one stage of one batch, where an append must not repeat."""
    stage_name: str = ""
    """The same place for the table's commit, in words that are the same in every repository."""
    check_outcome: Callable[[Relation, Relation], None] | None = None
    """Is shown the target's rows as they are and as the commit would leave them, and may raise."""

    @property
    def business_date(self) -> datetime:
        return self.run.business_date

    def catalog(self, endpoint: str) -> Catalog | None:
        """Where a subquery in one of the job's expressions finds its tables."""
        datastore = self.datastore(endpoint)
        return datastore if isinstance(datastore, DeltaCatalog) else None

    def progress(self, activity: str, fraction: float | None = None) -> None:
        if self.stop.is_set():
            raise Stopped("The run was stopped.")
        self.listener(Progress(self.run.job_instance_id, self.run.name, activity, fraction))

    def run_script(self, endpoint: str, script: tuple[str, ...]) -> None:
        """Runs pre or post SQL. A preview runs none."""
        for statement in () if self.is_preview else script:
            with recording_sql(self, endpoint, statement):
                self.report.has_side_effects = True
                if rows := self.datastore(endpoint).require(RunsStatements).execute(self.engine, statement):
                    self.engine.stage(rows)  # A query is run for the errors that it may raise.
