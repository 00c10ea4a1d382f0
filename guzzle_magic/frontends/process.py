"""Settings for a process that is ours alone, most of whose life is imports."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress


def as_whole_process(program: Callable[[], int]) -> int:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # Before any library's, so that it runs after them all.
    # Imports make a million objects that all stay in use. Searching them for garbage is wasted time.
    gc.set_threshold(200_000)
    # Or NumPy's idle threads spin on every other core for as long as a small job lasts.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop is a clean one too.
    statuses.append(status := program())
    return status


def _leave(statuses: list[int]) -> None:
    """All threads and exit handlers are done. Taking the modules apart would last as long as a small job."""
    for status in statuses:
        with suppress(OSError):  # Python's own exit then reports it.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
