"""A Delta endpoint, and the recorded runs in which tail changes its tables."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar, cast

from guzzle_magic.engines.conflicts import retrying_conflicts
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.jobs.computing import Compute
from guzzle_magic.jobs.frame import Frame
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.deliveries import loaded_versions
from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.engines import Catalog, Engine
from guzzle_magic.plugins.targets import Target
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.sql.quoting import quote
from guzzle_magic.tail.delta.glance import glance_at_log
from guzzle_magic.tail.tables import Table

T = TypeVar("T")
LOADS = "tail"
"""The job under which the ledger keeps every rule's files, so that renaming a rule reloads nothing."""


class Lake:
    def __init__(self, frame: Frame, endpoint: str, stop: threading.Event) -> None:
        self._stop = stop
        self._frame, self._scope, self.endpoint = frame, frame.scope(), endpoint
        self.datastore = self._scope.datastore(endpoint)

    def name_of(self, table: Table) -> str:
        """A dataset is a database. A project means something only in a catalog."""
        has_catalogs = not getattr(self.datastore, "path", None)
        return ".".join(map(quote, filter(None, (table.project * has_catalogs, table.dataset, table.name))))

    def open(self, context: RunContext, table: Table) -> Target:
        return open_table(context, self.endpoint, self.name_of(table))

    def template(self, context: RunContext, table: Table | None) -> Target | None:
        found = self.open(context, table) if table else None
        if found and found.state is None:
            raise GuzzleError("The template does not exist.", where=found.name, cure="Create it, or remove the key.")
        return found

    def section(self, table: Table, properties: dict[str, Any] | None = None, **keys: Any) -> TargetSection:
        properties = {"table": self.name_of(table), **(properties or {})}
        return TargetSection.model_validate({"endpoint": self.endpoint, "properties": properties, **keys})

    def mark(self, table: Table) -> str:
        def read(context: RunContext) -> str:
            with Destination.open(context, self.section(table)) as destination:
                return self.mark_of(table, destination)

        return self.look(read)

    def mark_of(self, table: Table, destination: Destination) -> str:
        last = destination.ledger.last_load()
        return f"{last.load_id if last else ''} {glance_at_log(cast(Catalog, self.datastore), table)}"

    def holdings(self, table: Table) -> Callable[[str, int], bool]:
        def read(context: RunContext) -> Callable[[str, int], bool]:
            with Destination.open(context, self.section(table)) as destination:
                held = loaded_versions(destination.ledger.deliveries())
            return lambda url, size: any(one.size == size for one in held.get(context.home.relative(url), ()))

        return self.look(read)

    def load(self, label: str, work: Callable[[RunContext], None]) -> None:
        self.run(LOADS, label, work)

    def look(self, work: Callable[[RunContext], T]) -> T:
        """For work that changes nothing."""
        run = self._frame.new_run(LOADS, "tail", self._scope)
        return Compute(self._scope).run(lambda engine: work(self._context(run, engine, Report(), None)))

    def run(self, name: str, label: str, work: Callable[[RunContext], None], stage_key: str | None = None) -> None:
        """`work` must be safe to repeat: it is, after a conflict, and on Spark if its SQL needs that."""
        frame, compute, report = self._frame, Compute(self._scope), Report()
        with frame.running(frame.new_run(name, "tail", self._scope, label=label), self._scope) as active:
            active.cancel = compute.cancel
            status, message = Status.FAILED, "It ended unexpectedly."
            try:
                context = partial(self._context, active.run, report=report, stage_key=stage_key)
                compute.run(lambda engine: retrying_conflicts(partial(work, context(engine))))
                status = Status.WARNING if report.warnings else Status.SUCCESS
                message = " ".join([*report.warnings, *report.notes, *compute.notes])
            except GuzzleError as error:
                status, message = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED, str(error)
                raise
            finally:
                counts = {"rows_read": report.rows_read, "rows_rejected": report.rows_rejected, **asdict(report.counts)}
                frame.finish(replace(active.run, status=status, message=message, engine=compute.engine_name, **counts))

    def _context(self, run: Run, engine: Engine, report: Report, stage_key: str | None) -> RunContext:
        frame = self._frame
        return self._scope.context(
            run, engine, frame.repository, frame.listener, self._stop, report=report, stage_key=stage_key
        )
