"""`show timeline` and `show trend`: charts of past runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.commands.history import find_run, shown_to
from guzzle_magic.commands.listings import Id, InEnvironment
from guzzle_magic.display.blocks import Block, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted
from guzzle_magic.orchestration.parent_runs import with_descendants
from guzzle_magic.repository.records import RunFilter
from guzzle_magic.runtime.session import Session

MOST_BARS = 60


@dataclass(frozen=True, repr=False)
class Charts(Result):
    shown: Sequence[Block]
    records: Sequence[dict[str, Any]] = ()

    def blocks(self) -> Iterable[Block]:
        return self.shown

    def to_json(self) -> Any:
        return list(self.records)


class RunArguments(Arguments):
    positional = ("id",)

    id: Id = Field(description="The run, as `runs` lists it.")


@command(RunArguments, role="reader")
def show_timeline(session: Session, arguments: RunArguments) -> Result:
    """Draw when each part of a run ran, and a group's graph in the colours of its jobs' statuses."""
    from guzzle_magic.orchestration import charts
    from guzzle_magic.runtime.results import run_fields

    run, repository = find_run(session, arguments.id), session.repository
    lanes = list(islice(with_descendants(repository, run), MOST_BARS + 1))
    shown: list[Block] = [Heading(run.label or run.name, run.status, f"run {arguments.id}")]
    shown.append(charts.timeline(lanes[:MOST_BARS]))
    if len(lanes) > MOST_BARS:
        shown.append(Paragraph(f"These are the first {MOST_BARS}. `runs parent={arguments.id}` lists the rest."))
    detail = repository.run_detail(arguments.id)
    if detail.get("edges") and len(detail["steps"]) <= MOST_BARS:
        attempts = (*detail.get("attempts", ()), arguments.id)
        statuses = {job.label: job.status for attempt in attempts for job in repository.children(attempt)}
        steps = {step["label"]: statuses.get(step["label"], "NOT_STARTED") for step in detail["steps"]}
        shown += [Heading("What waits for what"), charts.graph(steps, detail["edges"])]
    return Charts(shown, list(map(run_fields, shown_to(session.caller, (own for _, own in lanes[:MOST_BARS])))))


class TrendArguments(InEnvironment):
    positional = ("name",)

    name: str = Field(description="A job, group or stage.")
    limit: int = Field(MOST_BARS, ge=1, le=300, description="How many of its latest runs.")


@command(TrendArguments, role="reader")
def show_trend(session: Session, arguments: TrendArguments) -> Result:
    """Draw the rows and durations of a job's latest runs."""
    from guzzle_magic.orchestration import charts
    from guzzle_magic.runtime.results import run_fields

    wanted = RunFilter(name=arguments.name, environment=arguments.environment or session.defaults.get("environment"))
    found = session.history.runs(wanted, limit=arguments.limit)
    if not (runs := [run for run in reversed(found) if run.end_time]):
        return Charts([Paragraph(f"No run of {arguments.name} has ended yet.")])
    heading = Heading(arguments.name, detail=f"the latest {counted(len(runs), 'run')}, oldest first")
    return Charts([heading, charts.trend(runs)], list(map(run_fields, shown_to(session.caller, runs))))
