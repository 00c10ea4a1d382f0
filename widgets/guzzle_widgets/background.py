"""The work that forms have running on threads. A new `%guzzle ui` shows it, and the kernel's interrupt stops it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from guzzle_widgets.kernel import on_idle_interrupt
from guzzle_widgets.look import Action, Widget


@dataclass(frozen=True)
class _Work:
    view: Widget
    stop: Action


_running: dict[threading.Thread, _Work] = {}


def start(work: Callable[[], None], name: str, view: Widget, stop: Action) -> None:
    """`view` shows the work and has its Stop button."""

    def run() -> None:
        try:
            work()
        finally:
            del _running[thread]

    thread = threading.Thread(target=run, name=name, daemon=True)
    _running[thread] = _Work(view, stop)
    on_idle_interrupt(stop_all)
    thread.start()


def views() -> list[Widget]:
    """One for each piece of work, even if it is shown in several places."""
    return list({work.stop: work.view for work in list(_running.values())}.values())


def stop_all() -> None:
    for work in list(_running.values()):
        work.stop()
