"""Puts a loader together for one command, and runs it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from guzzle_magic.errors import Stopped, UsageError
from guzzle_magic.events import Listener, Progress
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.runtime.interrupts import interruptibly
from guzzle_magic.runtime.session import Session
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_magic.tail.destinations import TailContext, TailDestination
from guzzle_magic.tail.google import Google
from guzzle_magic.tail.history import History
from guzzle_magic.tail.loader import Loader
from guzzle_magic.tail.report import TailReport
from guzzle_magic.tail.rules import Rule
from guzzle_magic.tail.storage import Storage, resolved

if TYPE_CHECKING:
    from guzzle_magic.runtime.cancellation import Supervisor
    from guzzle_magic.tail.delta.lake import Lake

BIGQUERY_HISTORY = "~/.bqtail"


@dataclass(frozen=True)
class Plan:
    rules: Sequence[Rule]
    source: str
    google: Google
    endpoint: str | None
    parameters: Mapping[str, str]
    bucket: str | None
    history: str | None
    ops: str | None
    settle_seconds: float
    debug: Callable[[str], None]


def run(session: Session, plan: Plan, report: TailReport, work: Callable[[Loader], None] | None = None) -> TailReport:
    """For a stream, being stopped is the usual end."""
    work = work or (Loader.stream if report.is_stream else Loader.run_once)
    try:
        with suppress(*((Stopped, KeyboardInterrupt) if report.is_stream else ())):
            (_on_delta if plan.endpoint else _on_bigquery)(session, plan, report, work)
    finally:
        report.seconds = time.monotonic() - report.started
    return report


def _on_delta(session: Session, plan: Plan, report: TailReport, work: Callable[[Loader], None]) -> None:
    from guzzle_magic.system.host import is_on_databricks
    from guzzle_magic.tail.delta.destination import DeltaDestination

    endpoint, own_folder = str(plan.endpoint), str(session.home.state_folder / "tail")
    # SQLite is not safe on Databricks' file systems. There the ledger alone outlives the process.
    history = str(scratch_folder() / "tail") if is_on_databricks() else own_folder
    if is_on_databricks() and not plan.history and any(rule.has_table_per_group for rule in plan.rules):
        raise UsageError(
            "A table named by $GroupID needs a history that outlives the run.", cure="Give -H a folder that lasts."
        )
    datastore = session.scope(plan.parameters).datastore(endpoint)
    if not isinstance(datastore, DeltaCatalog):
        raise UsageError(f"'{endpoint}' is not a Delta endpoint.", cure="Name one with `technology: delta`.")
    supervisors: list[Supervisor] = []

    def open_lake(listener: Listener) -> Lake:
        from guzzle_magic.runtime.execution_context import outermost_execution
        from guzzle_magic.tail.delta.lake import Lake

        execution = replace(outermost_execution(session, plan.parameters), listener=listener)
        supervisors.append(execution.supervisor)
        return Lake(execution, endpoint, session.stop)

    def start(listener: Listener) -> None:
        around = _surroundings(session, plan, report, listener)
        destination = DeltaDestination(around, datastore, partial(open_lake, listener))
        with _loader(around, plan, destination, plan.history or history, plan.history or own_folder) as loader:
            work(loader)

    def check() -> None:
        for supervisor in supervisors:
            supervisor.check()

    interruptibly(session, start, check=check)


def _on_bigquery(session: Session, plan: Plan, report: TailReport, work: Callable[[Loader], None]) -> None:
    def start(listener: Listener) -> None:
        around, history = _surroundings(session, plan, report, listener), plan.history or BIGQUERY_HISTORY
        plan.google.sign_in()
        from guzzle_magic.tail.bigquery.destination import BigQueryDestination

        with _loader(around, plan, BigQueryDestination(around, plan.bucket), history, history) as loader:
            work(loader)

    interruptibly(session, start)


def _surroundings(session: Session, plan: Plan, report: TailReport, listener: Listener) -> TailContext:
    def show(activity: str) -> None:
        report.activity = activity
        listener(Progress(0, "tail", activity))

    return TailContext(plan.source, Storage(plan.google), plan.google, report, session.stop, show, plan.debug)


@contextmanager
def _loader(around: TailContext, plan: Plan, destination: TailDestination, history: str, ops: str) -> Iterator[Loader]:
    if "://" in (history := resolved(history)):
        raise UsageError("The history needs locks, which a bucket does not have.", cure="Give -H a local folder.")
    with closing(History(Path(history), [destination.scope(rule) for rule in plan.rules])) as opened:
        yield Loader(
            around,
            plan.rules,
            destination,
            opened,
            ops=resolved(plan.ops or ops),
            keeps_journal=bool(plan.ops),
            settle_seconds=plan.settle_seconds,
        )
