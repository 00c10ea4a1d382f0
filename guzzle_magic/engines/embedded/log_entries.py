"""Writes a commit's file in a local table's log, for the commits that deltalake cannot make.

It cannot write a deletion vector, remove a file that has one, or say that files were swapped with no change of rows.
And it escapes letters such as é in a partition's path, which Spark does not. Its `remove` would then no longer match
the `add`, so the old rows would stay.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction

from guzzle_magic.engines.delta_history import stamp_text
from guzzle_magic.engines.embedded.data_files import partition_values, stats_with_vector
from guzzle_magic.engines.embedded.deletion_vectors import DeletionVector
from guzzle_magic.engines.embedded.open_table import state_of
from guzzle_magic.engines.embedded.snapshot import DataFile, Snapshot
from guzzle_magic.plugins.targets import Stamp
from guzzle_magic.storage.local_files import flush

DEFAULT_CHECKPOINT_INTERVAL = 100


@dataclass(frozen=True)
class LogEntry:
    snapshot: Snapshot
    """The version that was read."""
    added: Sequence[AddAction]
    removed: Sequence[DataFile]
    new_vectors: Sequence[tuple[DataFile, DeletionVector]] = ()
    changes_rows: bool = True
    stamp: Stamp | None = None

    def commit(self) -> None:
        """Raises CommitFailedError, having changed nothing, if another writer has committed since."""
        snapshot, version = self.snapshot, self.snapshot.handle.version() + 1
        if self.changes_rows and snapshot.has_enabled("delta.appendOnly"):
            raise DeltaError("It is append-only.")
        log = Path(str(snapshot.location.path), "_delta_log")
        draft = log / f".{uuid.uuid4().hex}.tmp"
        try:
            draft.write_text("".join(f"{json.dumps(action)}\n" for action in self._actions()))
            flush([draft])
            # The next number may also be free because the table was dropped and made again.
            if state_of(Snapshot.open(snapshot.location)) != state_of(snapshot):
                raise CommitFailedError("The table has changed.")
            os.link(draft, log / f"{version:020}.json")
            flush([log])
        except FileExistsError as error:
            raise CommitFailedError(f"Version {version} already exists.") from error
        finally:
            draft.unlink(missing_ok=True)
        with suppress(DeltaError, OSError, ValueError):  # The commit is made, and the table is whole without this.
            self._keep_log_short(version)

    def _actions(self) -> Iterator[dict[str, Any]]:
        now, stamp = int(time.time() * 1000), self.stamp
        about: dict[str, Any] = {
            "timestamp": now,
            "operation": "WRITE" if self.changes_rows else "OPTIMIZE",
            "operationParameters": {},
            "readVersion": self.snapshot.handle.version(),
            "isBlindAppend": False,
        }
        yield {"commitInfo": about | ({"userMetadata": stamp_text(stamp)} if stamp else {})}
        if stamp:
            yield {"txn": {"appId": stamp.writer, "version": stamp.load_id}}
        # The log knows a file by its path and its vector, so a new vector removes one file and adds another.
        marked = [file for file, _ in self.new_vectors]
        removal = {"deletionTimestamp": now, "dataChange": self.changes_rows, "extendedFileMetadata": True}
        for file in (*self.removed, *marked):
            yield {"remove": _described(file, file.vector) | removal}
        addition = {"modificationTime": now, "dataChange": self.changes_rows}
        for (file, vector), stats in zip(self.new_vectors, stats_with_vector(self.snapshot, marked), strict=True):
            yield {"add": _described(file, vector) | {"stats": stats} | addition}
        for new in self.added:
            path = quote(new.path, safe="/=")
            described = {"path": path, "partitionValues": new.partition_values, "size": new.size, "stats": new.stats}
            yield {"add": described | addition}

    def _keep_log_short(self, version: int) -> None:
        """As deltalake does after its own commits."""
        properties = self.snapshot.handle.metadata().configuration
        interval = int(properties.get("delta.checkpointInterval", 0)) or DEFAULT_CHECKPOINT_INTERVAL
        if (version + 1) % interval == 0 and (latest := Snapshot.open(self.snapshot.location)):
            write_checkpoint(latest)
            if properties.get("delta.enableExpiredLogCleanup", "").lower() != "false":
                latest.handle.cleanup_metadata()


def write_checkpoint(snapshot: Snapshot) -> None:
    snapshot.handle.create_checkpoint()
    log = Path(str(snapshot.location.path), "_delta_log")
    flush([log / f"{snapshot.handle.version():020}.checkpoint.parquet", log / "_last_checkpoint"])


def _described(file: DataFile, vector: DeletionVector | None) -> dict[str, Any]:
    described = {"path": file.logged_path, "partitionValues": partition_values(file), "size": file.size}
    return described | ({"deletionVector": vector.to_log()} if vector else {})
