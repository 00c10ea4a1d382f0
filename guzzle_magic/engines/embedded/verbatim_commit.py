"""Commits that remove files whose paths deltalake would spell differently.

Spark leaves letters such as é unescaped in a partition's path. deltalake escapes them when it
writes the `remove`, which then no longer matches the `add`, so that the old rows stay. Such a
commit is written here instead, as the protocol describes: one new file that must not exist yet.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction

from guzzle_magic.engines.delta_history import stamp_text
from guzzle_magic.engines.embedded.snapshot import DataFile, Snapshot
from guzzle_magic.plugins.targets import Stamp
from guzzle_magic.storage.local_files import flush


def commit_verbatim(
    snapshot: Snapshot, added: Sequence[AddAction], removed: Sequence[DataFile], stamp: Stamp | None
) -> None:
    if snapshot.handle.metadata().configuration.get("delta.appendOnly", "").lower() == "true":
        raise DeltaError("It is append-only.")
    now, version = int(time.time() * 1000), snapshot.handle.version()
    about = {"timestamp": now, "operation": "WRITE", "operationParameters": {}, "readVersion": version}
    actions: list[object] = [{"commitInfo": about | ({"userMetadata": stamp_text(stamp)} if stamp else {})}]
    if stamp:
        actions.append({"txn": {"appId": stamp.writer, "version": stamp.load_id}})
    for file in removed:
        actions.append({"remove": {"path": file.logged_path, "deletionTimestamp": now, "dataChange": True}})
    for new in added:
        described = {"partitionValues": new.partition_values, "size": new.size, "stats": new.stats}
        path = quote(new.path, safe="/=")
        actions.append({"add": {"path": path, "modificationTime": now, "dataChange": True, **described}})

    log = Path(str(snapshot.location.path), "_delta_log")
    draft = log / f".{uuid.uuid4().hex}.tmp"
    draft.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    try:
        flush([draft])
        os.link(draft, log / f"{version + 1:020}.json")
        flush([log])
    except FileExistsError as error:
        raise CommitFailedError(f"Version {version + 1} already exists.") from error
    finally:
        draft.unlink()
