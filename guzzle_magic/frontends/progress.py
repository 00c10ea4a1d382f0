"""Progress bars. They appear only once a run has taken a moment, and vanish when it ends."""

from __future__ import annotations

import math
import os
import shutil
import sys
import time
from typing import Any, Self

from guzzle_magic.display.rendering import progress_bar
from guzzle_magic.events import Event, JobFinished, Progress, as_progress

QUIET_SECONDS = 0.7
REDRAW_SECONDS = 0.2
BAR_WIDTH = 24


class _ProgressView:
    def __init__(self) -> None:
        self._running: dict[int, Progress] = {}
        is_off = os.environ.get("GUZZLE_PROGRESS") == "off"
        self._next_drawing = math.inf if is_off else time.monotonic() + QUIET_SECONDS
        self._is_showing = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, JobFinished):
            self._running.pop(event.run_id, None)
        else:
            self._running[event.run_id] = as_progress(event)
        if self._running and time.monotonic() >= self._next_drawing:
            self._next_drawing, self._is_showing = time.monotonic() + REDRAW_SECONDS, True
            self._draw(list(self._running.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_showing:
            self._draw([])

    def _draw(self, running: list[Progress]) -> None:
        raise NotImplementedError


class TerminalProgress(_ProgressView):
    """A line for each run that is under way."""

    _height = 0

    def _draw(self, running: list[Progress]) -> None:
        if sys.stderr.isatty():
            width, height = shutil.get_terminal_size()
            # A line that wrapped or scrolled away could not be erased.
            lines = [_printable(_line(progress))[: width - 1] + "\n" for progress in running[: height - 2]]
            erase = f"\x1b[{self._height}F\x1b[J" if self._height else ""
            print(erase + "".join(lines), end="", file=sys.stderr, flush=True)
            self._height = len(lines)


class NotebookProgress(_ProgressView):
    """Plain HTML, so that it also works where widgets do not."""

    _handle: Any = None

    def _draw(self, running: list[Progress]) -> None:
        from IPython.display import display

        bundle = {"text/html": "".join(map(progress_bar, running)), "text/plain": "\n".join(map(_line, running))}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)


def _line(progress: Progress) -> str:
    if progress.fraction is None:
        return f"{progress.job}: {progress.activity}"
    done = round(progress.fraction * BAR_WIDTH)
    return f"{progress.job}: {progress.activity} [{'#' * done}{'.' * (BAR_WIDTH - done)}] {progress.fraction:.0%}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
