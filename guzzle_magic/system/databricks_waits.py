"""Lets Stop and Ctrl-C end the waits of the Databricks SDK, whose calls block and retry for minutes."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from databricks.sdk import WorkspaceClient
from databricks.sdk.clock import RealClock
from databricks.sdk.config import Config

from guzzle_magic.system.threads import POLL_SECONDS, stoppable_wait

T = TypeVar("T")
PATIENCE_SECONDS = 2.0
"""How long a call may still take after a stop, so that a lock can be freed or a run cancelled."""


class StoppableClock(RealClock):
    """The SDK sleeps on this between attempts, so a stop also ends its retries."""

    def __init__(self, check: Callable[[], object]) -> None:
        """`check` raises once the work is stopped."""
        self.check = check

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, POLL_SECONDS))

    def config(self, **settings: Any) -> Config:
        return self.stoppable(Config)(clock=self, **settings)

    def client(self, config: Config) -> WorkspaceClient:
        client = WorkspaceClient(config=config)
        client.api_client.do = self.stoppable(client.api_client.do)  # type: ignore[method-assign]  # Every call's path.
        return client

    def stoppable(self, call: Callable[..., T]) -> Callable[..., T]:
        def waiting(*args: Any, **kwargs: Any) -> T:
            return stoppable_wait(partial(call, *args, **kwargs), self.check, PATIENCE_SECONDS)

        return waiting
