"""A stream that runs beside a notebook's cells."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from guzzle_magic.display.blocks import Block
from guzzle_magic.display.results import LiveResult
from guzzle_magic.errors import CommandFailed, GuzzleError
from guzzle_magic.events import ignore
from guzzle_magic.plugins.registry import FORMS
from guzzle_magic.runtime.session import Session
from guzzle_magic.tail.destinations import TailOptions
from guzzle_magic.tail.loader import run
from guzzle_magic.tail.report import TailReport

_running: dict[str, Stream] = {}


class Stream(LiveResult):
    def __init__(self, key: str, settings: str, session: Session, options: TailOptions, report: TailReport) -> None:
        self.report, self._key, self._settings = report, key, settings
        self._session = replace(session, listener=ignore, stop=threading.Event())
        self._thread = threading.Thread(target=self._run, args=[options], name="guzzle-tail", daemon=True)

    @classmethod
    def start(cls, key: str, settings: str, session: Session, options: TailOptions, report: TailReport) -> Stream:
        """A cell that is run again gets its stream back, or replaces it, so that none is left without a Stop."""
        if earlier := _running.get(key):
            if earlier._settings == settings and not earlier._session.stop.is_set():
                return earlier
            earlier.ask_to_stop()
        stream = _running[key] = cls(key, settings, session, options, report)
        stream._thread.start()
        return stream

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def ask_to_stop(self) -> None:
        self._session.stop.set()

    def stop(self) -> TailReport:
        """A load that is cut short is finished by the next run."""
        self.ask_to_stop()
        return self.wait()

    def wait(self, seconds: float | None = None) -> TailReport:
        """Until it ends, or that long. Raises if it has failed."""
        self._thread.join(seconds)
        if self.report.failure:
            raise CommandFailed(self.report.failure, self.report)
        return self.report

    def blocks(self) -> Iterable[Block]:
        return self.report.blocks()

    def to_json(self) -> dict[str, Any]:
        return self.report.to_json()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return FORMS.load("tail").live_view(self)

    def _run(self, options: TailOptions) -> None:
        try:
            run(self._session, options, self.report)
        except Exception as error:  # A thread's traceback would go where nobody looks.
            self.report.errors.append(str(error) if isinstance(error, GuzzleError) else f"Unexpected {error!r}")
        finally:
            if _running.get(self._key) is self:
                del _running[self._key]
