"""The server's helper processes: the workers, and one clock.

Runs stay out of the server's process, so that they cannot slow its replies or die with it.
"""

from __future__ import annotations

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

HELPER = "guzzle_magic.frontends.rest.worker"


class WorkerPool:
    def __init__(self, root: Path, workers: int) -> None:
        self._root, self._duties = root, ["clock", *["worker"] * workers]
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self._processes = [self._start(duty) for duty in self._duties]
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for process in self._processes:
                _dismiss(process)
            for process in self._processes:
                process.wait()
        finally:
            for process in self._processes:
                process.kill()

    def wake(self) -> None:
        """Tells the workers that a run is waiting. They would find it by themselves within a second."""
        for process in self._processes[1:]:
            with suppress(OSError, ValueError):  # It has died, or has been dismissed.
                assert process.stdin
                process.stdin.write(b".")

    def replace_dead(self) -> None:
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                _dismiss(process)
                self._processes[number] = self._start(self._duties[number])

    def _start(self, duty: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", HELPER, duty, str(self._root)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)


def _dismiss(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
