"""Runs work so that Ctrl-C, or a notebook's Stop, cancels it at once and before any commit."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from guzzle_magic.events import Event, Listener
from guzzle_magic.jobs.session import Session

T = TypeVar("T")
POLL_SECONDS = 0.1


def interruptibly(session: Session, work: Callable[[Listener], T], cancel: Callable[[], None]) -> T:
    """Native code delays signals, so the work gets a thread and this one waits and shows its events.

    An interrupt is raised again once the work has wound down.
    """
    events: SimpleQueue[Event | None] = SimpleQueue()
    outcome: Future[T] = Future()

    def worker() -> None:
        try:
            outcome.set_result(work(events.put))
        except BaseException as error:
            outcome.set_exception(error)
        events.put(None)

    threading.Thread(target=worker, name="guzzle-run", daemon=True).start()
    interrupt = None
    while not (outcome.done() and events.empty()):
        try:
            if session.stop.is_set():
                cancel()
            with suppress(Empty):
                if event := events.get(timeout=POLL_SECONDS):
                    session.listener(event)
        except KeyboardInterrupt as error:
            interrupt = error
            session.stop.set()
    if interrupt:
        raise interrupt
    return outcome.result()
