"""Gives a repair what a job gets: a record of its run, an engine and a way to be stopped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from typing import TypeVar

from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.jobs.computing import Compute
from guzzle_magic.jobs.exhibits import stored_exhibits
from guzzle_magic.jobs.frame import Frame
from guzzle_magic.jobs.supervision import Active
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.sql.merge import Counts

T = TypeVar("T")


def add_to(report: Report, rows_read: int, rows_rejected: int, counts: Counts) -> None:
    report.rows_read += rows_read
    report.rows_rejected += rows_rejected
    report.counts = Counts(*map(sum, zip(astuple(report.counts), astuple(counts), strict=True)))


class Work:
    def __init__(self, frame: Frame, name: str, module: str) -> None:
        self.frame, self.scope, self.report = frame, frame.scope(), Report()
        self.run = frame.new_run(name, module, self.scope)
        self._compute = Compute(self.scope)

    def carry_out(self, steps: Callable[[Active], T]) -> T:
        """An error is recorded as the run's end, and raised again."""
        with self.frame.running(self.run, self.scope) as active:
            self.run, active.cancel = active.run, self._compute.cancel
            try:
                outcome = steps(active)
            except GuzzleError as error:
                self._finish(Status.ABORTED if isinstance(error, Stopped) else Status.FAILED, [str(error)])
                raise
            report = self.report
            self._finish(Status.WARNING if report.warnings else Status.SUCCESS, report.warnings + report.notes)
            return outcome

    def on_engine(self, active: Active, step: Callable[[RunContext], T]) -> T:
        """The step starts over on Spark if it meets something that only Spark can do."""
        frame, scope = self.frame, self.scope

        def with_context(engine: Engine) -> T:
            options = {"has_explicit_date": False, "is_preview": frame.is_preview, "report": self.report}
            return step(scope.context(self.run, engine, frame.repository, frame.listener, active.stop, **options))

        return self._compute.run(with_context)

    def _finish(self, status: Status, told: list[str]) -> None:
        report = self.report
        counts = {"rows_read": report.rows_read, "rows_rejected": report.rows_rejected, **asdict(report.counts)}
        message = " ".join([*told, *self._compute.notes])
        run: Run = replace(self.run, status=status, engine=self._compute.engine_name, message=message, **counts)
        self.run = self.frame.finish(run, {"exhibits": stored_exhibits(report.exhibits)} if report.exhibits else None)
