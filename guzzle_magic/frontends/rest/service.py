"""What the routes share: calling a command for the caller, or queueing its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Header

from guzzle_magic.commands.dispatch import call_by_name
from guzzle_magic.commands.parser import build_arguments
from guzzle_magic.commands.run_queue import submit
from guzzle_magic.display.results import Result
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.runtime.session import Session

MOST_COMMANDS_AT_ONCE = 8

IdempotencyKey = Annotated[
    str | None, Header(max_length=500, description="Calls of one token with the same key start one run between them.")
]


@dataclass(frozen=True)
class Service:
    root: Path
    queue_limit: int
    wake_workers: Callable[[], None]
    # Threads of their own, so that slow queries cannot use up those that answer status calls.
    _command_threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(MOST_COMMANDS_AT_ONCE))
    # Acceptances take turns anyway, and each further thread would compete with status calls for the interpreter.
    _accepting_threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))

    def call_now(self, session: Session, name: str, placed: Mapping[str, Any], named: Mapping[str, Any]) -> Result:
        return call_by_name(session, name, {**placed}, {**named})

    async def call(self, session: Session, name: str, placed: Mapping[str, Any], named: Mapping[str, Any]) -> Result:
        return await to_thread.run_sync(self.call_now, session, name, placed, named, limiter=self._command_threads)

    async def queue(
        self, session: Session, name: str, placed: Mapping[str, Any], named: Mapping[str, Any], key: str | None
    ) -> dict[str, str]:
        def accept() -> int:
            arguments = build_arguments(name, COMMANDS.load(name).arguments, {**placed}, {**named})
            run_id = submit(session, name, arguments, key, self.queue_limit)
            self.wake_workers()
            return run_id

        return {"jobInstanceId": str(await to_thread.run_sync(accept, limiter=self._accepting_threads))}
