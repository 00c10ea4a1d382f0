"""Undoes jobs, groups, stages and batches."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import product

from guzzle_magic.display.blocks import Paragraph
from guzzle_magic.display.consent import Consent, Proposal
from guzzle_magic.errors import UsageError, counted, listing
from guzzle_magic.loading.context import RunContext
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.batch_contexts import batch_config, common_path, describe
from guzzle_magic.orchestration.results import short_date
from guzzle_magic.orchestration.stage_pairing import lanes_of
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.results import RepairResult
from guzzle_magic.repair.rewind import MOST_NAMED, Rewind
from guzzle_magic.repository.records import Batch, Run, Status
from guzzle_magic.runtime.execution_context import supervised
from guzzle_magic.runtime.run_lifecycle import RecordedRun
from guzzle_magic.runtime.session import Session


def undo(session: Session, ids: Sequence[int], arguments: Mapping[str, str], consent: Consent) -> RepairResult:
    past = PastRuns(session.home, session.history)
    runs = [run for run_or_batch_id in ids for run in past.runs_of(run_or_batch_id)]
    if not runs:
        raise UsageError(f"Batch {ids[0]} has no runs in the history, so there is nothing to undo.")
    if len(environments := sorted({run.environment for run in runs})) > 1:
        raise UsageError(f"The runs are from {listing(environments)}.", cure="Undo one environment at a time.")
    for run in (run for run in runs if run.module == "undo"):
        raise UsageError(
            f"Run {run.job_instance_id} is itself an undo.",
            cure=f"Run the job again, or RESTORE its tables to the versions that `runs {run.job_instance_id}` lists.",
        )
    work, plan = supervised(
        session,
        {**arguments, "environment": runs[0].environment},
        lambda execution: _Undo(
            RecordedRun(execution, f"undo {_subject(past, ids)}", "undo"), past, ids, runs, consent
        ).run(),
        is_preview=not consent.is_given,
    )
    return RepairResult(work.run, work.report.artifacts, not consent.is_given, plan=plan)


class _Undo:
    def __init__(
        self, work: RecordedRun, past: PastRuns, ids: Sequence[int], runs: Sequence[Run], consent: Consent
    ) -> None:
        self._work, self._past, self._ids, self._runs, self._consent = work, past, ids, runs, consent

    def run(self) -> tuple[RecordedRun, Proposal | None]:
        work = self._work
        return work, work.carry_out(lambda active: work.on_engine(active, self._rewind))

    def _rewind(self, context: RunContext) -> Proposal | None:
        """Returns the plan, if there is anything to change."""
        rewind, report = Rewind(context, self._past, self._runs), context.report
        with rewind.holding_tables():
            rewind.refuse_losses(self._cure_for_later_runs)
            stages: dict[int, dict[str, None]] = {}
            for run in sorted(rewind.undone_runs, key=lambda run: run.business_date):
                if run.stage:
                    stages.setdefault(run.batch_id, {})[run.stage] = None
            self._refuse_split_pairs(stages)
            report.artifacts[:] = [*rewind.describe(), *map(Paragraph, self._batch_notes(stages))]
            report.warnings[:] = rewind.irreversible()
            if not (rewind.tables or rewind.moved or stages):
                report.notes.append("There is nothing to take back: no table holds this work.")
                return None
            details = [*map(Paragraph, report.warnings), *report.artifacts]
            plan = Proposal(f"Undo {_subject(self._past, self._ids)}?", details, rewind.facts())
            self._consent.refuse_if_changed(plan)
            if not context.is_preview:
                rewind.apply(stages)
        return plan

    def _cure_for_later_runs(self, later: Sequence[int]) -> tuple[str, Sequence[NextStep]]:
        to_replay = "To correct an earlier date, use `replay`." if self._runs[-1].batch_id >= 0 else ""
        if len(later) > MOST_NAMED:
            return to_replay or "Undo those runs first, or name them here too.", ()
        return to_replay, [NextStep("Take those back too", ["undo", *map(str, [*self._ids, *later])])]

    def _refuse_split_pairs(self, stages: Mapping[int, Mapping[str, None]]) -> None:
        """Refuses to reopen only the later stage of a pair, which would then read another date's input."""
        home, repository = self._past.home, self._past.repository
        batches = [batch for batch in map(repository.batch, stages) if batch and batch.status is not Status.ABORTED]
        if not batches or common_path(home) is None:
            return
        for context in batch_config(home, self._work.scope.reading).context_stage_mappings:
            if not (own := [batch for batch in batches if batch.context == context.context]):
                continue
            known = repository.batches(own[0].environment, [context.context], since=own[0].business_date)
            for lane, batch in product(lanes_of(home, own[0].environment, context), own):
                first, *rest = (stage.name for stage in lane)
                if first in stages[batch.batch_id] or not (opened := [s for s in rest if s in stages[batch.batch_id]]):
                    continue
                later = (other for other in known if other.business_date > batch.business_date)
                if any(_stays_begun(first, other, stages.get(other.batch_id, ())) for other in later):
                    date = short_date(batch.business_date)
                    raise UsageError(
                        f"{opened[0]} {date} could not run again, since {first} has gone on to later dates."
                        " Nothing was changed.",
                        cure=f"Undo the whole batches, or use `replay {describe(batch.context)} from='{date}'`.",
                    )

    def _batch_notes(self, stages: Mapping[int, Mapping[str, None]]) -> Iterator[str]:
        batches = [batch for batch in map(self._past.repository.batch, stages) if batch]
        if batches:
            opened = (f"{','.join(stages[batch.batch_id])} {short_date(batch.business_date)}" for batch in batches)
            yield f"Open again, for `run stage`: {listing(opened)}."
        for batch in batches:
            names = list(batch.stages)
            first = min((names.index(name) for name in stages[batch.batch_id] if name in names), default=len(names))
            if stale := [n for n in names[first:] if n not in stages[batch.batch_id] and batch.status_of(n).is_done]:
                yield f"What {listing(stale)} made of these rows stays. `undo {batch.batch_id}` takes the whole batch."


def _stays_begun(stage: str, batch: Batch, opened: Container[str]) -> bool:
    return stage not in opened and batch.status_of(stage) is not Status.OPEN


def _subject(past: PastRuns, ids: Sequence[int]) -> str:
    if len(ids) > 1:
        return counted(len(ids), "run")
    if run := past.repository.run(ids[0]):
        return run.label or run.name
    batch = past.repository.batch(ids[0])
    return f"{describe(batch.context)} {short_date(batch.business_date)}" if batch else str(ids[0])
