"""The lifecycle of one run (a job, a load of `tail` or a repair): record it, give it an engine, record its end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from threading import Event
from typing import Any, TypeVar

from guzzle_magic.debug import trace_error
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.engine_selection import EngineSelector
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.results import stored_artifacts
from guzzle_magic.runtime.scope import Scope

T = TypeVar("T")


class RecordedRun:
    def __init__(
        self, execution: ExecutionContext, name: str, module: str, scope: Scope | None = None, **fields: Any
    ) -> None:
        """`fields` are passed on to the `Run` record."""
        self.execution, self.scope, self.report = execution, scope or execution.scope(), Report()
        self.run = execution.new_run(name, module, self.scope, **fields)
        self.compute = EngineSelector(self.scope)

    @contextmanager
    def started(self) -> Iterator[ActiveRun]:
        with self.execution.running(self.run, self.scope) as active:
            self.run, active.cancel = active.run, self.compute.cancel
            yield active

    def context(self, engine: Engine, stop: Event, **options: Any) -> RunContext:
        execution, options = self.execution, {"is_preview": self.execution.is_preview, "report": self.report, **options}
        return self.scope.context(self.run, engine, execution.repository, execution.listener, stop, **options)

    def outcome(self, error: GuzzleError | None, notes: Sequence[str] = ()) -> Run:
        """The run with its status, message and counts."""
        report = self.report
        status, sentences = Status.WARNING if report.warnings else Status.SUCCESS, report.warnings + report.notes
        if error:
            trace_error(error)
            status = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED
            sentences = ["The rows were committed, but a later step failed."] * report.is_committed + [str(error)]
        counts = {"rows_read": report.rows_read, "rows_rejected": report.rows_rejected, **asdict(report.counts)}
        message = " ".join(dict.fromkeys([*sentences, *notes, *self.compute.notes]))
        return replace(self.run, status=status, engine=self.compute.engine_name, message=message, **counts)

    def finish(self, outcome: Run) -> Run:
        artifacts = self.report.artifacts
        self.run = self.execution.finish(outcome, {"exhibits": stored_artifacts(artifacts)} if artifacts else None)
        return self.run

    def carry_out(self, steps: Callable[[ActiveRun], T]) -> T:
        """Runs the steps and records the outcome. An error is recorded, and then raised again."""
        with self.started() as active:
            try:
                result = steps(active)
            except Exception as error:
                self.finish(self.outcome(as_guzzle_error(error)))
                raise
            self.finish(self.outcome(None))
            return result

    def on_engine(self, active: ActiveRun, step: Callable[[RunContext], T]) -> T:
        """The step starts over on Spark if it meets something that only Spark can do."""
        return self.compute.run(lambda engine: step(self.context(engine, active.stop, has_explicit_date=False)))


def as_guzzle_error(error: Exception) -> GuzzleError:
    if isinstance(error, GuzzleError):
        return error
    unexpected = GuzzleError(f"Unexpected {type(error).__name__}: {error}")
    unexpected.__cause__ = error
    return unexpected
