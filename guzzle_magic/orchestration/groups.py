"""Runs a job group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.home import Folder
from guzzle_magic.config.parameters import Layer
from guzzle_magic.errors import GuzzleError, Stopped, counted, listing
from guzzle_magic.jobs.job_files import job_type_of
from guzzle_magic.orchestration.dispatcher import Dispatcher
from guzzle_magic.orchestration.group_plan import GroupPlan, GroupStep, plan_group
from guzzle_magic.orchestration.job_runner import JobRunner
from guzzle_magic.orchestration.results import KEPT, GroupPreview, ParentResult, warnings_of, with_totals
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import Batch, Run, RunFilter, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.execution_context import CHOSEN_ID, ExecutionContext, supervised
from guzzle_magic.runtime.results import RunResult, command_line
from guzzle_magic.runtime.session import Session

PARTIAL, RESUME = "guzzle.job_group.partial", "guzzle.job_group.resume"


def run_job_group(session: Session, name: str, arguments: Mapping[str, str]) -> ParentResult:
    return supervised(session, arguments, lambda execution: _planned(execution, name).run())


def _planned(execution: ExecutionContext, name: str) -> GroupRunner:
    """Plans the group. A failure to plan is recorded as a failed run, so that notifications go out."""
    scope = execution.scope()
    execution.home.require(Folder.JOB_GROUP, name)
    try:
        return GroupRunner(execution, name)
    except GuzzleError as error:
        with execution.running(execution.new_run(name, "job_group", scope), scope) as active:
            status = Status.ABORTED if isinstance(error, Stopped) else Status.FAILED
            execution.finish(replace(active.run, status=status, message=str(error)))
        raise


def preview_job_group(session: Session, name: str, arguments: Mapping[str, str]) -> GroupPreview:
    return supervised(
        session, arguments, lambda execution: GroupPreview.of(name, GroupRunner(execution, name).plan), is_preview=True
    )


@dataclass(frozen=True)
class Resumption:
    """What this attempt takes over from earlier ones."""

    attempts: Sequence[int] = ()
    """The group runs of those attempts, oldest first."""
    done: Mapping[str, Run] = field(default_factory=dict)
    """The job runs that succeeded in those attempts, by resume key."""
    note: str = ""


class GroupRunner:
    def __init__(
        self,
        execution: ExecutionContext,
        name: str,
        *,
        is_partial: bool = False,
        resumes: bool = False,
        batch: Batch | None = None,
    ) -> None:
        self._batch = batch
        self._execution, self._name = execution.with_layers(Layer("", {"job_group": name})), name
        self._scope = scope = self._execution.scope()
        self._is_partial, self._resumes = is_partial or scope.is_on(PARTIAL), resumes or scope.is_on(RESUME)
        self._former_names = execution.home.settings.former_names
        self._first_name = self._former_names.first("job_group", name)
        self.plan: GroupPlan = plan_group(self._execution, name)

    def run(self, kept: Mapping[str, Run] | None = None) -> ParentResult:
        """`kept` holds the job runs of a stage's earlier attempts that must not be repeated, by resume key."""
        execution, run = self._execution, self._execution.new_run(self._name, "job_group", self._scope)
        run = replace(run, resume_key=self._resume_key(run))
        earlier = self._resumption(run) if self._resumes else Resumption()
        if execution.is_resumed:
            earlier = self._resumption_after_crash(run)
        graph = GroupPreview.of(self._name, self.plan).to_json()
        detail = {**graph, "attempts": earlier.attempts, "resume": self._resume_line(run)}
        with execution.running(run, self._scope, detail) as active:
            # All attempts of a batch stage share their resume keys. Outside a batch, only a resumed run shares them.
            first_attempt = [*earlier.attempts, active.run.job_instance_id][0]
            work = f"batch {run.batch_id} {run.stage}" if run.stage else f"run {first_attempt}"
            keys = {step.label: f"{work}/{self._first_name}/{self._key_of(step)}" for step in self.plan.steps}
            if kept and (held := [label for label, key in keys.items() if key in kept and key not in earlier.done]):
                note = f"{KEPT}: {listing(held)}. `undo {run.batch_id}` lets the batch start afresh."
                earlier = replace(earlier, done={**kept, **earlier.done}, note=f"{earlier.note} {note}".strip())
            done = [label for label, key in keys.items() if key in earlier.done]
            halts = not (self._is_partial or self.plan.group.auto_dependency)
            dispatcher = Dispatcher(list(keys), self.plan.edges, done, halts=halts, empty=self.plan.empty)
            results = self._run_steps(dispatcher, active, keys)

            ran = [result.run for result in results.values()]
            skipped = [
                self._never_started(active.run, step, dispatcher.why_not_started(step.label))
                for step in self.plan.steps
                if step.label not in results and step.label not in done
            ]
            ran_before = [earlier.done[keys[label]] for label in done]
            status = self._status(active, [*ran, *ran_before], skipped)
            run = replace(with_totals(active.run, ran), status=status)
            spare = (
                [] if done or skipped else execution.unused_arguments_note(run)
            )  # A job that did not run may use them.
            message = " ".join(filter(None, [earlier.note, _summary(ran, skipped, ran_before), *spare]))
            run = execution.finish(replace(run, message=message), None, skipped)
        is_misconfigured = run.status is Status.FAILED and any(result.is_misconfigured for result in results.values())
        return ParentResult(run, is_misconfigured=is_misconfigured, runs=[*ran, *skipped], detail=detail)

    def _run_steps(self, dispatcher: Dispatcher, active: ActiveRun, keys: Mapping[str, str]) -> dict[str, RunResult]:
        steps, execution = {step.label: step for step in self.plan.steps}, self._execution.inside(active.run)
        results: dict[str, RunResult] = {}

        def run_step(label: str) -> Status:
            results[label] = self._run_step(execution, steps[label], keys[label])
            return results[label].run.status

        started = dispatcher.run(run_step, self.plan.group.parallel, active, execution.listener)
        return {label: results[label] for label in started}

    def _run_step(self, execution: ExecutionContext, step: GroupStep, key: str) -> RunResult:
        document = self.plan.documents[step.job]
        try:
            runner = JobRunner(
                execution.with_layers(*step.layers),
                step.job,
                document,
                label=step.label,
                stage_key=key,
                stage_name=self._stage_name(step),
            )
            return runner.run(step.entry.retry or self.plan.group.retry)
        except GuzzleError as error:  # Its parameters are wrong, or its start could not be recorded.
            run = execution.new_run(step.job, job_type_of(document), self._scope, label=step.label)
            return RunResult(execution.finish(replace(run, status=Status.FAILED, message=str(error))))

    def _key_of(self, step: GroupStep) -> str:
        """By the job's first name, so that a rename between two attempts repeats nothing."""
        return self._former_names.first("job", step.job) + step.key.removeprefix(step.job)

    def _stage_name(self, step: GroupStep) -> str:
        """Names the step in the table's commit. It holds no repository id, so it outlives the repository."""
        if self._batch is None or self._execution.parent is None:
            return ""
        place = digest([self._batch.context, self._first_name, self._key_of(step)])[:8]
        return f"{self._execution.parent.stage} {date_text(self._batch.business_date)} {place}"

    def _never_started(self, group: Run, step: GroupStep, reason: str) -> Run:
        module = job_type_of(self.plan.documents[step.job])
        fields = {"label": step.label, "status": Status.NOT_STARTED, "message": reason}
        return self._execution.inside(group).new_run(step.job, module, self._scope, **fields)

    def _status(self, active: ActiveRun, ended: Sequence[Run], skipped: Sequence[Run]) -> Status:
        statuses = {run.status for run in ended}
        has_failure = any(status.is_failure for status in statuses)
        if active.stop.is_set() and (has_failure or skipped):
            return Status.ABORTED
        if has_failure and not (self._is_partial and any(status.is_done for status in statuses)):
            return Status.FAILED
        return Status.WARNING if statuses - {Status.SUCCESS} else Status.SUCCESS

    def _resume_key(self, run: Run) -> str:
        def is_user_parameter(name: str) -> bool:
            return not name.startswith("guzzle.") and name not in ("environment", "business_date", CHOSEN_ID)

        parameters = {name: value for name, value in self._execution.arguments.items() if is_user_parameter(name)}
        return digest([self._first_name, run.environment, str(run.business_date), run.batch_id, run.stage, parameters])

    def _resumption(self, run: Run) -> Resumption:
        repository = self._execution.repository
        last = next(iter(repository.runs(RunFilter(resume_key=run.resume_key), limit=1)), None)
        if last and last.status is Status.RUNNING:
            raise GuzzleError(
                f"Run {last.job_instance_id} of {run.name} is still running, so it cannot be resumed.",
                cure=f"Wait for it, or end it with `stop {last.job_instance_id}`.",
            )
        # In a stage, a successful group is resumed too: a later group failed, and this one must not run again.
        if last is None or not (last.status.is_failure or run.stage):
            note = "No failed run has this business date and these parameters, so this is a fresh run."
            return Resumption(note="" if run.stage else note)
        attempts = [*repository.run_detail(last.job_instance_id)["attempts"], last.job_instance_id]
        return Resumption(attempts, self._done_in(attempts), f"Resumed run {last.job_instance_id}.")

    def _resumption_after_crash(self, run: Run) -> Resumption:
        """Resumes this same run, which a crash interrupted."""
        attempts = self._execution.repository.run_detail(run.job_instance_id).get("attempts", [])
        return Resumption(attempts, self._done_in([*attempts, run.job_instance_id]), "Carried on after a crash.")

    def _done_in(self, attempts: Sequence[int]) -> dict[str, Run]:
        jobs = (job for attempt in attempts for job in self._execution.repository.children(attempt))
        return {str(job.resume_key): job for job in jobs if job.status.is_done}

    def _resume_line(self, run: Run) -> str:
        if run.stage:
            return ""
        date = str(self._scope.parameters.get("business_date"))
        return command_line(
            ["run", "job_group", run.name], {**self._execution.arguments, "business_date": date, RESUME: "y"}
        )


def _summary(ran: Sequence[Run], skipped: Sequence[Run], ran_before: Sequence[Run]) -> str:
    failed = [run for run in ran if run.status.is_failure]
    warnings = warnings_of([*ran, *ran_before])
    outcomes = {
        "ran" if warnings and not failed else "succeeded": len(ran) - len(failed),
        "had succeeded before": len(ran_before),
        f"failed ({listing(run.label for run in failed)})": len(failed),
        f"did not start ({listing(run.label for run in skipped)})": len(skipped),
    }
    parts = [f"{counted(number, 'job')} {outcome}" for outcome, number in outcomes.items() if number]
    return " ".join([f"{', '.join(parts)}.", *warnings]) if parts else "There was no job to run."
