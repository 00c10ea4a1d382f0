"""What a build returns: for each job, whether it ran and why."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.errors import counted, listing
from guzzle_magic.orchestration.results import ParentResult
from guzzle_magic.runtime.results import RunResult

UNBUILT, UNCHANGED_THERE = "Its table does not exist.", "It is as in {}, whose table is read."
RESTATE = "Its change applies from now on; --full-refresh would restate it."
MOST_SHOWN_UP_TO_DATE = 20


class Action(StrEnum):
    RUN = "run"
    MAYBE = "maybe"
    """In a plan: it depends on the rows that an earlier job will write."""
    UP_TO_DATE = "up to date"
    NOT_STARTED = "not started"
    FAILED = "failed"


@dataclass(frozen=True)
class Refresh:
    """How an overwrite follows a change in its input."""

    is_incremental: bool
    reason: str


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str
    is_edited: bool = False
    """Whether the job's table keeps rows that an earlier definition made."""
    refresh: Refresh | None = None

    @property
    def explanation(self) -> str:
        return " ".join([self.reason, *[RESTATE] * self.is_edited, *([self.refresh.reason] if self.refresh else [])])

    def to_json(self) -> dict[str, Any]:
        is_incremental = self.refresh is not None and self.refresh.is_incremental
        return {"action": str(self.action), "reason": self.explanation, "incremental": is_incremental}


@dataclass(frozen=True, repr=False)
class BuildResult(ParentResult):
    """`jobs` has each job's `action`, `reason` and `incremental`, and `ran` the names of those that ran."""

    decisions: dict[str, Decision] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        decisions = self.decisions.items()
        jobs = {name: one.to_json() for name, one in decisions}
        ran = [] if self.is_preview else [name for name, one in decisions if one.action is Action.RUN]
        planned = {"status": "PLANNED", "job_instance_id": None} if self.is_preview else {}
        return super().to_json() | planned | {"jobs": jobs, "ran": ran}

    def blocks(self) -> Iterable[Block]:
        if self.is_preview:
            yield from (Heading(self.run.name, "PLAN", "nothing was run"), Paragraph(self.run.message))
        else:
            yield from RunResult.blocks(self)
        runs = {run.name: run for run in self.runs}
        is_long = len(self.decisions) > MOST_SHOWN_UP_TO_DATE
        rows = []
        for name, one in self.decisions.items():
            if not (is_long and one.action is Action.UP_TO_DATE and not one.is_edited):
                written = run.inserted + run.updated if (run := runs.get(name)) and run.status.is_done else ""
                row = {"job": name, "plan" if self.is_preview else "status": str(run.status if run else one.action)}
                rows.append({**row, **({"rows written": written} if runs else {}), "why": one.explanation})
        if rows:
            yield Grid.of(rows)
        yield from self.artifacts
        yield from map(Paragraph, self._failures())


def summary(decisions: dict[str, Decision], *, is_plan: bool) -> str:
    def named(action: Action) -> Sequence[str]:
        return [name for name, one in decisions.items() if one.action is action]

    failed, waiting = named(Action.FAILED), named(Action.NOT_STARTED)
    outcomes = {
        "to run" if is_plan else "ran": named(Action.RUN),
        "that may have to": named(Action.MAYBE),
        "up to date": named(Action.UP_TO_DATE),
        f"failed ({listing(failed)})": failed,
        f"did not start ({listing(waiting)})": waiting,
    }
    parts = [f"{counted(len(names), 'job')} {outcome}" for outcome, names in outcomes.items() if names]
    return f"{', '.join(parts)}." if parts else "There is no job to build."
