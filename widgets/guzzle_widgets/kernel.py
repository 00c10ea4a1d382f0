"""What the forms need from the Jupyter kernel: the time of a click, the running cell, and its interrupt."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "kernel", None)


def time_of_request() -> float:
    """When the browser sent the message being handled. A busy kernel handles it much later."""
    kernel = _kernel()
    header = kernel.get_parent().get("header", {}) if kernel else {}
    sent = header.get("date") if header.get("msg_type") == "comm_msg" else None
    return sent.timestamp() if isinstance(sent, datetime) else time.time()


def current_cell() -> str | None:
    """The id of the cell that is running. Empty if the front end does not say, and None without a kernel."""
    kernel = _kernel()
    return str(kernel.get_parent().get("metadata", {}).get("cellId", "")) if kernel else None


def on_idle_interrupt(action: Callable[[], object]) -> None:
    """Calls `action` whenever the kernel is interrupted while no cell runs, which it would otherwise ignore.

    The kernel swaps the signal's handler around each request, so ours is set between two requests.
    """
    if loop := getattr(_kernel(), "io_loop", None):
        loop.add_callback(signal.signal, signal.SIGINT, lambda number, frame: action())
