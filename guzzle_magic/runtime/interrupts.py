"""Runs work so that Ctrl-C, or a notebook's Stop, cancels it at once and before any commit."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TypeVar

from guzzle_magic.debug import trace
from guzzle_magic.display.results import Result
from guzzle_magic.errors import Interrupted, Stopped
from guzzle_magic.events import Event, JobFinished, Listener, Progress, as_progress
from guzzle_magic.runtime.session import Session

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
