"""Lets Stop and Ctrl-C end the waits of the Databricks SDK, whose calls block and retry for minutes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any, TypeVar

from databricks.sdk.clock import RealClock

from guzzle_magic.errors import Stopped
from guzzle_magic.threads import stoppable_wait

T = TypeVar("T")
PATIENCE_SECONDS = 1.0
"""What each call still gets after a stop, so that a workspace that answers can save the state and free the lock."""


class StoppableClock(RealClock):
    """The SDK sleeps on this between attempts, so a stop also ends its retries."""

    def __init__(self, stop: Event) -> None:
        self._stop = stop

    def check(self) -> None:
        if self._stop.is_set():
            raise Stopped("Stopped.", cure="A publish resumes when it is run again.")

    def sleep(self, seconds: float) -> None:
        self._stop.wait(seconds)
        self.check()

    def stoppable(self, call: Callable[..., T]) -> Callable[..., T]:
        def waiting(*args: Any, **kwargs: Any) -> T:
            return stoppable_wait(partial(call, *args, **kwargs), self.check, PATIENCE_SECONDS)

        return waiting
