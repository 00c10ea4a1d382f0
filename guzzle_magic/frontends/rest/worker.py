"""A worker or the scheduler: `python -m guzzle_magic.frontends.rest.worker DUTY HOME`.

A byte on standard input wakes it. When that input ends, as it does when the server stops or is killed,
it finishes what it is doing and exits.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from guzzle_magic.errors import GuzzleError
from guzzle_magic.runtime.session import Session

IDLE_SECONDS = 1
NICENESS = 5

Step = Callable[[], bool]
"""Does one piece of work, and returns whether more may be waiting."""


def _worker(root: Path) -> Step:
    # A large job uses every core, and status calls come first. Threads that imports start must inherit this.
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    from guzzle_magic.commands.run_queue import work_on_next
    from guzzle_magic.engines.embedded import engine  # noqa: F401 - Now, and not during the first run.

    return lambda: work_on_next(root)


def _scheduler(root: Path) -> Step:
    from guzzle_magic.commands.notify import watch_deadlines
    from guzzle_magic.commands.schedules import fire_schedules

    last_minute = None

    def tick() -> bool:
        nonlocal last_minute
        fire_schedules(root, datetime.now(UTC))
        if last_minute != (minute := time.time() // 60):
            last_minute = minute
            watch_deadlines(Session(root))
        return False

    return tick


def _repeat(step: Step) -> None:
    woken, dismissed = threading.Event(), threading.Event()

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            woken.set()
        dismissed.set()
        woken.set()

    threading.Thread(target=listen, daemon=True).start()
    last_problem = ""
    while not dismissed.is_set():
        woken.clear()
        try:
            has_more, last_problem = step(), ""
        except GuzzleError as error:  # The repository is out of reach, or conf/guzzle.yml is being edited.
            if str(error) != last_problem:
                logging.warning("%s", error)
            has_more, last_problem = False, str(error)
        if not has_more:
            woken.wait(IDLE_SECONDS)


if __name__ == "__main__":
    duty, home = sys.argv[1:]
    # Ctrl-C reaches every process of the terminal, and is the server's to answer.
    signal.signal(signal.SIGINT, lambda *_: None)
    logging.basicConfig(format=f"%(asctime)s {duty}: %(message)s")
    _repeat({"worker": _worker, "scheduler": _scheduler}[duty](Path(home)))
