"""Builds the loader for one command, and runs it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from guzzle_magic.errors import Stopped, UsageError
from guzzle_magic.events import Listener
from guzzle_magic.runtime.interrupts import interruptibly
from guzzle_magic.runtime.session import Session
from guzzle_magic.tail.destinations import TailContext, TailOptions
from guzzle_magic.tail.history import History
from guzzle_magic.tail.loader import Loader
from guzzle_magic.tail.report import TailReport
from guzzle_magic.tail.storage import Storage, resolved


def run(
    session: Session, options: TailOptions, report: TailReport, work: Callable[[Loader], None] | None = None
) -> TailReport:
    """Loads once, or streams until it is stopped. For a stream, being stopped is no error."""
    plugin, drive = options.plugin, work or (Loader.stream if report.is_stream else Loader.run_once)

    def start(listener: Listener) -> None:
        tail = TailContext(session, options, Storage(options.google), report, listener)
        destination = plugin.open(tail)
        if "://" in (folder := resolved(options.history or plugin.history_folder(session))):
            raise UsageError("The history needs locks, which a bucket does not have.", cure="Give -H a local folder.")
        ops = resolved(options.ops or options.history or plugin.ops_folder(session))
        with closing(History(Path(folder), [destination.scope(rule) for rule in options.rules])) as history:
            drive(Loader(tail, destination, history, ops))

    try:
        with suppress(*((Stopped, KeyboardInterrupt) if report.is_stream else ())):
            interruptibly(session, start, check=plugin.check)
    finally:
        report.seconds = time.monotonic() - report.started
    return report
