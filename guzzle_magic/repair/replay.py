"""Rewinds a context to before a date, and runs its batches from there again, date by date."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile

from guzzle_magic.config.business_dates import date_text, in_zone
from guzzle_magic.display.blocks import Grid, Paragraph
from guzzle_magic.display.consent import Consent, Proposal
from guzzle_magic.errors import DataError, GuzzleError, Stopped, UsageError, counted, listing, nearest
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.sections import Operation
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.batch_contexts import BatchConfig, batch_config, describe
from guzzle_magic.orchestration.batch_stage import RESUME
from guzzle_magic.orchestration.group_validation import refuse_broken_groups
from guzzle_magic.orchestration.results import short_date, warnings_of
from guzzle_magic.orchestration.stage_pairing import lanes_of
from guzzle_magic.orchestration.stages import StageRunner, holding_lane, wanted_stages
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.replay_inputs import ReplayInputs
from guzzle_magic.repair.results import RepairResult
from guzzle_magic.repair.rewind import Rewind, first_few
from guzzle_magic.repair.table_rewind import TableRewind
from guzzle_magic.repository.records import Batch, Run, Status
from guzzle_magic.runtime.cancellation import ActiveRun
from guzzle_magic.runtime.execution_context import CHOSEN_ID, ExecutionContext, supervised
from guzzle_magic.runtime.run_lifecycle import RecordedRun
from guzzle_magic.runtime.session import Session
from guzzle_magic.secret_masking import MASK
from guzzle_magic.sql.merge import Counts

_RERUN_CURE = "Run it again to finish it."


@dataclass(frozen=True)
class ReplayRequest:
    since: datetime
    values: Sequence[str] = ()
    """Values of context columns, given without the columns' names."""
    also_undo: Sequence[int] = ()
    accepts_doubts: bool = False
    stages: str = ""
    """Those to replay, such as FND,OUT. Empty for all."""


def replay(session: Session, request: ReplayRequest, arguments: Mapping[str, str], consent: Consent) -> RepairResult:
    if "business_date" in arguments:
        raise UsageError("A replay takes no business_date.", cure="It runs all that had run since from=DATE.")
    is_preview = not consent.is_given
    work, plan = supervised(session, arguments, lambda f: _Replay(f, request, consent).run(), is_preview=is_preview)
    return RepairResult(work.run, work.report.artifacts, is_preview, plan=plan)


class _Replay:
    def __init__(self, execution: ExecutionContext, request: ReplayRequest, consent: Consent) -> None:
        self._consent = consent
        self._past, scope = PastRuns(execution.home, execution.repository), execution.scope()
        request = replace(request, since=in_zone(request.since, scope.zone))
        self._execution, self._request, self._repository = execution, request, execution.repository
        config = batch_config(execution.home, scope.reading)
        self._context = config.only_match({**_by_column(config, request.values), **execution.arguments})
        refuse_broken_groups(execution.home, self._context.stages)
        self._stages = wanted_stages(self._context, request.stages) if request.stages else []
        self._name = " ".join(filter(None, [describe(self._context.context), ",".join(self._stages)]))
        self._work = RecordedRun(execution, f"replay {self._name} from {short_date(request.since)}", "replay")
        self._runs: list[Run] = []
        self._stage_runs: dict[int, dict[str, Run]] = {}
        """For each batch that has begun, the latest run of each stage."""
        self._batches: list[Batch] = []
        self._warned: list[Run] = []
        self._rewound: Sequence[TableRewind] = ()

    def run(self) -> tuple[RecordedRun, Proposal]:
        return self._work, self._work.carry_out(self._replay)

    def _replay(self, active: ActiveRun) -> Proposal:
        execution, environment = self._execution, self._work.scope.environment_name
        with ExitStack() as held:
            for lane in () if execution.is_preview else lanes_of(execution.home, environment, self._context):
                held.enter_context(holding_lane(execution, self._context, lane, active))
            self._find_batches(environment)
            plan = self._work.on_engine(active, self._rewind)
            for batch in () if execution.is_preview else self._to_run:
                self._run_again(batch, active)
            if self._rewound and not execution.is_preview:
                self._work.on_engine(active, self._count_rows_again)
        template = "Rewinds, then runs {} again: {}." if execution.is_preview else "Rewound, and ran {} again: {}."
        self._work.report.notes.insert(0, template.format(counted(len(self._to_run), "date"), self._span))
        self._work.report.warnings += warnings_of(self._warned)
        return plan

    def _count_rows_again(self, context: RunContext) -> None:
        """The plan's "rows after" are those after the rewind. By now the dates have run again."""
        planned = context.report.artifacts[0]
        assert isinstance(planned, Grid)
        records = []
        for row, table in zip(planned.rows, self._rewound, strict=True):
            record = dict(zip(planned.columns, row, strict=True))
            record["rows when rewound"] = record.pop("rows after")
            records.append(record | {"rows after": table.count_now(context.engine)})
        context.report.artifacts[0] = Grid.of(records)

    @property
    def _span(self) -> str:
        return " to ".join(dict.fromkeys(short_date(self._batches[place].business_date) for place in (0, -1)))

    @property
    def _to_run(self) -> list[Batch]:
        """One batch for each date. Running a date runs all of its batches."""
        return list({b.business_date: b for b in self._batches if b.status is not Status.ABORTED}.values())

    def _find_batches(self, environment: str) -> None:
        since = self._request.since
        batches = self._repository.batches(environment, [self._context.context], since=since)
        runs = self._repository.runs_of_batches(batch.batch_id for batch in batches)
        recorded = {run.batch_id for run in runs}
        for batch in reversed(batches):
            if batch.batch_id not in recorded and any(status.is_done for status in batch.stages.values()):
                what = (
                    f"The runs of {short_date(batch.business_date)} are no longer in the history. Nothing was changed."
                )
                raise UsageError(what, cure="Replay from a later date. See retention.history_days.")
        self._runs = [run for run in runs if not self._stages or run.stage in self._stages]
        for run in (run for run in self._runs if run.module == "stage"):
            self._stage_runs.setdefault(run.batch_id, {})[run.stage] = run
        self._batches = [batch for batch in batches if batch.batch_id in self._stage_runs]
        if not self._batches:
            raise UsageError(
                f"No batch of {self._name} has run for {short_date(since)} or later.", cure="See `batches`."
            )

    def _rewind(self, context: RunContext) -> Proposal:
        others = [run for run_id in self._request.also_undo for run in self._past.runs_of(run_id)]
        rewind, report = Rewind(context, self._past, [*self._runs, *others]), context.report
        with rewind.holding_tables():
            rewind.refuse_losses(self._cure_for_later_runs)
            inputs = ReplayInputs(context, self._past, rewind)
            doubts = [*inputs.doubts, *self._doubts(rewind)]
            if doubts and not self._request.accepts_doubts:
                lines = ["These dates cannot be run as they were, so nothing was changed:", *first_few(doubts)]
                error = DataError("\n  ".join(lines), cure="Put that right, or replay with what there is.")
                raise error.offering(NextStep.adding("Replay anyway", "--anyway"))
            self._rewound = rewind.tables
            report.artifacts[:] = [*rewind.describe(), *inputs.describe(), *map(Paragraph, rewind.irreversible())]
            report.artifacts += map(Paragraph, self._about_later_stages())
            report.warnings[:] = first_few(doubts)
            question = f"Replay {counted(len(self._to_run), 'date')} of {self._name}, {self._span}?"
            details = [*map(Paragraph, report.warnings), *report.artifacts]
            plan = Proposal(question, details, [rewind.facts(), self._to_run_stages(), doubts, [*inputs.describe()]])
            self._consent.refuse_if_changed(plan)
            if not context.is_preview:
                stages = {run.batch_id: [run.stage] for run in others if run.stage}
                rewind.apply(stages | {batch.batch_id: self._stages or list(batch.stages) for batch in self._batches})
        return plan

    def _to_run_stages(self) -> list[tuple[int, list[str]]]:
        return [(batch.batch_id, sorted(self._stage_runs[batch.batch_id])) for batch in self._to_run]

    def _about_later_stages(self) -> Iterator[str]:
        names = self._context.stage_names
        later = names[names.index(self._stages[0]) :] if self._stages else ()
        if left := [name for name in later if name not in self._stages]:
            yield f"What {listing(left)} made of the earlier rows stays."

    def _doubts(self, rewind: Rewind) -> Iterator[str]:
        home, environment = self._execution.home, self._work.scope.environment_name
        for lane in lanes_of(home, environment, self._context) if self._stages else ():
            left_out = list(takewhile(lambda name: name not in self._stages, (stage.name for stage in lane)))
            batches = self._repository.batches(environment, [self._context.context], since=self._request.since)
            dates = {b.business_date for b in batches if any(b.status_of(n) is not Status.OPEN for n in left_out)}
            if len(dates) > 1 and len(left_out) < len(lane):
                paired = lane[len(left_out)].name
                yield f"{listing(left_out)} has gone on to later dates, and {paired} is paired with it."
        for table in dict.fromkeys(x.table_name for x in rewind.in_databases if x.operation != Operation.OVERWRITE):
            yield f"{table} is in a database, which has no versions to go back to."
        runs = (run for stages in self._stage_runs.values() for run in stages.values())
        secrets = {name for run in runs for name, value in self._arguments_of(run).items() if MASK in value}
        for name in sorted(secrets - self._execution.arguments.keys()):
            yield f"{name} was typed when the batches ran, and is a secret that was not stored. Give it again."
        for batch in (batch for batch in self._batches if batch.status is Status.ABORTED):
            if done := [name for name in batch.stages if batch.status_of(name).is_done]:
                date = short_date(batch.business_date)
                yield f"{date} was skipped after {listing(done)}. It stays skipped, so that work does not come back."

    def _cure_for_later_runs(self, later: Sequence[int]) -> tuple[str, Sequence[NextStep]]:
        ids = ",".join(map(str, [*self._request.also_undo, *later]))
        step = NextStep.adding("Take those runs back too", f"undo={ids}")
        return "Runs that are taken back with the replay are not run again.", [step]

    def _run_again(self, batch: Batch, active: ActiveRun) -> None:
        """Runs all of a batch's stages. Each date finishes before the next, as the first runs may have done."""
        if active.stop.is_set():
            raise Stopped("The replay was stopped.", cure=_RERUN_CURE)
        execution, report = self._execution.inside(active.run), self._work.report
        stage_runs = {
            name: run for name, run in self._stage_runs[batch.batch_id].items() if name in self._context.stage_names
        }
        arguments = {name: value for run in stage_runs.values() for name, value in self._arguments_of(run).items()}
        arguments |= {**execution.arguments, **self._context.context, "stage": ",".join(stage_runs)}
        arguments["business_date"] = date_text(batch.business_date)
        is_served = execution.home.is_served or any(run.is_served for run in stage_runs.values())
        home = replace(execution.home, is_served=is_served)
        result = StageRunner(replace(execution, home=home, arguments=arguments), has_lanes=True).run()
        run = result.run
        report.add(run.rows_read, run.rows_rejected, Counts(run.inserted, run.updated, run.deleted))
        if run.status is Status.WARNING:
            self._warned += [stage for stage in result.runs if stage.status is Status.WARNING] or [run]
        now = self._repository.batch(batch.batch_id) or batch
        if not all(now.status_of(name).is_done for name in stage_runs):
            jobs = (job for job in self._past.runs_of(run.job_instance_id) if job.status.is_failure)
            reason = [f"{job.label or job.name}: {job.message}" for job in jobs][-1:] or [run.message]
            error = Stopped if run.status is Status.ABORTED else GuzzleError
            raise error(f"The replay got as far as {short_date(batch.business_date)}.\n  {reason[0]}", cure=_RERUN_CURE)

    def _arguments_of(self, stage: Run) -> dict[str, str]:
        """The arguments of the stage's last run, without those for resuming or choosing a Spark compute."""
        typed = self._repository.run_detail(stage.parent_job_instance_id or -1).get("arguments", {})
        return {k: v for k, v in typed.items() if k not in (RESUME, CHOSEN_ID) and not k.startswith("guzzle.spark.")}


def _by_column(config: BatchConfig, values: Sequence[str]) -> dict[str, str]:
    columns = {value: column for each in config.context_stage_mappings for column, value in each.context.items()}
    for value in (value for value in values if value not in columns):
        raise UsageError(f"No context has the value '{value}'.", cure=nearest(value, columns))
    return {columns[value]: value for value in values}
