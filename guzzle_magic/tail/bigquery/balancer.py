"""`Transient.Balancer`: which project stages a batch and runs its jobs."""

from __future__ import annotations

from typing import Any

from google.api_core.exceptions import Forbidden

from guzzle_magic.tail.rules import Balancer


def chosen_project(client: Any, balancer: Balancer, batch_id: str) -> str:
    """The batch's id stands in for chance. Where every project is busy, chance decides too."""
    projects, most = balancer.project_ids, balancer.max_load_jobs
    by_chance = projects[int(batch_id, 16) % len(projects)]
    in_order = projects if balancer.strategy == "fallback" else (by_chance, *projects)
    return next((project for project in in_order if not most or _active_loads(client, project) < most), by_chance)


def _active_loads(client: Any, project: str) -> int:
    """Those of this identity."""
    try:
        jobs = [job for state in ("pending", "running") for job in client.list_jobs(project, state_filter=state)]
    except Forbidden:  # The right to run jobs does not include listing them.
        return 0
    return sum(job.job_type == "load" for job in jobs)
