"""Creates and skips batches, and asks runs to stop."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta, tzinfo
from difflib import get_close_matches
from functools import partial
from itertools import islice, takewhile

from guzzle_magic.config.business_dates import DAY, date_after, date_text
from guzzle_magic.display.blocks import Facts, Paragraph
from guzzle_magic.display.consent import ANY_PLAN, Consent, Proposal
from guzzle_magic.errors import GuzzleError, UsageError, listing, nearest
from guzzle_magic.orchestration.batch_contexts import COMMON_FILE, Context, batch_config, describe
from guzzle_magic.orchestration.results import NewBatches, short_date
from guzzle_magic.repository.records import UNFINISHED, Batch, RunFilter, Status, new_id
from guzzle_magic.repository.run_queue import RunQueue
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.execution_context import ExecutionContext, outermost_execution
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.runtime.session import Session

CATCH_UP = "guzzle.batch.catchup"
DATE_ARGUMENTS = ("business_date", "start_date", "end_date", "increments", "period")
FAR_AHEAD = timedelta(days=90)
MOST_BATCHES = 100_000


@dataclass(frozen=True)
class Dates:
    """The dates that were asked for: one, a range, or a number of periods after the latest batch."""

    only: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None
    increments: int | None = None
    period: timedelta | None = None


def init_batches(
    session: Session, dates: Dates, arguments: Mapping[str, str], consent: Consent = ANY_PLAN
) -> NewBatches:
    scope = session.scope(arguments)
    config = batch_config(session.home, scope.reading)
    context = config.only_match(arguments)
    for name in arguments.keys() - config.columns:
        # Other parameters are allowed, but a misspelt date would make the wrong batches.
        if get_close_matches(name.lower(), DATE_ARGUMENTS, cutoff=0.8) or re.match(r"\d{4}-\d\d-", arguments[name]):
            raise UsageError(f"`init batch` has no argument '{name}'.", cure=nearest(name, DATE_ARGUMENTS))
    repository, environment = session.repository, scope.environment_name
    if scope.is_on(CATCH_UP) and dates.only is None:
        raise UsageError(f"{CATCH_UP} goes with one business_date.", cure="A range already makes every date in it.")
    with repository.lock("new batches", lambda: None):
        latest = _latest_date(repository, environment, context, session.now.replace(tzinfo=None))
        wanted = _wanted_dates(replace(dates, period=dates.period or context.period), latest, scope)
        span = " to ".join(dict.fromkeys(map(short_date, wanted[:1] + wanted[-1:])))
        made = f"{len(wanted):,} {'batch' if len(wanted) == 1 else 'batches'} for {describe(context.context)}: {span}"
        if wanted:
            consent.require(Proposal(f"Make {made}?", [], [environment, wanted]))
        if latest and (past := [date for date in wanted if date <= latest]):
            _abort_superseded(outermost_execution(session, arguments), environment, context, past, latest)
        stages = dict.fromkeys(context.stage_names, Status.OPEN)
        batches = [Batch(new_id(), environment, context.context, date, stages) for date in wanted]
        repository.save_batches(batches)
    if not batches:
        last = latest and date_text(latest)
        return NewBatches([], f"No batch is due for {describe(context.context)}: the latest is for {last}.")
    return NewBatches(batches, f"Made {made}.")


def _latest_date(repository: Store, environment: str, context: Context, now: datetime) -> datetime | None:
    """The context's latest business date. A skipped batch counts, unless it is far ahead, as a mistyped year is."""
    find = partial(repository.batches, environment, [context.context], limit=1)
    newest = find()
    if newest and newest[0].business_date > now + FAR_AHEAD:
        newest = [*find(until=now + FAR_AHEAD), *find(statuses=set(Status) - {Status.ABORTED})]
    return max((batch.business_date for batch in newest), default=None)


def _wanted_dates(dates: Dates, latest: datetime | None, scope: Scope) -> list[datetime]:
    period, zone = dates.period or DAY, scope.zone
    try:
        following = date_after(latest, period, zone) if latest else None
        if dates.only:
            missing = _dates_between(following, dates.only, period, zone) if following and scope.is_on(CATCH_UP) else []
            return list(dict.fromkeys([*missing, dates.only]))
        end = dates.end or scope.business_date
        start = dates.start or following or datetime.combine(end, time())
        if dates.increments:
            return _next_dates(start, dates.increments, period, zone)
        if dates.start and end < start:
            raise UsageError(
                f"start_date is after {'end_date' if dates.end else 'now'}.", cure="Give a later end_date."
            )
        return _dates_between(start, end, period, zone)
    except OverflowError as error:
        raise UsageError("The dates run past the year 9999.", cure="Check the period.") from error


def _dates_between(start: datetime, end: datetime, period: timedelta, zone: tzinfo) -> list[datetime]:
    _refuse_too_many((end - start) // period + 1)
    return list(takewhile(lambda date: date <= end, _dates_from(start, period, zone)))


def _next_dates(start: datetime, count: int, period: timedelta, zone: tzinfo) -> list[datetime]:
    _refuse_too_many(count)
    return list(islice(_dates_from(start, period, zone), count))


def _dates_from(start: datetime, period: timedelta, zone: tzinfo) -> Iterator[datetime]:
    date = date_after(start, timedelta(), zone) if period % DAY else start  # Daylight saving may skip `start`.
    while True:
        yield date
        date = date_after(date, period, zone)


def _refuse_too_many(count: int) -> None:
    if count > MOST_BATCHES:
        raise UsageError(
            f"That would make {count:,} batches, and the limit is {MOST_BATCHES:,} at a time.",
            cure="Check the dates and the period.",
        )


def _abort_superseded(
    execution: ExecutionContext, environment: str, context: Context, past: list[datetime], latest: datetime
) -> None:
    """Aborts the unfinished batches whose dates are about to get new batches."""
    from guzzle_magic.orchestration.restart import appends_to_repeat  # Imported late: it loads an engine.

    if not context.rerun_batch:
        raise UsageError(
            f"{describe(context.context)} already has a batch on or after {short_date(past[0])}. None was made.",
            cure=f"Start after the latest, {short_date(latest)}, or set the context's `rerun_batch: true`"
            f" in {COMMON_FILE}. If that date was mistyped, `skip batch` it.",
        )
    repository, dates = execution.repository, set(past)
    unfinished = repository.batches(environment, [context.context], statuses=UNFINISHED, since=past[0], until=past[-1])
    duplicates = [batch for batch in unfinished if batch.business_date in dates]
    for batch in (batch for batch in duplicates if batch.status is not Status.RUNNING):
        if jobs := list(appends_to_repeat(execution, batch.batch_id)):
            raise UsageError(
                f"Batch {batch.batch_id} for {short_date(batch.business_date)} is unfinished, and a new one would"
                f" append the rows of {listing(jobs)} again. None was made.",
                cure=f"`run stage` finishes it, and `undo {batch.batch_id}` lets it start afresh.",
            )
    # A running batch cannot be aborted. Trying it first leaves the others untouched by that error.
    for batch in sorted(duplicates, key=lambda batch: batch.status is not Status.RUNNING):
        abort_batch(repository, batch.batch_id)


def abort_batch(repository: Store, batch_id: int, consent: Consent = ANY_PLAN) -> Batch:
    def refuse() -> None:
        if (batch := repository.batch(batch_id)) and batch.status is Status.RUNNING:
            raise GuzzleError(f"Batch {batch_id} is running.", cure=f"Wait, or use `stop {batch_id} status=ABORTED`.")

    with repository.holding_batch(batch_id, refuse) as batch:
        if batch.status.is_done:
            raise UsageError(f"Batch {batch_id} has already ended as {batch.status}.")
        question = f"Skip the batch of {describe(batch.context)} for {short_date(batch.business_date)}?"
        warning = Paragraph("A skipped batch never runs again, and later dates go on without it.")
        consent.require(Proposal(question, [Facts(batch.stages), warning], [batch_id, batch.stages]))
        repository.save_batches([batch := replace(batch, status=Status.ABORTED)])
    return batch


def request_stop(repository: Store, run_or_batch_id: int, batch_status: Status) -> str:
    if run := repository.run(run_or_batch_id):
        if run.status is Status.NOT_STARTED and run.parent_job_instance_id is None:
            return _stop_queued(repository, run.job_instance_id, batch_status)
        if run.status is not Status.RUNNING:
            return f"Run {run.job_instance_id} is not running: it is {run.status}."
    elif batch := repository.batch(run_or_batch_id):
        stages = repository.runs(RunFilter(batch_id=batch.batch_id, module="stage", status=Status.RUNNING))
        if not stages:
            return f"Batch {batch.batch_id} is not running. `skip batch {batch.batch_id}` keeps it from running."
        run = stages[0]
    else:
        raise UsageError(f"There is no run or batch {run_or_batch_id}.", cure="`runs status=RUNNING` lists the runs.")
    repository.request_stop(run.job_instance_id, batch_status)
    return f"Asked run {run.job_instance_id} ({run.label or run.name}) to stop."


def _stop_queued(repository: Store, run_id: int, batch_status: Status) -> str:
    repository.request_stop(run_id, batch_status)  # In case a worker is taking it from the queue right now.
    was_waiting = repository.part(RunQueue).withdraw(run_id)
    return f"Run {run_id} {'is out of the queue' if was_waiting else 'is starting, and was asked to stop'}."
