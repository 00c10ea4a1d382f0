"""Runs one job, and records how it went."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace

from guzzle_magic.config.documents import Section
from guzzle_magic.config.parameters import Layer
from guzzle_magic.engines.selection import EMBEDDED
from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError, Stopped, UsageError, WriteConflict
from guzzle_magic.events import JobFinished, JobStarted, Listener
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.computing import Compute
from guzzle_magic.jobs.interrupts import interruptibly
from guzzle_magic.jobs.reading import job_document, job_type_of, read_job, review_sql
from guzzle_magic.jobs.results import RunResult
from guzzle_magic.jobs.scope import Scope
from guzzle_magic.jobs.session import Session
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.results import Code
from guzzle_magic.redaction import redact
from guzzle_magic.repository.opening import open_repository
from guzzle_magic.repository.records import Run, Status, new_id, utc_now

ATTEMPTS_AFTER_CONFLICT = 10


def run_job(session: Session, name: str, arguments: Mapping[str, str], *, is_preview: bool = False) -> RunResult:
    runner = JobRunner(session, name, arguments, is_preview=is_preview)
    return interruptibly(session, runner.run, runner.compute.cancel)


class JobRunner:
    def __init__(
        self,
        session: Session,
        name: str,
        arguments: Mapping[str, str],
        *,
        given: tuple[Layer, ...] = (),
        is_preview: bool = False,
    ) -> None:
        self._session, self._is_preview = session, is_preview
        self._document = job_document(session.home, name)
        arguments = {**session.defaults, **arguments}
        run_id = _run_id(arguments.get("job_instance_id"))
        own = Layer("", {"job_config_name": name, "job_instance_id": str(run_id)})
        self._scope = scope = Scope(session.home, arguments, given=(own, *given))
        self._run = Run(
            run_id, name, job_type_of(self._document), scope.environment_name, scope.business_date, utc_now()
        )
        self._repository = open_repository(session.home, create=not is_preview)
        self._report = Report()
        self.compute = Compute(scope)

    def run(self, listener: Listener) -> RunResult:
        run, parameters = self._run, self._scope.parameters.unresolved()
        with nullcontext() if self._is_preview else self._repository.running(run, parameters):
            listener(JobStarted(run.job_instance_id, run.name))
            try:
                job = read_job(self._document, self._scope.reading)
                self.compute.run(
                    lambda engine: self._attempt(job, engine, listener), lambda: not self._report.has_side_effects
                )
            except GuzzleError as error:
                return self._finish(listener, error)
            except Exception as error:
                self._finish(listener, GuzzleError(f"Unexpected {type(error).__name__}: {error}"))
                raise
            return self._finish(listener, None)

    def _attempt(self, job: Job, engine: Engine, listener: Listener) -> None:
        if engine.name == EMBEDDED:
            self._verify_sql(job, self._document, engine)
        scope, session = self._scope, self._session
        for attempts_left in reversed(range(ATTEMPTS_AFTER_CONFLICT)):
            self._report = Report(has_side_effects=self._report.has_side_effects)
            if self._is_preview:
                self._report.exhibits += [Code(text.sql.strip()) for text in job.sql_texts() if text.endpoint]
            context = RunContext(
                *(self._run, scope.home, scope.parameters, engine, self._repository, scope.datastore, listener),
                *(session.stop, scope.has_explicit_date, self._is_preview, self._report),
            )
            try:
                return job.run(context)
            except WriteConflict:
                # Once the rows have landed, a conflict is post SQL's, and starting over would repeat them.
                if not attempts_left or self._report.is_committed:
                    raise
                time.sleep(random.uniform(0, 0.2))
        return None

    def _verify_sql(self, job: Job, document: Section, engine: Engine) -> None:
        """Settles the engine before any statement runs."""
        datastore = self._scope.datastore
        review = review_sql(job, document, lambda endpoint: datastore(endpoint).speaks_spark_sql)
        if review.mistakes:
            raise ConfigErrors(review.mistakes)
        if review.gaps:
            raise review.gaps[0]
        texts = list(job.sql_texts())
        # Without pre or post SQL nothing runs before the commit, so the run itself is the check.
        for text in texts if any(text.is_script for text in texts) else ():
            if text.endpoint:
                datastore(text.endpoint).verify(engine, text.sql)

    def _finish(self, listener: Listener, error: GuzzleError | None) -> RunResult:
        report = self._report
        status, message = Status.WARNING if report.warnings else Status.SUCCESS, report.warnings + report.notes
        if error:
            status = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED
            message = ["The rows were committed, but a later step failed."] * report.is_committed + [str(error)]
        run = replace(
            self._run,
            status=status,
            end_time=utc_now(),
            engine=self.compute.engine_name,
            message=redact(" ".join(message + self.compute.notes)),
            rows_read=report.rows_read,
            rows_rejected=report.rows_rejected,
            **asdict(report.counts),
        )
        if not self._is_preview:
            self._repository.finish_run(run)
        listener(JobFinished(run.job_instance_id, run.name, run.status, run.message))
        return RunResult(run, report.exhibits, self._is_preview, isinstance(error, ConfigError | UsageError))


def _run_id(given: str | None) -> int:
    if given is None:
        return new_id()
    if not (given.isascii() and given.isdigit() and len(given) <= 18):
        raise UsageError(f"job_instance_id is '{given}'.", cure="Pass a whole number of up to 18 digits, or none.")
    return int(given)
