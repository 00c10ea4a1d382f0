"""Gives a piece of work its engine."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from guzzle_magic.engines.selection import EMBEDDED, open_engine
from guzzle_magic.jobs.scope import Scope
from guzzle_magic.plugins.engines import Engine

T = TypeVar("T")


class Compute:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._engine: Engine | None = None
        self.notes: list[str] = []
        self.engine_name = EMBEDDED

    def run(self, work: Callable[[Engine], T], can_start_over: Callable[[], bool] = lambda: True) -> T:
        with closing(open_engine(self._scope.environment.timezone)) as self._engine:
            return work(self._engine)

    def cancel(self) -> None:
        with suppress(Exception):  # The engine may be closing.
            if self._engine:
                self._engine.cancel()
