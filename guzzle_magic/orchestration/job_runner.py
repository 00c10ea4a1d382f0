"""Runs one job, records how it went, and retries it: after a write conflict, and as its group's `Retry` says."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from guzzle_magic.config.documents import Section
from guzzle_magic.config.parameters import Layer
from guzzle_magic.display.blocks import Code
from guzzle_magic.engines.conflict_retries import retrying_conflicts
from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError, Stopped, UsageError
from guzzle_magic.events import Progress
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.job_files import job_document, job_type_of, read_job, review_sql
from guzzle_magic.loading.comments import update_comments
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.group_file import Retry
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.engine_selection import EMBEDDED
from guzzle_magic.runtime.execution_context import ExecutionContext, supervised
from guzzle_magic.runtime.results import RunResult
from guzzle_magic.runtime.run_lifecycle import RecordedRun, as_guzzle_error
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.runtime.session import Session


def run_job(
    session: Session, name: str, arguments: Mapping[str, str], *, is_preview: bool = False, line: str = ""
) -> RunResult:
    """`line` is the command that runs it again. It is shown if the run is stopped before it has written."""
    document = job_document(session.home, name)

    def run(execution: ExecutionContext) -> RunResult:
        runner = JobRunner(execution, name, document)
        result = runner.run()
        if line and result.run.status is Status.ABORTED and not runner.is_committed:
            return replace(result, offered=[NextStep.of_line("Resume", line)])
        return result

    return supervised(session, arguments, run, is_preview=is_preview)


def perform_and_describe(job: Job, context: RunContext) -> None:
    job.perform(context)
    update_comments(context, job.full_target, job.descriptions)


class JobRunner:
    def __init__(
        self,
        execution: ExecutionContext,
        name: str,
        document: Section,
        *,
        label: str = "",
        stage_key: str | None = None,
        stage_name: str = "",
        perform: Callable[[Job, RunContext], None] = perform_and_describe,
        job: Job | None = None,
        scope: Scope | None = None,
    ) -> None:
        """`stage_key` identifies the job within a group's run. An append is committed only once for each key.

        `job` is given where it has no file, as for one table of a mirror. `document` and `scope` are then the mirror's.
        """
        stage_key = stage_key or execution.work_key
        self._execution, self._document, self._stage_key = execution, document, stage_key
        self._stage_name, self._perform = stage_name, perform
        self._own_parameters = {"job_config_name": name}
        self._scope = scope = scope or execution.scope(Layer("", self._own_parameters))
        module = job.job.type if job else job_type_of(document)
        self._recorded = RecordedRun(execution, name, module, scope, label=label, resume_key=stage_key)
        self._job = job
        self._notes: list[str] = []
        self._tries = 0

    @property
    def is_committed(self) -> bool:
        return self._recorded.report.is_committed

    def run(self, retry: Retry | None = None) -> RunResult:
        with self._recorded.started() as active:
            self._own_parameters["job_instance_id"] = str(active.run.job_instance_id)
            try:
                self._job = self._job or read_job(self._document, self._scope.reading)
                self._notes += self._emit_lineage(active.run)
                self._run_with_retries(self._job, active, retry or Retry())
            except Exception as error:
                result = self._finish(as_guzzle_error(error))
                if self._execution.parent is None and not isinstance(error, GuzzleError):
                    raise
                return result
            return self._finish(None)

    def _run_with_retries(self, job: Job, active: ActiveRun, retry: Retry) -> None:
        committed = None
        while True:
            self._tries += 1
            try:
                self._recorded.compute.run(
                    lambda engine: self._attempt(job, engine, active),
                    lambda: not self._recorded.report.has_side_effects,
                )
                return
            except (Stopped, ConfigError, UsageError):
                raise
            except GuzzleError:
                if self._tries > retry.count:
                    raise
            finally:
                # A retry that finds the rows already committed counts nothing, so the earlier report is kept.
                self._recorded.report = committed or self._recorded.report
                committed = self._recorded.report if self._recorded.report.is_committed else None
            activity = f"waiting to retry ({self._tries} of {retry.count})"
            self._execution.listener(Progress(active.run.job_instance_id, active.run.name, activity))
            if active.stop.wait(retry.interval):
                raise Stopped("The run was stopped.")

    def _attempt(self, job: Job, engine: Engine, active: ActiveRun) -> None:
        if active.stop.is_set():
            raise Stopped("The run was stopped.")
        if engine.name == EMBEDDED or any(text.is_script for text in job.all_sql()):
            self._verify_sql(job, self._document, engine)
        recorded = self._recorded

        def perform() -> None:
            recorded.report = Report(has_side_effects=recorded.report.has_side_effects)
            if self._execution.is_preview:
                recorded.report.artifacts += [Code(text.sql.strip()) for text in job.sql_texts() if text.endpoint]
            stage = {"stage_key": self._stage_key, "stage_name": self._stage_name}
            self._perform(job, recorded.context(engine, active.stop, run_inside=self._run_inside, **stage))

        # After the commit, a conflict comes from post SQL, and a retry would write the rows again.
        retrying_conflicts(perform, lambda: not self._recorded.report.is_committed)

    def _run_inside(self, name: str, job: Job) -> Run:
        inside = self._execution.inside(self._recorded.run)
        return JobRunner(inside, name, self._document, job=job, scope=self._scope).run().run

    def _verify_sql(self, job: Job, document: Section, engine: Engine) -> None:
        """Raises before any statement runs if the SQL is wrong or needs Spark."""
        datastore = self._scope.datastore
        review = review_sql(job, document, lambda endpoint: datastore(endpoint).speaks_spark_sql)
        if engine.name != EMBEDDED:
            for statement in review.unparsed:
                engine.view(f"EXPLAIN {statement}")  # It fails only for a syntax error.
            return
        if review.mistakes:
            raise ConfigErrors(review.mistakes) from next(iter(review.unparsed.values()), None)
        if review.gaps:
            raise review.gaps[0]
        texts = list(job.all_sql())
        # Without pre or post SQL nothing runs before the commit, so the run itself is the check.
        for text in texts if any(text.is_script for text in texts) else ():
            if text.endpoint:
                datastore(text.endpoint).verify(engine, text.sql)

    def _finish(self, error: GuzzleError | None) -> RunResult:
        recorded = self._recorded
        run = recorded.outcome(error, [f"Tried {self._tries} times."] * (self._tries > 1) + self._notes)
        later_notes = [*self._execution.unused_arguments_note(run), *self._emit_lineage(run)]
        message = " ".join(filter(None, [run.message, *(note for note in later_notes if note not in run.message)]))
        run, is_misconfigured = (
            recorded.finish(replace(run, message=message)),
            isinstance(error, ConfigError | UsageError),
        )
        cure = error.cure if error else ""
        return RunResult(run, recorded.report.artifacts, self._execution.is_preview, is_misconfigured, cure=cure)

    def _emit_lineage(self, run: Run) -> list[str]:
        """Sends an OpenLineage event, if the home names a server. Returns a note if that fails."""
        settings = self._scope.home.settings.openlineage
        if settings is None or self._job is None or self._execution.is_preview:
            return []
        from guzzle_magic.orchestration.openlineage import emit_event

        return emit_event(settings, self._scope, run, self._job)
