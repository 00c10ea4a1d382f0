"""Passes a stop request, from this process or another, to a run and to its child runs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.repository.store import Store


@dataclass
class ActiveRun:
    """A run that this process is working on."""

    run: Run
    stop: threading.Event
    cancel: Callable[[], None] = lambda: None
    """Interrupts work that cannot poll `stop`, such as a query."""
    batch_status: Status = Status.FAILED
    """The status that the run's batch gets if the run is stopped."""


class Supervisor:
    """Polls the repository for `stop ID` requests, and stops the active runs that they name."""

    def __init__(self, repository: Store, stop: threading.Event) -> None:
        self._repository, self._stop = repository, stop
        self._active: dict[int, ActiveRun] = {}
        self._next_poll = time.monotonic() + repository.poll_seconds

    @contextmanager
    def watching(self, run: Run) -> Iterator[ActiveRun]:
        active = ActiveRun(run, self._stop if run.parent_job_instance_id is None else threading.Event())
        self._active[run.job_instance_id] = active
        self._pass_down()
        try:
            yield active
        finally:
            del self._active[run.job_instance_id]

    def check(self) -> None:
        """To be called often, from outside the work's threads."""
        if self._active and time.monotonic() >= self._next_poll:
            with suppress(GuzzleError):  # The run meets the same failure when it next writes.
                for run_id, batch_status in self._repository.stop_requests(list(self._active)).items():
                    if active := self._active.get(run_id):
                        active.batch_status = batch_status
                        active.stop.set()
            self._next_poll = time.monotonic() + self._repository.poll_seconds
        self._pass_down()
        for active in list(self._active.values()):
            if active.stop.is_set():
                active.cancel()

    def _pass_down(self) -> None:
        everyone = dict(self._active)
        for active in everyone.values():  # Parents come before their children.
            parent_id = active.run.parent_job_instance_id
            if parent_id in everyone and everyone[parent_id].stop.is_set() and not active.stop.is_set():
                active.batch_status = everyone[parent_id].batch_status
                active.stop.set()
