"""Keeps the page in view up to date, whoever runs the jobs: this form, a cell or another process."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from guzzle_magic.errors import GuzzleError
from guzzle_magic.system.host import is_on_databricks
from guzzle_widgets import look
from guzzle_widgets.desk import Desk, Page
from guzzle_widgets.kernel import current_cell

POLL_SECONDS = 1.0
REST_PER_SECOND = 20
"""A slow repository is asked less often, so that asking takes a twentieth of the time at most."""
IDLE_SECONDS = 3600
"""The kernel is not told when a notebook is closed, so polling ends after this long without a change."""

_by_cell: dict[str, Live] = {}


class Live:
    """Polls the commands that the page watches, and refreshes the page when an answer changes."""

    def __init__(self, desk: Desk, page_in_view: Callable[[], Page | None]) -> None:
        self._desk, self._page_in_view = desk, page_in_view
        self._answers: object = None
        self._cell = current_cell()
        self._idle_at = 0.0
        self._thread: threading.Thread | None = None
        self.widget = look.button("Paused. Resume updates", self.resume, "quiet hidden")

    def resume(self) -> None:
        """Does nothing without a kernel, or on Databricks, where polling would keep a compute from shutting down."""
        self._idle_at = time.monotonic() + IDLE_SECONDS
        if self._cell is None or is_on_databricks():
            return
        _by_cell[self._cell] = self  # Running a cell again ends its earlier form's polling.
        if not (self._thread and self._thread.is_alive()):
            look.show(self.widget, False)
            self._thread = threading.Thread(target=self._keep_polling, name="guzzle-live", daemon=True)
            self._thread.start()

    def poll(self) -> None:
        with look.changing:
            page = self._page_in_view()
            watched = page.watches() if page else []
        answers = [self._desk.ask(*words) for words in watched]
        if page and answers and answers != self._answers:
            with look.changing:
                page.refresh()
            self._idle_at = time.monotonic() + IDLE_SECONDS
        self._answers = answers

    def _keep_polling(self) -> None:
        rest = POLL_SECONDS
        try:
            while time.monotonic() < self._idle_at and _by_cell[self._cell or ""] is self:
                time.sleep(rest)
                start = time.monotonic()
                with suppress(GuzzleError):  # The page shows the error when it is next used.
                    self.poll()
                rest = max(POLL_SECONDS, (time.monotonic() - start) * REST_PER_SECOND)
        finally:
            look.show(self.widget)
