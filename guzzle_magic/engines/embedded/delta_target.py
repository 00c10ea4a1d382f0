"""A Delta table as a Target of the embedded engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError

from guzzle_magic.engines import delta_history
from guzzle_magic.engines.embedded import compaction, file_writes, library_writes
from guzzle_magic.engines.embedded.added_rows import added_rows
from guzzle_magic.engines.embedded.log_entries import write_checkpoint
from guzzle_magic.engines.embedded.open_table import OpenTable, state_of
from guzzle_magic.engines.embedded.snapshot import Snapshot
from guzzle_magic.errors import DataError, GuzzleError, WriteConflict
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import (
    WHOLE_TABLE,
    Change,
    Comments,
    Prepared,
    Restore,
    Stamp,
)
from guzzle_magic.sql.key_ranges import KeyRanges
from guzzle_magic.sql.merge import Counts, Merge

COMPACT_EVERY = 5
CHECKPOINT_EVERY = 20
"""deltalake's own are 100 apart, and reading the commits since would take a third of a small job's time."""


class DeltaTarget(OpenTable):
    _closed_by: str | None = None
    """The end date of the history that was last merged into it."""

    def rows(self, key_ranges: KeyRanges = ()) -> Relation:
        return self.engine.relation(self.current_rows(key_ranges))

    def added_rows(self, since: int, until: int) -> Relation | None:
        added = self.snapshot and added_rows(self.engine.connection, self.snapshot, since, until)
        return self.engine.relation(added) if added else None

    @contextmanager
    def prepare(self, change: Change) -> Iterator[Prepared]:
        writes, self._closed_by = self._writes(), change.closed_by if isinstance(change, Merge) else None
        with ExitStack() as uncommitted:
            with self.explaining():
                prepare = writes.prepare_merge if isinstance(change, Merge) else writes.prepare_write
                prepared = uncommitted.enter_context(prepare(self, change))
            yield replace(prepared, commit=partial(self._commit, prepared))

    def landed(self, stamp: Stamp, after_version: int) -> int | None:
        version = delta_history.version_of(stamp, self._history(after_version))
        # The transaction id outlives the log's retention, though it does not tell the version.
        if (
            version is None
            and self.snapshot
            and self.snapshot.handle.transaction_version(stamp.writer) == stamp.load_id
        ):
            return after_version + 1
        return version

    def stamps(self, after_version: int) -> dict[int, Stamp]:
        return delta_history.stamps_in(self._history(after_version))

    def restores(self, after_version: int) -> list[Restore]:
        return delta_history.restores_in(self._history(after_version), lambda: self._history(-1))

    @property
    def comment(self) -> str:
        return (self.snapshot and self.snapshot.handle.metadata().description) or ""

    def set_comments(self, comments: Comments) -> None:
        assert self.snapshot
        self.snapshot.refuse_if_unwritable()
        alter, once = self.snapshot.handle.alter, self.commit_properties(None)
        with self.explaining():
            for name, text in comments.items():
                if name == WHOLE_TABLE:
                    alter.set_table_description(text, commit_properties=once)
                else:
                    alter.set_column_metadata(name, {"comment": text}, commit_properties=once)
        self._catch_up()

    def tidy(self) -> None:
        # Listing the files takes a fifth of a small job's time, so it is not done after every commit.
        if self.snapshot is None or (self.snapshot.handle.version() + 1) % COMPACT_EVERY:
            return
        if (self.snapshot.handle.version() + 1) % CHECKPOINT_EVERY == 0:
            self._checkpoint(self.snapshot)
        if due := compaction.due_files(self.snapshot.files):
            with suppress(DeltaError, GuzzleError, OSError):  # The load has landed, and a later one tries again.
                compaction.compact(self.engine.connection, self.snapshot, due, self._closed_by)
                self._catch_up()

    def _checkpoint(self, snapshot: Snapshot) -> None:
        if snapshot.is_plain_to_write and "delta.checkpointInterval" not in snapshot.handle.metadata().configuration:
            with suppress(DeltaError, OSError):  # The load has landed, and the table is whole without it.
                write_checkpoint(snapshot)

    def _writes(self) -> Any:
        if self.snapshot:
            self.snapshot.refuse_if_unwritable()
        is_plain = self.snapshot.is_plain_to_write if self.snapshot else "://" not in self.path
        return file_writes if is_plain and not self.needs_rewriting else library_writes

    def _commit(self, prepared: Prepared, stamp: Stamp | None) -> Counts:
        with self.explaining():
            if self.snapshot and self.new_properties:
                alter = self.snapshot.handle.alter
                alter.set_table_properties(self.new_properties, commit_properties=self.commit_properties(None))
            counts = prepared.commit(stamp)
        self._catch_up()
        return counts

    def _catch_up(self) -> None:
        handle = (
            self.snapshot.handle if self.snapshot else DeltaTable(self.path, None, dict(self.location.storage_options))
        )
        handle.update_incremental()
        self._adopt(Snapshot(self.location, handle))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the errors of deltalake's operations into ours."""
        try:
            yield
        except (DeltaError, OSError) as error:
            if (self.snapshot is None or isinstance(error, CommitFailedError)) and self._has_moved_on():
                raise WriteConflict(where=self.name) from error
            cure = "Append to it, or set its delta.appendOnly to false." if "append-only" in str(error) else ""
            raise DataError(f"The table cannot be written: {error}", where=self.name, cure=cure) from error

    def _has_moved_on(self) -> bool:
        """Whether another writer has committed. A commit can also fail on one of the table's constraints."""
        return state_of(Snapshot.open(self.location)) != self.state

    def _history(self, after_version: int) -> list[dict[str, Any]]:
        if self.snapshot is None or self.snapshot.handle.version() <= after_version:
            return []
        return list(self.snapshot.handle.history(self.snapshot.handle.version() - after_version))
