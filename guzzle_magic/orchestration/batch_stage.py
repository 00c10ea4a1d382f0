"""Runs one stage of one batch."""

from __future__ import annotations

from dataclasses import replace

from guzzle_magic.config.business_dates import DAY, date_text, exact_text
from guzzle_magic.config.parameters import Layer
from guzzle_magic.config.rendering import render_sql
from guzzle_magic.errors import ConfigError, GuzzleError, SqlError, UsageError
from guzzle_magic.orchestration.batch_contexts import COMMON_FILE, BatchConfig, Context, Stage
from guzzle_magic.orchestration.groups import GroupRunner
from guzzle_magic.orchestration.restart import jobs_to_keep
from guzzle_magic.orchestration.results import ParentResult, short_date, with_totals
from guzzle_magic.repository.records import Batch, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.results import RunResult

PARTIAL, RESUME = "guzzle.stage.partial", "guzzle.stage.resume"


class BatchStage:
    """One stage of one batch. The caller must hold the batch's lock."""

    def __init__(
        self, execution: ExecutionContext, config: BatchConfig, context: Context, stage: Stage, batch: Batch
    ) -> None:
        self.batch, self.was_stopped = batch, False
        self._config, self._context, self._stage = config, context, stage
        date = batch.business_date
        text = date_text(date) if context.period >= DAY else exact_text(date, execution.scope().zone)
        values = {"business_date": text, "batch_id": str(batch.batch_id)}
        values |= {"stage": stage.name, "stage_id": str(context.stages.index(stage) + 1)}
        self._execution = execution.with_layers(Layer("the batch", {**batch.context, **values}))
        self._scope = self._execution.scope()
        self._label = f"{stage.name} {short_date(batch.business_date)}"
        self._groups: list[ParentResult] = []

    def run(self) -> RunResult:
        execution, name = self._execution, self._stage.name
        self._check_validate_sql()
        run = execution.new_run(name, "stage", self._scope, batch_id=self.batch.batch_id, stage=name, label=self._label)
        with execution.running(run, self._scope) as active:
            self._save_status(Status.RUNNING)
            error = None
            try:
                self._run_groups(active)
            except GuzzleError as caught:
                error = caught
            statuses = {group.run.status for group in self._groups}
            status = Status.WARNING if Status.WARNING in statuses else Status.SUCCESS
            if error or len(self._groups) < len(self._stage.job_groups) or any(s.is_failure for s in statuses):
                self.was_stopped = active.stop.is_set()
                status = Status.ABORTED if self.was_stopped else Status.FAILED
            self._save_status(active.batch_status if self.was_stopped else status)
            messages = [group.failure or f"{group.run.name}: {group.run.message}" for group in self._groups]
            message = str(error) if error else " ".join(messages[-1:] if status.is_failure else messages)
            run = replace(
                with_totals(active.run, [group.run for group in self._groups]), status=status, message=message
            )
            is_misconfigured = isinstance(error, ConfigError | UsageError) or any(
                g.is_misconfigured for g in self._groups
            )
            return RunResult(execution.finish(run), is_misconfigured=is_misconfigured)

    def _run_groups(self, active: ActiveRun) -> None:
        execution, scope = self._execution.inside(active.run), self._scope
        is_partial = self._stage.partial_load or scope.is_on(PARTIAL)
        kept = jobs_to_keep(execution, self.batch.batch_id, self._stage.name)
        for name in self._stage.job_groups:
            if active.stop.is_set() or (self._groups and self._groups[-1].run.status.is_failure):
                return
            runner = GroupRunner(execution, name, is_partial=is_partial, resumes=scope.is_on(RESUME), batch=self.batch)
            self._groups.append(runner.run(kept))

    def _save_status(self, status: Status) -> None:
        stages = {name: self.batch.status_of(name) for name in self._context.stage_names}
        batch = self.batch.with_stages(stages | {self._stage.name: status})
        self._execution.repository.save_batches([batch])
        self.batch = batch

    def _check_validate_sql(self) -> None:
        if not self._stage.validate_sql:
            return
        stages = {name for context in self._config.context_stage_mappings for name in context.stage_names}
        parameters = self._scope.parameters
        as_stored = Layer("", {"business_date": str(self.batch.business_date)})
        parameters = replace(parameters, layers=[as_stored, *parameters.layers])
        try:
            query = render_sql(self._stage.validate_sql, parameters, self._execution.repository.dialect)
            rows = self._execution.repository.ask(query, self.batch.environment, self._config.columns, sorted(stages))
        except (SqlError, ConfigError) as error:
            raise ConfigError(f"The validate_sql of {self._stage.name} failed: {error}", where=COMMON_FILE) from error
        if not rows or (len(rows) == 1 and len(rows[0]) == 1 and rows[0][0] in (None, 0)):
            raise GuzzleError(
                f"{self._label} did not pass its validate_sql, so the run stopped there.",
                cure="Run again once it does.",
            )
