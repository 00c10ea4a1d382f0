"""Runs BigQuery jobs under ids that follow from the batch, so that no job's work is done twice."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from google.api_core.exceptions import Conflict, Forbidden, NotFound

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.destinations import TailContext
from guzzle_magic.tail.rules import Balancer
from guzzle_magic.tail.tables import TableId

TRANSIENT_REASONS = ("rateLimitExceeded", "jobRateLimitExceeded", "backendError", "internalError", "jobBackendError")
MOST_RETRIES = 8
FIRST_BACKOFF_SECONDS = 1.0
LONGEST_POLL_SECONDS = 2.0


class JobFailed(GuzzleError):
    """BigQuery reported that the job failed, so the job changed nothing."""

    def __init__(self, job: Any) -> None:
        self.errors: list[dict[str, str]] = [job.error_result, *(job.errors or ())]
        is_quota = job.error_result.get("reason") == "quotaExceeded"
        cure = "Make fewer loads, with a longer Batch.Window." if is_quota else ""
        super().__init__(job.error_result.get("message", "It failed."), where=f"job {job.job_id}", cure=cure)


@dataclass(frozen=True)
class FinishedJob:
    job: Any
    was_found: bool
    """An earlier run had started it."""


class Jobs:
    def __init__(self, tail: TailContext, batch_id: str, location: str | None, project: str | None = None) -> None:
        self._tail, self._client, self._batch_id = tail, tail.google.bigquery, batch_id
        self._place = {"location": location, "project": project or self._client.project}

    def run(self, step: str, submit: Callable[..., Any], fills: TableId | None = None) -> FinishedJob:
        """A new id is taken only when BigQuery has confirmed that the last one's work is not there.

        `submit` takes job_id, location and project.
        """
        attempts, retries = count(1), 0
        while True:
            done = self._attempt(f"guzzle_{self._batch_id}_{step}_{next(attempts)}", submit)
            if not (error := done.job.error_result):
                if not (done.was_found and fills and self._has_lost_work(done.job, fills)):
                    return done
            elif not done.was_found:
                if error.get("reason") not in TRANSIENT_REASONS or retries == MOST_RETRIES:
                    raise JobFailed(done.job)
                self._tail.show(f"waiting after {error['reason']}")
                self._tail.pause(FIRST_BACKOFF_SECONDS * 2**retries * random.uniform(0.5, 1))
                retries += 1

    def _attempt(self, job_id: str, submit: Callable[..., Any]) -> FinishedJob:
        self._tail.pause()
        self._tail.debug(f"job {job_id}")
        try:
            job, was_found = submit(job_id=job_id, **self._place), False
        except Conflict:
            job, was_found = self._client.get_job(job_id, **self._place), True
        seconds = 0.05
        while job.state != "DONE":
            self._tail.pause(seconds := min(seconds * 1.5, LONGEST_POLL_SECONDS))
            job = self._client.get_job(job_id, **self._place)
        return FinishedJob(job, was_found)

    def _has_lost_work(self, job: Any, table: TableId) -> bool:
        """Whether the table has been dropped since."""
        try:
            return bool(self._client.get_table(str(table.whole)).created > job.ended)
        except NotFound:
            return True


def chosen_project(client: Any, balancer: Balancer, batch_id: str) -> str:
    """Picks a project for `Transient.Balancer`. The random choice comes from the batch's id, so it is repeatable."""
    projects, most = balancer.project_ids, balancer.max_load_jobs
    by_chance = projects[int(batch_id, 16) % len(projects)]
    in_order = projects if balancer.strategy == "fallback" else (by_chance, *projects)
    return next((project for project in in_order if not most or _active_loads(client, project) < most), by_chance)


def _active_loads(client: Any, project: str) -> int:
    """The number of pending and running load jobs that these credentials started."""
    try:
        jobs = [job for state in ("pending", "running") for job in client.list_jobs(project, state_filter=state)]
    except Forbidden:  # The right to run jobs does not include listing them.
        return 0
    return sum(job.job_type == "load" for job in jobs)
