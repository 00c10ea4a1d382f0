"""The repository: runs, batches and load state, on any backend."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.backend import Locks, RepositoryDatabase, StorePart
from guzzle_magic.repository.batches import BatchStore
from guzzle_magic.repository.loads import LoadStore
from guzzle_magic.repository.runs import RunStore
from guzzle_magic.repository.tables import VERSION

Part = TypeVar("Part", bound=StorePart)


class Store(BatchStore, RunStore, LoadStore):
    def __init__(self, database: RepositoryDatabase, locks: Locks) -> None:
        super().__init__(database, locks)
        self.location, self.dialect, self.poll_seconds = database.location, database.dialect, database.poll_seconds
        if self._stored_version() < VERSION:
            with locks.hold("schema", lambda: None):
                if (stored := self._stored_version()) < VERSION:
                    database.upgrade(stored)

    def lock(self, name: str, while_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Excludes other threads and processes. `while_waiting` is called often, and raises to give up."""
        return self._locks.hold(name, while_waiting)

    def lock_if_free(self, name: str) -> AbstractContextManager[bool]:
        """Never waits. Yields whether the lock was taken."""
        return self._holding_if_free(name)

    def part(self, kind: type[Part]) -> Part:
        """Opens a part that jobs do not need, such as the tokens. Such parts are left out so that jobs start faster."""
        return kind(self._database, self._locks)

    def _stored_version(self) -> int:
        if (stored := self._database.stored_version()) > VERSION:
            raise GuzzleError(
                f"The repository has format {stored}, and this guzzle-magic knows only up to {VERSION}.",
                where=self.location,
                cure="Upgrade guzzle-magic.",
            )
        return stored
