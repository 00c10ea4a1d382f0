"""Finds the deadlines that were missed, and notifies of each once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from guzzle_magic.config.home import Home
from guzzle_magic.config.settings import WEEKDAYS, Deadline, Recipient
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import Run, RunFilter, Status, in_utc, new_id, utc_now
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.notifications.delivery import Notification, send

LONGEST_RUN = timedelta(days=7)


@dataclass(frozen=True)
class DeadlineCheck:
    deadline: str
    due: str
    outcome: str
    problem: str = ""
    """Why the notification was not delivered. The next check tries again."""


def check_deadlines(home: Home, repository: Store, environment: str | None, now: datetime) -> Iterator[DeadlineCheck]:
    """Checks whether each deadline was met the last time that it was due."""
    name, settings = home.environment(environment)
    for recipient in home.settings.notify:
        for deadline in recipient.deadlines if recipient.hears_of(name) else ():
            start, due = _latest_window(deadline, now.astimezone(ZoneInfo(settings.timezone)))
            finding = DeadlineCheck(deadline.subject, f"{due:%Y-%m-%d %H:%M %Z}", "met")
            if not _was_met(deadline, repository, name, in_utc(start), in_utc(due)):
                finding = _notify_of_miss(finding, recipient, repository, name, due)
            yield finding


def _latest_window(deadline: Deadline, now: datetime) -> tuple[datetime, datetime]:
    days = (now.date() - timedelta(back) for back in range(8))
    times = (datetime.combine(day, deadline.by, now.tzinfo) for day in days if WEEKDAYS[day.weekday()] in deadline.days)
    due = next(time for time in times if in_utc(time) <= in_utc(now))
    first_day = due.date() - timedelta(deadline.after >= deadline.by)
    return datetime.combine(first_day, deadline.after, now.tzinfo), due


def _was_met(deadline: Deadline, repository: Store, environment: str, start: datetime, due: datetime) -> bool:
    modules = ["stage"] if deadline.stage else ["job_group"] if deadline.job_group else JOB_TYPES.entry_points()

    def was_repaired_since() -> bool:
        repairs = (RunFilter(module=module, environment=environment) for module in ("undo", "replay"))
        return any(repository.runs(wanted, since=due, limit=1) for wanted in repairs)

    def counts(run: Run) -> bool:
        if not (run.module in modules and run.end_time and start <= run.end_time <= due):
            return False
        # A run that ended in time met the deadline, even if it has been undone since.
        if not (run.status.is_done or (run.status is Status.UNDONE and was_repaired_since())):
            return False
        batch = repository.batch(run.batch_id) if deadline.context else None
        return deadline.context.items() <= (batch.context if batch else {}).items()

    wanted = RunFilter(name=deadline.job or deadline.job_group or deadline.stage, environment=environment)
    return any(map(counts, repository.runs(wanted, since=start - LONGEST_RUN, until=due, limit=None)))


def _notify_of_miss(
    finding: DeadlineCheck, recipient: Recipient, repository: Store, environment: str, due: datetime
) -> DeadlineCheck:
    """Records the miss as a failed run, which shows in the history and prevents a second notification."""
    address = recipient.webhook.url if recipient.webhook else recipient.email and recipient.email.to
    key = digest([finding.deadline, finding.due, environment, address])
    with repository.lock(f"deadline {key}", lambda: None):
        if repository.runs(RunFilter(resume_key=key), limit=1):
            return replace(finding, outcome="missed, told before")
        text = f"No run of {finding.deadline} had ended well by {finding.due}."
        facts = {"name": finding.deadline, "environment": environment, "due": due.isoformat()}
        notice = Notification("deadline", f"{finding.deadline} missed its deadline in {environment}", text, facts)
        if problem := send(recipient, notice):
            return replace(finding, outcome="missed, not told", problem=problem)
        run = Run(
            new_id(), finding.deadline, "deadline", environment, due.replace(tzinfo=None), utc_now(), resume_key=key
        )
        with repository.running(run, {}) as run:
            repository.finish_run(replace(run, status=Status.FAILED, end_time=utc_now(), message=text))
    return replace(finding, outcome="missed, told")
