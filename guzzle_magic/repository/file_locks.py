"""Locks that the operating system drops when their holder dies, so that no heartbeat is needed."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from guzzle_magic.repository.backend import unusable

POLL_SECONDS = 0.02


class FileLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        lock = FileLock(self._path(name))
        while not _acquire(lock, POLL_SECONDS):
            while_waiting()
        try:
            yield
        finally:
            lock.release()

    def is_held(self, name: str) -> bool:
        lock = FileLock(self._path(name))
        is_free = _acquire(lock, 0)
        lock.release()
        return not is_free

    def confirm(self) -> None:
        """A living process cannot lose a file lock."""

    def forget(self, name: str) -> None:
        with suppress(OSError):
            self._path(name).unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.lock"


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(seconds, poll_interval=POLL_SECONDS / 4)
    except Timeout:
        return False
    except OSError as error:
        raise unusable(str(Path(lock.lock_file).parent), error.strerror) from error
    return True
