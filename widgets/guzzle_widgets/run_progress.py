"""The progress of a command that a form has started: its jobs, their rows and their time."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from guzzle_magic.display.rendering import badge, progress_bar
from guzzle_magic.errors import counted
from guzzle_magic.events import Event, JobFinished, Progress, as_progress
from guzzle_widgets import look

REDRAW_SECONDS = 0.25
MOST_FINISHED_SHOWN = 5


class RunProgress:
    """A listener that draws a bar for each running job, above the latest that have finished."""

    def __init__(self, view: look.Widget) -> None:
        self._view, self._start = view, time.monotonic()
        self._running: dict[int, Progress] = {}
        self._started: dict[int, float] = {}
        self._finished: list[str] = []
        self._draw()

    def __call__(self, event: Event) -> None:
        started = self._started.setdefault(event.run_id, time.monotonic())
        if isinstance(event, JobFinished):
            self._running.pop(event.run_id, None)
            facts = f"{counted(event.rows, 'row')}, {time.monotonic() - started:.1f} s"
            self._finished.append(f"<div>{badge(event.status)} <b>{look.safe(event.job)}</b> {facts}</div>")
        else:
            self._running[event.run_id] = as_progress(event)

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Redraws on a thread, so that the time moves on while a job reports nothing."""
        has_ended = threading.Event()

        def keep_drawing() -> None:
            while not has_ended.wait(REDRAW_SECONDS):
                self._draw()

        threading.Thread(target=keep_drawing, name="guzzle-progress", daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def _draw(self) -> None:
        now, running = time.monotonic(), list(self._running.values()) or [Progress(-1, "", "working")]
        bars = [progress_bar(one, now - self._started.get(one.run_id, self._start)) for one in running]
        self._view.value = "".join([*bars, *reversed(self._finished[-MOST_FINISHED_SHOWN:])])
