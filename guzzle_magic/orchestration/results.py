"""What the commands on groups and batches return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from typing import TYPE_CHECKING, Any

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.display.blocks import Block, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.next_steps import NextStep
from guzzle_magic.repository.records import COUNTS, Batch, Run, Status
from guzzle_magic.runtime.results import RunResult, masked_parameters, run_fields

if TYPE_CHECKING:
    from guzzle_magic.orchestration.group_plan import GroupPlan

MAX_FAILURES_SHOWN, MAX_WARNINGS_SHOWN = 10, 3
KEPT = "Not run again, since a committed append depends on them"


@dataclass(frozen=True, repr=False)
class ParentResult(RunResult):
    """A run with the runs directly inside it: a group's jobs, a stage's groups, or the stages of `run stage`."""

    runs: Sequence[Run] = ()
    detail: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        graph = {key: self.detail[key] for key in ("steps", "edges") if key in self.detail}
        return super().to_json() | {"children": list(map(run_fields, self.runs)), **graph, "resume": self.resume}

    @property
    def resume(self) -> str | None:
        return (self.run.status.is_failure and self.detail.get("resume")) or None

    @property
    def next_steps(self) -> Sequence[NextStep]:
        return [NextStep.of_line("Resume", self.resume)] if self.resume else self.offered

    @property
    def failure(self) -> str | None:
        if failure := super().failure:
            return "\n".join([failure, *self._failures()])
        return None

    def blocks(self) -> Iterable[Block]:
        yield from super().blocks()
        if self.runs:
            yield _runs_grid(self.runs)
        yield from map(Paragraph, self._failures())

    def _failures(self) -> list[str]:
        failed = [run for run in self.runs if run.status.is_failure][:MAX_FAILURES_SHOWN]
        return [f"{run.label or run.name} {run.status}. {run.message}" for run in failed]


@dataclass(frozen=True, repr=False)
class PastRun(ParentResult):
    """A run from the history. Showing it succeeds even if the run failed."""

    parameters: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"parameters": dict(self.parameters)}

    @property
    def next_steps(self) -> Sequence[NextStep]:
        return self.offered

    @property
    def failure(self) -> None:
        return None

    def blocks(self) -> Iterable[Block]:
        yield from super().blocks()
        yield Grid(["parameter", "value"], sorted(self.parameters.items()), "Parameters")


@dataclass(frozen=True, repr=False)
class GroupPreview(Result):
    name: str
    steps: Sequence[Mapping[str, Any]]
    """Each step's `label` (also the label of its run), `job` and `parameters`."""
    edges: Sequence[Mapping[str, str]]
    """`source` and `target` labels, `when` and `reason`."""

    @classmethod
    def of(cls, name: str, plan: GroupPlan) -> GroupPreview:
        steps = [
            {"label": step.label, "job": step.job, "parameters": masked_parameters(step.parameters)}
            for step in plan.steps
        ]
        edges = (edge for edge in plan.edges if edge.source not in plan.empty and edge.target not in plan.empty)
        return cls(name, steps, [{key: str(value) for key, value in vars(edge).items()} for edge in edges])

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "steps": self.steps, "edges": self.edges}

    def blocks(self) -> Iterable[Block]:
        waits = defaultdict(list)
        for edge in self.edges:
            why = edge["reason"] if edge["when"] == "success_warning" else edge["when"]
            waits[edge["target"]].append(f"{edge['source']} ({why})")
        yield Heading(self.name, detail="preview: nothing was run")
        yield Grid(["job", "waits for"], [[step["label"], ", ".join(waits[step["label"]])] for step in self.steps])


@dataclass(frozen=True, repr=False)
class BatchList(Result):
    """Batches by date and stage."""

    batches: Sequence[Batch]
    message: str = ""
    contexts: Sequence[Mapping[str, Any]] = ()
    """Each configured `context` that fits the request, with its `stages`, whether or not it has batches."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """How many of those contexts' batches have each status, whether or not they are listed."""
    stopped: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By batch id, the FAILED stages whose run was ABORTED."""

    def __len__(self) -> int:
        return len(self.batches)

    def to_json(self) -> Any:
        return [
            batch_fields(batch) | ({"stopped": stopped} if (stopped := self.stopped.get(batch.batch_id)) else {})
            for batch in self.batches
        ]

    def blocks(self) -> Iterable[Block]:
        if self.message:
            yield Paragraph(self.message)
        if self.counts:
            yield Facts({"batches": sum(self.counts.values()), **self.counts})
        if self.batches:
            stages = list(dict.fromkeys(stage for batch in self.batches for stage in batch.stages))
            columns = list(dict.fromkeys(column for batch in self.batches for column in batch.context))
            environment = ["environment"] * (len({batch.environment for batch in self.batches}) > 1)
            rows = [
                [
                    *(str(batch.batch_id), *[batch.environment] * len(environment)),
                    *(batch.context.get(column, "") for column in columns),
                    *(short_date(batch.business_date), str(batch.status)),
                    *(self._stage_status(batch, stage) for stage in stages),
                ]
                for batch in self.batches
            ]
            yield Grid(["batch", *environment, *columns, "business date", "status", *stages], rows)
        if self.stopped:
            yield Paragraph("A stage that is ABORTED in a FAILED batch was stopped, and `run stage` runs it again.")

    def _stage_status(self, batch: Batch, stage: str) -> str:
        return str(Status.ABORTED if stage in self.stopped.get(batch.batch_id, ()) else batch.stages.get(stage, ""))


class NewBatches(BatchList):
    def to_json(self) -> dict[str, Any]:
        return {"status": "SUCCESS", "message": self.message, "batches": super().to_json()}


def batch_fields(batch: Batch) -> dict[str, Any]:
    return {
        "batch_id": str(batch.batch_id),
        "environment": batch.environment,
        "context": dict(batch.context),
        "business_date": date_text(batch.business_date),
        "status": str(batch.status),
        "stages": {stage: str(status) for stage, status in batch.stages.items()},
    }


def warnings_of(runs: Sequence[Run]) -> list[str]:
    """Sentences that say which of the runs ended as WARNING, and why."""
    warned = [f"{run.label or run.name} warned: {run.message}" for run in runs if run.status is Status.WARNING]
    more = len(warned) - MAX_WARNINGS_SHOWN
    return warned[:MAX_WARNINGS_SHOWN] + [f"{more:,} more warned."] * (more > 0)


def short_date(moment: datetime) -> str:
    return moment.date().isoformat() if moment.time() == time() else date_text(moment)


def with_totals(parent: Run, children: Sequence[Run]) -> Run:
    engines = ", ".join(sorted({engine for run in children for engine in run.engine.split(", ") if engine}))
    totals: dict[str, Any] = {count: sum(getattr(run, count) for run in children) for count in COUNTS}
    return replace(parent, engine=engines, **totals)


def _runs_grid(runs: Sequence[Run]) -> Grid:
    def row(run: Run) -> list[object]:
        counts = [getattr(run, count) for count in COUNTS]
        figures = [""] * (len(counts) + 1) if run.end_time is None else [run_fields(run)["seconds"], *counts]
        return [run.label or run.name, str(run.status), *figures, "" if run.status.is_failure else note(run)]

    def note(run: Run) -> str:
        is_routine = run.status is Status.SUCCESS and run.module in ("stage", "job_group") and KEPT not in run.message
        return "" if is_routine else run.message

    rows = list(map(row, runs))
    columns = ["run", "status", "seconds", "read", "rejected", "inserted", "updated", "deleted", "note"]
    kept = [n for n in range(len(columns)) if n < 3 or any(row[n] for row in rows)]
    return Grid([columns[n] for n in kept], [[row[n] for n in kept] for row in rows])
