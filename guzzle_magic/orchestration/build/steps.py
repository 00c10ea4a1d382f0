"""Brings one job up to date: decides whether it has to run, runs it, and records what it found."""

from __future__ import annotations

from dataclasses import asdict, replace
from threading import Event

from guzzle_magic.config.parameters import job_layer
from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.comments import update_comments
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import locking
from guzzle_magic.orchestration.build.full_refresh import emptied, is_refillable
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.build.records import (
    BuildRecord,
    InputChange,
    Observation,
    is_local,
    location_of,
    observe_log,
)
from guzzle_magic.orchestration.build.results import Action, Decision, Refresh
from guzzle_magic.orchestration.build.staleness import Assessment
from guzzle_magic.orchestration.build.tables import TableReader
from guzzle_magic.orchestration.job_runner import JobRunner, perform_and_describe
from guzzle_magic.repository.records import LoadStatus, Status
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.results import RunResult
from guzzle_magic.runtime.run_lifecycle import RecordedRun


class BuildStep:
    def __init__(self, execution: ExecutionContext, project: Project, name: str, stop: Event) -> None:
        self._execution, self._project, self._name, self._stop = execution, project, name, stop
        self._definition, self._document = project.jobs[name], job_document(execution.home, name)
        self._record: BuildRecord | None = None
        self._input_change: InputChange | None = None
        self._stage_key = f"run {execution.parent.job_instance_id if execution.parent else 0}/{name}"

    def decide(self) -> Decision:
        """Records no run of its own."""
        scope = self._execution.scope(job_layer(self._name))
        work, job = RecordedRun(self._execution, self._name, "", scope), read_job(self._document, scope.reading)

        def assess(context: RunContext) -> Decision:
            decision = (assessment := Assessment(self._project, job, context)).decide()
            if context.is_preview and assessment.input_change:
                return replace(decision, refresh=self._refresh(job, context, assessment.input_change))
            if decision.action is Action.RUN and not context.is_preview:
                self._record, self._input_change = assessment.record(), assessment.input_change
                if assessment.unfinished:  # An append is made only once for each key.
                    self._stage_key = assessment.unfinished.stage_key or self._stage_key
            return decision

        return work.compute.run(lambda engine: assess(work.context(engine, self._stop)))

    def run(self, decision: Decision, *, starts_afresh: bool = False) -> tuple[RunResult, Decision]:
        """The decision comes back with how the table was refreshed."""
        refresh = None

        def perform(job: Job, context: RunContext) -> None:
            nonlocal refresh
            context.report.notes.append(f"Why it ran: {decision.explanation}")
            if starts_afresh and is_refillable(self._project, self._name):
                job = emptied(self._project, job, context)
            if self._definition.always_runs:
                return perform_and_describe(job, context)
            record = self._record or Assessment(self._project, job, context).record()
            self._pin_inputs(record, context)
            recording = replace(context, build_record=asdict(record))
            if self._input_change:
                refresh = self._refresh(job, recording, self._input_change)
                context.report.notes.append(refresh.reason)
            if not (refresh and refresh.is_incremental):
                job.perform(recording)
            commented = update_comments(context, job.full_target, job.descriptions)
            # A file that was held back or left out is to be reported by each build, as it is by each run.
            if not (context.report.warnings and self._definition.effect == "track"):
                self._finish(record, context, commented)
            return None

        runner = JobRunner(self._execution, self._name, self._document, stage_key=self._stage_key, perform=perform)
        return runner.run(), replace(decision, refresh=refresh)

    def _refresh(self, job: Job, context: RunContext, change: InputChange) -> Refresh:
        from guzzle_magic.orchestration.build.incremental import refresh_incrementally

        return refresh_incrementally(self._project, job, context, change)

    def _pin_inputs(self, record: BuildRecord, context: RunContext) -> None:
        """The job reads the versions that its record names, whatever other runs commit meanwhile.

        A table that its own pre or post SQL writes is left out, since that SQL must see its own changes.
        """
        written = set(map(self._project.address, self._definition.writes))
        for table in (one for one in self._definition.inputs if one.kind == "table"):
            if (seen := record.inputs.get(table.key)) and self._project.address(table) not in written:
                TableReader(context, table).pin(seen)

    def _finish(self, record: BuildRecord, context: RunContext, commented: range) -> None:
        """Adds the table's state after the run. A run that found nothing new adds to the job's last load."""
        target, repository = self._definition.target, context.repository
        assert target
        address, location = self._project.address(target), location_of(context.datastore(target.endpoint), target.name)
        with locking(context, target.endpoint, target.name):
            if (last := repository.latest_load(context.state_name, address)) is None:
                return
            loads = repository.loads_of_runs([context.run.job_instance_id])
            versions = [x.version or 0 for x in loads if x.address == address and x.status is LoadStatus.DONE]
            if versions and max(versions) in commented:
                versions.append(commented[-1])
            if location and is_local(location):
                table = observe_log(location, max(versions, default=None))
            else:
                table = Observation(str(last.table_id), max(versions, default=last.version or 0))
            repository.close_load(replace(record, table=table).stored_in(last))


def failed_run(execution: ExecutionContext, project: Project, name: str, error: GuzzleError) -> RunResult:
    """For a job that failed before its run could start."""
    run = execution.new_run(name, project.jobs[name].module, project.scope)
    with execution.running(run, project.scope) as active:
        status = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED
        return RunResult(execution.finish(replace(active.run, status=status, message=str(error))))
