"""Starts work over when another writer has committed first."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from guzzle_magic.errors import WriteConflict

T = TypeVar("T")


def retrying_conflicts(
    work: Callable[[], T], may_repeat: Callable[[], bool] = lambda: True, *, attempts: int = 10, seconds: float = 0.2
) -> T:
    """Between attempts it waits up to `seconds`, at random, so that the writers fall out of step."""
    for _ in range(attempts - 1):
        try:
            return work()
        except WriteConflict:
            if not may_repeat():
                raise
        time.sleep(random.uniform(0, seconds))
    return work()
