"""Starts work over when another writer has committed first."""

from __future__ import annotations

import random
import time
from collections.abc import Callable

from guzzle_magic.errors import WriteConflict

ATTEMPTS = 10


def retrying_conflicts(work: Callable[[], None], may_repeat: Callable[[], bool] = lambda: True) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            return work()
        except WriteConflict:
            if not attempts_left or not may_repeat():
                raise
            time.sleep(random.uniform(0, 0.2))
    return None
