"""Stops a run and its child runs: on Ctrl-C, a notebook's Stop, or a request from another process."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import TypeVar

from guzzle_magic.debug import trace
from guzzle_magic.display.results import Result
from guzzle_magic.errors import GuzzleError, Interrupted, Stopped
from guzzle_magic.events import Event, JobFinished, Listener, Progress, as_progress
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.session import Session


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


T = TypeVar("T")
POLL_SECONDS = 0.1


def interruptibly(
    session: Session,
    work: Callable[[Listener], T],
    cancel: Callable[[], None] = lambda: None,
    *,
    check: Callable[[], None] = lambda: None,
) -> T:
    """Native code delays signals, so the work gets a thread and this one waits and shows its events.

    `check` is polled throughout, and `cancel` after a stop request. Ctrl-C is raised again once the work has ended.
    """
    events: SimpleQueue[Event | None] = SimpleQueue()
    outcome: Future[T] = Future()

    def report(event: Event) -> None:
        trace("%s", event)
        events.put(event)

    def worker() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)
        events.put(None)

    threading.Thread(target=worker, name="guzzle-run", daemon=True).start()
    interrupt: BaseException | None = None
    relay = _EventRelay(session.listener)
    while not (outcome.done() and events.empty()):
        try:
            try:
                check()
                if session.stop.is_set():
                    cancel()
            finally:  # The queue must drain, whatever else fails.
                relay.pass_on(events)
        except (KeyboardInterrupt, Exception) as error:  # A listener's failure must not leave the work running.
            interrupt = interrupt or error
            session.stop.set()
    if isinstance(interrupt, KeyboardInterrupt):
        ending = outcome.exception() or outcome.result()
        raise Interrupted(str(ending) if isinstance(ending, Result | Stopped) else "Stopped.") from interrupt
    if interrupt:
        raise interrupt
    return outcome.result()


class _EventRelay:
    """Passes events to a listener. During a long step it repeats the latest, so that progress bars still appear."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._latest: dict[int, Progress] = {}

    def pass_on(self, events: SimpleQueue[Event | None]) -> None:
        try:
            event = events.get(timeout=POLL_SECONDS)
        except Empty:
            event = next(reversed(self._latest.values()), None)
        if isinstance(event, JobFinished):
            self._latest.pop(event.run_id, None)
        elif event:
            self._latest[event.run_id] = as_progress(event)
        if event:
            self._listener(event)
