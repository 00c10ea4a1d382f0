"""What a run reports while it works. A group or a stage reports as a job does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

PARENT_MODULES = ("job_group", "build", "stage", "batches", "replay", "mirror")
"""The `module` of each kind of run that contains other runs."""


@dataclass(frozen=True)
class JobStarted:
    run_id: int
    job: str

    def __str__(self) -> str:
        return f"{self.job}: started as run {self.run_id}"


@dataclass(frozen=True)
class Progress:
    run_id: int
    job: str
    activity: str
    fraction: float | None = None
    rows: int = 0
    """How many have been read so far, where that is known."""

    def __str__(self) -> str:
        return f"{self.job}: {self.activity}"


@dataclass(frozen=True)
class JobFinished:
    run_id: int
    job: str
    status: str
    message: str
    rows: int = 0
    """How many were read."""

    def __str__(self) -> str:
        return f"{self.job}: {self.status} {self.message}"


Event = JobStarted | Progress | JobFinished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller that shows no progress."""


def as_progress(event: JobStarted | Progress) -> Progress:
    return event if isinstance(event, Progress) else Progress(event.run_id, event.job, "running")
