"""The little that differs between SQLite, PostgreSQL and Delta: how rows are kept, and how locks are held."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from guzzle_magic.config.rendering import Dialect
from guzzle_magic.errors import GuzzleError, WriteConflict
from guzzle_magic.repository.conditions import Condition, every
from guzzle_magic.repository.tables import tables

Row = dict[str, Any]


@dataclass(frozen=True)
class Put:
    """Whole rows, each of which takes the place of the one with its key."""

    table: str
    rows: Sequence[Row]
    are_new: bool = False
    """If so, a key that is already there raises KeyTaken, where the database can tell."""
    must_last: bool = False
    """Whether they must outlast a power cut that comes straight after. Waiting for the disk takes milliseconds."""


class KeyTaken(WriteConflict):
    """Ids come from the clock, so two processes can draw the same one."""

    def __init__(self, where: str = "") -> None:
        super().__init__("Another process drew the same id.", where=where)


class Unavailable(GuzzleError):
    """The repository cannot be reached or written just now."""


class Database(Protocol):
    location: str
    dialect: Dialect
    poll_seconds: float
    """How often a run can afford to look for a request to stop."""
    decoders: ClassVar[Mapping[str, Callable[[Any], Any]]]
    """By type of column, for those whose values `read` does not give as Python's own."""

    def read(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        """Each `?` stands for one of the values."""

    def write(self, changes: Sequence[Put]) -> None:
        """All of them or none."""

    def ask(self, query: str) -> Sequence[Sequence[Any]]:
        """The first two rows of a user's query, which can change nothing."""

    def literal(self, value: str) -> str: ...

    def identifier(self, name: str) -> str: ...

    def json_field(self, column: str, key: str) -> str:
        """SQL for the text under one key of a JSON object."""

    def stored_version(self) -> int:
        """Zero where there is no repository yet."""

    def upgrade(self, stored_version: int) -> None: ...


class Locks(Protocol):
    def hold(self, name: str, while_waiting: Callable[[], None]) -> AbstractContextManager[None]: ...

    def is_held(self, name: str) -> bool: ...

    def confirm(self) -> None:
        """Raises if this process has lost a lock that it is relying on."""

    def forget(self, name: str) -> None:
        """Clears away a lock that nobody will take again."""


class Backed:
    """A part of the store."""

    def __init__(self, database: Database, locks: Locks) -> None:
        self._database, self._locks = database, locks

    def _rows(self, table: str, *conditions: Condition, order: str = "", limit: int | None = None) -> list[Row]:
        where = every(*conditions)
        ending = (f" ORDER BY {order}" if order else "") + ("" if limit is None else f" LIMIT {limit:d}")
        rows = self._database.read(f"SELECT * FROM {table} WHERE {where.sql}{ending}", where.values)
        for column, type_ in tables()[table].types.items():
            if decode := self._database.decoders.get(type_):
                for row in rows:
                    row[column] = None if row[column] is None else decode(row[column])
        return rows

    def _write(self, *changes: Put) -> None:
        self._locks.confirm()
        if filled := [change for change in changes if change.rows]:
            self._database.write(filled)

    @contextmanager
    def _holding_if_free(self, name: str) -> Iterator[bool]:
        """Yields whether the lock was taken."""

        def give_up() -> None:
            raise _Busy

        with ExitStack() as held:
            try:
                held.enter_context(self._locks.hold(name, give_up))
                is_taken = True
            except _Busy:
                is_taken = False
            yield is_taken


class _Busy(Exception):
    pass


def unusable(location: str, reason: object) -> Unavailable:
    return Unavailable(
        f"The repository cannot be used: {str(reason).strip().splitlines()[0].rstrip('.')}.",
        where=location,
        cure="Check that it is reachable, writable and has free space, then run again.",
    )
