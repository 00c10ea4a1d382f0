"""The notification for a run that failed or warned.

It holds only names, statuses, dates and counts: a run's message or label may quote the data.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.settings import Recipient
from guzzle_magic.errors import GuzzleError, listing
from guzzle_magic.repository.records import COUNTS, Run, Status
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.notifications.delivery import Notification, send
from guzzle_magic.secret_masking import redact

MOST_JOBS_LISTED = 20
_EVENTS = {Status.FAILED: "failure", Status.ABORTED: "failure", Status.WARNING: "warning"}


def notify_of_outcome(recipients: Sequence[Recipient], repository: Store, run: Run) -> Run:
    """Sends one notification for a run and its children. Returns the run, with a note of any failed delivery."""
    if run.status not in _EVENTS:
        return run
    unsuccessful = [run]
    with suppress(GuzzleError):  # The run may have failed because the repository is down.
        unsuccessful += _failed_or_warned_children(repository, run)
    notes = []
    for number, recipient in enumerate(recipients, 1):
        if (relevant := [each for each in unsuccessful if _concerns(recipient, each)]) and (
            problem := send(recipient, _notification(run, relevant, unsuccessful))
        ):
            notes.append(f"Entry {number} of notify was not reached: {problem}")
    if notes:
        run = replace(run, message=" ".join([run.message, *notes]))
        with suppress(GuzzleError):
            repository.finish_run(run)
    return run


def _failed_or_warned_children(repository: Store, run: Run) -> Iterator[Run]:
    for child in repository.children(run.job_instance_id):
        if child.status in _EVENTS:
            yield child
            yield from _failed_or_warned_children(repository, child)


def _concerns(recipient: Recipient, run: Run) -> bool:
    is_named = not recipient.names or any(fnmatchcase(run.name, pattern) for pattern in recipient.names)
    return _EVENTS[run.status] in recipient.on and recipient.hears_of(run.environment) and is_named


def _notification(run: Run, relevant: Sequence[Run], unsuccessful: Sequence[Run]) -> Notification:
    parents = {each.parent_job_instance_id for each in unsuccessful}
    inside = (each for each in unsuccessful if each is not run and each.job_instance_id not in parents)
    jobs = sorted(inside, key=lambda job: not job.status.is_failure)
    facts = _facts(run) | {name: getattr(run, name) for name in COUNTS}
    first = (jobs or [run])[0]  # A run of stages has no date of its own.
    facts["business_date"] = _facts(first)["business_date"]
    lines = [f"Business date {facts['business_date']}: {run.rows_read:,} read, {run.rows_rejected:,} rejected."]
    if jobs:
        lines.append(f"Jobs: {listing((f'{job.name} {job.status}' for job in jobs), most=MOST_JOBS_LISTED)}.")
    lines.append(f"`guzzle runs {first.job_instance_id}` tells why.")
    return Notification(
        "failure" if any(each.status.is_failure for each in relevant) else "warning",
        f"{run.name} {run.status} in {run.environment}",
        "\n".join(lines),
        facts | {"jobs": [_facts(job) for job in jobs[:MOST_JOBS_LISTED]]},
    )


def _facts(run: Run) -> dict[str, object]:
    texts = {name: redact(str(getattr(run, name))) for name in ("name", "module", "status", "environment")}
    return texts | {"job_instance_id": str(run.job_instance_id), "business_date": date_text(run.business_date)}
