"""Runs one job, and records how it went."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace

from pydantic import Field

from guzzle_magic.config.documents import Section
from guzzle_magic.config.model import Model
from guzzle_magic.config.parameters import Layer
from guzzle_magic.engines.conflicts import retrying_conflicts
from guzzle_magic.engines.selection import EMBEDDED
from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError, Stopped, UsageError
from guzzle_magic.events import Progress
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.computing import Compute
from guzzle_magic.jobs.exhibits import stored_exhibits
from guzzle_magic.jobs.frame import Frame, supervised
from guzzle_magic.jobs.reading import job_document, job_type_of, read_job, review_sql
from guzzle_magic.jobs.results import RunResult
from guzzle_magic.jobs.session import Session
from guzzle_magic.jobs.supervision import Active
from guzzle_magic.loading.context import Report
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.results import Code, Paragraph
from guzzle_magic.repository.records import Run, Status


class Retry(Model):
    shorthand = "count"

    count: int = Field(0, ge=0, le=1000, description="How many more times a failed job is tried.")
    interval: float = Field(0, ge=0, le=86_400, description="Seconds between tries.")


def run_job(
    session: Session, name: str, arguments: Mapping[str, str], *, is_preview: bool = False, line: str = ""
) -> RunResult:
    """`line` is the command that runs it again. It is shown if the run is stopped before it has written."""
    document = job_document(session.home, name)

    def run(frame: Frame) -> RunResult:
        runner = JobRunner(frame, name, document)
        result = runner.run()
        if line and result.run.status is Status.ABORTED and not runner.is_committed:
            return replace(result, exhibits=[*result.exhibits, Paragraph("To resume:"), Code(line)])
        return result

    return supervised(session, arguments, run, is_preview=is_preview)


class JobRunner:
    def __init__(
        self, frame: Frame, name: str, document: Section, *, label: str = "", stage_key: str | None = None
    ) -> None:
        """`stage_key` names the job's place in a group's work, where its append must not repeat."""
        stage_key = stage_key or frame.work_key
        self._frame, self._document, self._stage_key = frame, document, stage_key
        self._own_parameters = {"job_config_name": name}
        self._scope = frame.scope(Layer("", self._own_parameters))
        self._run = frame.new_run(name, job_type_of(document), self._scope, label=label, resume_key=stage_key)
        self._compute = Compute(self._scope)
        self._report = Report()
        self._job: Job | None = None
        self._notes: list[str] = []
        self._tries = 0

    @property
    def is_committed(self) -> bool:
        return self._report.is_committed

    def run(self, retry: Retry | None = None) -> RunResult:
        with self._frame.running(self._run, self._scope) as active:
            self._run, active.cancel = active.run, self._compute.cancel
            self._own_parameters["job_instance_id"] = str(self._run.job_instance_id)
            try:
                self._job = read_job(self._document, self._scope.reading)
                self._notes += self._announce(self._run)
                self._persevere(self._job, active, retry or Retry())
            except GuzzleError as error:
                return self._finish(error)
            except Exception as error:
                result = self._finish(GuzzleError(f"Unexpected {type(error).__name__}: {error}"))
                if self._frame.parent is None:
                    raise
                return result
            return self._finish(None)

    def _persevere(self, job: Job, active: Active, retry: Retry) -> None:
        landed = None
        while True:
            self._tries += 1
            try:
                self._compute.run(
                    lambda engine: self._attempt(job, engine, active), lambda: not self._report.has_side_effects
                )
                return
            except (Stopped, ConfigError, UsageError):
                raise
            except GuzzleError:
                if self._tries > retry.count:
                    raise
            finally:
                # A try that finds the rows already there has no counts of its own.
                self._report = landed or self._report
                landed = self._report if self._report.is_committed else None
            activity = f"waiting to retry ({self._tries} of {retry.count})"
            self._frame.listener(Progress(self._run.job_instance_id, self._run.name, activity))
            if active.stop.wait(retry.interval):
                raise Stopped("The run was stopped.")

    def _attempt(self, job: Job, engine: Engine, active: Active) -> None:
        if active.stop.is_set():
            raise Stopped("The run was stopped.")
        if engine.name == EMBEDDED:
            self._verify_sql(job, self._document, engine)
        scope, frame = self._scope, self._frame

        def perform() -> None:
            self._report = Report(has_side_effects=self._report.has_side_effects)
            if frame.is_preview:
                self._report.exhibits += [Code(text.sql.strip()) for text in job.sql_texts() if text.endpoint]
            options = {"is_preview": frame.is_preview, "report": self._report, "stage_key": self._stage_key}
            context = scope.context(self._run, engine, frame.repository, frame.listener, active.stop, **options)
            job.perform(context)

        # Once the rows have landed, a conflict is post SQL's, and starting over would repeat them.
        retrying_conflicts(perform, lambda: not self._report.is_committed)

    def _verify_sql(self, job: Job, document: Section, engine: Engine) -> None:
        """Settles the engine before any statement runs."""
        datastore = self._scope.datastore
        review = review_sql(job, document, lambda endpoint: datastore(endpoint).speaks_spark_sql)
        if review.mistakes:
            raise ConfigErrors(review.mistakes)
        if review.gaps:
            raise review.gaps[0]
        texts = list(job.all_sql())
        # Without pre or post SQL nothing runs before the commit, so the run itself is the check.
        for text in texts if any(text.is_script for text in texts) else ():
            if text.endpoint:
                datastore(text.endpoint).verify(engine, text.sql)

    def _finish(self, error: GuzzleError | None) -> RunResult:
        report = self._report
        status, message = Status.WARNING if report.warnings else Status.SUCCESS, report.warnings + report.notes
        if error:
            status = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED
            message = ["The rows were committed, but a later step failed."] * report.is_committed + [str(error)]
        message += [f"Tried {self._tries} times."] * (self._tries > 1) + self._compute.notes + self._notes
        run = replace(
            self._run,
            status=status,
            engine=self._compute.engine_name,
            message=" ".join(message),
            rows_read=report.rows_read,
            rows_rejected=report.rows_rejected,
            **asdict(report.counts),
        )
        message += self._frame.spare_arguments(run)
        run = replace(run, message=" ".join(dict.fromkeys([*message, *self._announce(run)])))
        run = self._frame.finish(run, {"exhibits": stored_exhibits(report.exhibits)} if report.exhibits else None)
        return RunResult(run, report.exhibits, self._frame.is_preview, isinstance(error, ConfigError | UsageError))

    def _announce(self, run: Run) -> list[str]:
        """Tells the OpenLineage server, if the home has one. Gives a note where that fails."""
        settings = self._scope.home.settings.openlineage
        if settings is None or self._job is None or self._frame.is_preview:
            return []
        from guzzle_magic.jobs.openlineage import announce

        return announce(settings, self._scope, run, self._job)
