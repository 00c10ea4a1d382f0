"""What a job may ask of the repository."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from guzzle_magic.repository.records import Delivery, Load, Run, TableHistory, TableKey


class Repository(Protocol):
    location: str

    def lock(self, name: str, while_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Excludes other threads and processes. `while_waiting` is called often, and raises to give up."""

    def open_load(self, load: Load, deliveries: Sequence[Delivery], removed: Sequence[Delivery] = ()) -> None:
        """`removed` are earlier loads' files that stop counting as loaded once this load is in the table."""

    def update_deliveries(self, deliveries: Iterable[Delivery]) -> None: ...

    def close_load(self, load: Load, history: TableHistory | None = None) -> None:
        """Stores the load's status, table and version, together with what is known of that table."""

    def open_loads(self, address: str) -> list[Load]: ...

    def last_load(self, job: str, table: TableKey, stage_key: str | None = None) -> Load | None:
        """The job's latest load that is in the table."""

    def first_load(self, table: TableKey) -> Load | None:
        """The earliest load by any job that is in the table."""

    def was_changed_beside(self, run: Run, table: TableKey, operation: str, after_version: int) -> bool:
        """By a job of the run's batch or, outside a batch, of the same command."""

    def loads_of_table(self, table: TableKey, since_version: int = -1) -> list[Load]:
        """Those that are in the table, whoever made them, in order."""

    def deliveries(
        self, table: TableKey, paths: Collection[str] | None = None, heads: Collection[str] | None = None
    ) -> list[Delivery]:
        """The files that any job has in the table, oldest first: all, or those with these paths or these heads."""

    def deliveries_of_loads(self, load_ids: Iterable[int]) -> dict[int, list[Delivery]]: ...

    def was_attempted(self, job: str, paths: Collection[str]) -> bool:
        """Whether any load of the job, however it ended, named one of the files."""

    def files_of_later_batches(self, run: Run, paths: Collection[str]) -> set[str]:
        """Those files that the run's job has loaded only in batches of later dates, which were then undone."""

    def table_history(self, table: TableKey) -> TableHistory | None: ...

    def rewind(self, table: TableKey, history: TableHistory, kept: Sequence[range], last_version: int) -> None:
        """Marks loads as done if their version is in `kept`, else undone; past `last_version`, abandoned."""
