"""Runs the stages of a context's batches, in an order that keeps every table's dates ascending."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any

from guzzle_magic.errors import ConfigError, GuzzleError, Stopped, UsageError, counted, nearest
from guzzle_magic.events import Progress
from guzzle_magic.orchestration.batch_contexts import Context, Stage, batch_config, describe, split_names
from guzzle_magic.orchestration.batch_stage import PARTIAL, RESUME, BatchStage
from guzzle_magic.orchestration.group_validation import refuse_broken_groups
from guzzle_magic.orchestration.results import ParentResult, short_date, warnings_of, with_totals
from guzzle_magic.orchestration.stage_pairing import lanes_of
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import UNFINISHED, Batch, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.execution_context import ExecutionContext, supervised
from guzzle_magic.runtime.results import RunResult, command_line
from guzzle_magic.runtime.session import Session
from guzzle_magic.secret_masking import redact

MAX_REASONS_SHOWN = 3


def run_stages(session: Session, arguments: Mapping[str, str]) -> ParentResult:
    return supervised(session, arguments, lambda execution: StageRunner(execution).run())


class StageRunner:
    """Runs the stages lane by lane. A lane is one stage, or paired stages, and is locked while it runs."""

    def __init__(self, execution: ExecutionContext, *, has_lanes: bool = False) -> None:
        """`has_lanes` says that the caller already holds the locks of all lanes."""
        self._has_lanes = has_lanes
        self._execution, self._scope, self._repository = execution, execution.scope(), execution.repository
        self._config = batch_config(execution.home, self._scope.reading)
        self._context = self._config.only_match(execution.arguments)
        self._wanted = wanted_stages(self._context, execution.arguments.get("stage", ""))
        execution.used_arguments.update(["stage", *self._config.columns])
        self._only_date = self._scope.business_date if execution.arguments.get("business_date") else None
        self._results: list[RunResult] = []
        self._blocked: list[str] = []
        """Why work that was asked for could not start."""
        for switch in (PARTIAL, RESUME):
            self._scope.is_on(switch)
        refuse_broken_groups(execution.home, [s for s in self._context.stages if s.name in self._wanted])

    def run(self) -> ParentResult:
        execution, label = self._execution, f"{','.join(self._wanted)} of {describe(self._context.context)}"
        self._refuse_missing_batches()
        run = execution.new_run(",".join(self._wanted), "batches", self._scope, label=label)
        detail: dict[str, Any] = {"resume": command_line(["run", "stage"], {**execution.arguments, RESUME: "y"})}
        detail |= {"arguments": {name: redact(value) for name, value in execution.arguments.items()}}
        with execution.running(run, self._scope, detail) as active:
            error = None
            try:
                for lane in lanes_of(execution.home, run.environment, self._context):
                    if any(stage.name in self._wanted for stage in lane):
                        with self._lane_lock(lane, active):
                            self._run_lane(lane, active)
            except GuzzleError as caught:
                error = caught
            ran = [result.run for result in self._results]
            run = replace(with_totals(active.run, ran), status=self._status(error))
            spare = execution.unused_arguments_note(run) if ran else []
            run = execution.finish(replace(run, message=" ".join([self._message(error), *spare])))
        is_misconfigured = isinstance(error, ConfigError) or any(result.is_misconfigured for result in self._results)
        return ParentResult(run, is_misconfigured=is_misconfigured, runs=ran, detail=detail)

    def _lane_lock(self, lane: Sequence[Stage], active: ActiveRun) -> AbstractContextManager[None]:
        return nullcontext() if self._has_lanes else holding_lane(self._execution, self._context, lane, active)

    def _run_lane(self, lane: Sequence[Stage], active: ActiveRun) -> None:
        """Takes each date through the lane's stages before the next date."""
        pending = [batch for batch in self._batches(statuses=UNFINISHED) if _next_stage(batch, lane)]
        known = self._batches(since=pending[0].business_date) if pending else []
        latest_done = {s.name: b.business_date for b in known for s in lane if b.status_of(s.name).is_done}
        # A date that is halfway through the lane goes first, or a rerun of a past date would overwrite its input.
        pending.sort(key=lambda batch: not batch.status_of(lane[0].name).is_done)
        blocker = None
        for number, batch in enumerate(pending):
            is_asked_for = self._only_date in (None, batch.business_date)
            if is_asked_for and (stage := _next_stage(batch, lane)) and blocker:
                if blocker.status is not Status.FAILED or not self._results:
                    self._blocked.append(
                        f"{_name(batch, stage)} waits for {_name(blocker, _next_stage(blocker, lane))}."
                    )
                return
            if is_asked_for:
                _progress(
                    self._execution, active, f"{lane[0].name} {short_date(batch.business_date)}", number / len(pending)
                )
                batch = self._advance(batch, lane, latest_done, active)
                for name in (stage.name for stage in lane if batch.status_of(stage.name).is_done):
                    latest_done[name] = max(batch.business_date, latest_done.get(name, datetime.min))
            if stage := _next_stage(batch, lane):
                # A past or unrequested date blocks later dates only once it has begun.
                is_in_turn = is_asked_for and not _is_past(batch, stage, latest_done)
                is_begun = batch.status_of(lane[0].name) is not Status.OPEN
                blocker = blocker or (batch if is_in_turn or is_begun else None)

    def _advance(
        self, batch: Batch, lane: Sequence[Stage], latest_done: Mapping[str, datetime], active: ActiveRun
    ) -> Batch:
        """Runs as many of the lane's stages as it can for one batch, and returns the updated batch."""
        waiting = f"waiting for another runner of {short_date(batch.business_date)}"
        with self._repository.holding_batch(
            batch.batch_id, lambda: _progress(self._execution, active, waiting)
        ) as batch:
            while (stage := _next_stage(batch, lane)) and stage.name in self._wanted:
                if reason := self._reason_to_wait(batch, stage, latest_done):
                    self._blocked.append(reason)
                    return batch
                work = BatchStage(self._execution.inside(active.run), self._config, self._context, stage, batch)
                self._results.append(work.run())
                batch = work.batch
                if work.was_stopped or active.stop.is_set():
                    raise Stopped("The run was stopped.")
                if not batch.status_of(stage.name).is_done:
                    return batch
        if stage and (waiting_stages := [s for s in lane[lane.index(stage) :] if s.name in self._wanted]):
            self._blocked.append(f"{_name(batch, waiting_stages[0])} waits for {stage.name}.")
        return batch

    def _reason_to_wait(self, batch: Batch, stage: Stage, latest_done: Mapping[str, datetime]) -> str | None:
        if (first := _next_stage(batch, self._context.stages)) and first is not stage:
            return f"{_name(batch, stage)} waits for {first.name}."
        if _is_past(batch, stage, latest_done) and not stage.rerun_batch:
            return (
                f"{_name(batch, stage)} is a past date, as {stage.name} has done {short_date(latest_done[stage.name])}:"
                f" set that stage's `rerun_batch: true`, or `skip batch {batch.batch_id}`."
            )
        return None

    def _batches(self, **filters: Any) -> list[Batch]:
        return self._repository.batches(self._scope.environment_name, [self._context.context], **filters)

    def _refuse_missing_batches(self) -> None:
        if not self._batches(since=self._only_date, until=self._only_date, limit=1):
            date = f" for {short_date(self._only_date)}" if self._only_date else ""
            raise UsageError(
                f"{describe(self._context.context)} has no batch{date}.", cure="Make one with `init batch`."
            )

    def _status(self, error: GuzzleError | None) -> Status:
        statuses = {result.run.status for result in self._results}
        if isinstance(error, Stopped):
            return Status.ABORTED
        if error or any(status.is_failure for status in statuses) or (self._blocked and not statuses):
            return Status.FAILED
        return Status.WARNING if self._blocked or Status.WARNING in statuses else Status.SUCCESS

    def _message(self, error: GuzzleError | None) -> str:
        done = sum(result.run.status.is_done for result in self._results)
        failed = [f"{result.run.label} failed." for result in self._results if result.run.status is Status.FAILED]
        sentences = (
            [f"{counted(done, 'batch stage')} succeeded."] * bool(done) + failed + self._blocked[:MAX_REASONS_SHOWN]
        )
        if len(self._blocked) > MAX_REASONS_SHOWN:
            sentences.append(f"{len(self._blocked) - MAX_REASONS_SHOWN:,} more are held back.")
        sentences += warnings_of([result.run for result in self._results])
        return " ".join([*sentences, *([str(error)] if error else [])]) or "Nothing was left to run."


def holding_lane(
    execution: ExecutionContext, context: Context, lane: Sequence[Stage], active: ActiveRun
) -> AbstractContextManager[None]:
    name = f"lane {digest([active.run.environment, context.context, lane[0].name])}"
    waiting = f"waiting for another runner of {lane[0].name}"
    return execution.repository.lock(name, lambda: _progress(execution, active, waiting))


def _progress(execution: ExecutionContext, active: ActiveRun, activity: str, fraction: float | None = None) -> None:
    if active.stop.is_set():
        raise Stopped("The run was stopped.")
    execution.listener(Progress(active.run.job_instance_id, active.run.label or active.run.name, activity, fraction))


def wanted_stages(context: Context, given: str) -> list[str]:
    known = {name.lower(): name for name in context.stage_names}
    names = split_names(given) or context.stage_names
    for name in (name for name in names if name.lower() not in known):
        raise UsageError(f"{describe(context.context)} has no stage '{name}'.", cure=nearest(name, context.stage_names))
    return [name for key, name in known.items() if key in map(str.lower, names)]


def _next_stage(batch: Batch, stages: Sequence[Stage]) -> Stage | None:
    return next((s for s in stages if batch.is_unfinished and not batch.status_of(s.name).is_done), None)


def _is_past(batch: Batch, stage: Stage, latest_done: Mapping[str, datetime]) -> bool:
    return stage.name in latest_done and batch.business_date <= latest_done[stage.name]


def _name(batch: Batch, stage: Stage | None) -> str:
    return f"{stage.name if stage else 'The batch'} {short_date(batch.business_date)}"
