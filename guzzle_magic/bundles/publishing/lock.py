"""The deployment lock, in the place and form that the Databricks CLI honours too."""

from __future__ import annotations

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from databricks.sdk.errors import ResourceConflict
from filelock import FileLock

from guzzle_magic.bundles.publishing.workspace import Workspace
from guzzle_magic.errors import GuzzleError
from guzzle_magic.next_steps import NextStep


class DeploymentLock:
    def __init__(self, workspace: Workspace, root: str) -> None:
        self._workspace, self._path = workspace, f"{root}/state/deploy.lock"

    @contextmanager
    def held(self, *, force: bool) -> Iterator[None]:
        id_ = str(uuid.uuid4())
        _liveness_file(id_).parent.mkdir()
        with FileLock(_liveness_file(id_)):
            self._acquire(id_, force)
            try:
                yield
            finally:
                # If the lock cannot be removed now, the next publish clears it as abandoned.
                with suppress(OSError):
                    if self._holder().get("ID") == id_:
                        self._remove(id_)

    def clear_if_abandoned(self) -> None:
        """Removes the lock of a publish that ran on this machine and has died."""
        with suppress(ValueError, PermissionError, TimeoutError):
            id_ = str(uuid.UUID(str(self._holder().get("ID"))))
            if _liveness_file(id_).parent.is_dir():
                with FileLock(_liveness_file(id_), timeout=0):
                    self._remove(id_)

    def _acquire(self, id_: str, force: bool) -> None:
        self.clear_if_abandoned()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        claim = {"ID": id_, "AcquisitionTime": now, "IsForced": force, "User": self._workspace.user_name}
        # A retried upload conflicts with its own first attempt, so only reading back tells who holds it.
        with suppress(ResourceConflict):
            self._workspace.write(self._path, json.dumps(claim).encode(), overwrite=force)
        if (holder := self._holder()).get("ID") != id_:
            shutil.rmtree(_liveness_file(id_).parent, ignore_errors=True)
            raise GuzzleError(
                f"{holder.get('User', 'Someone')} has been deploying since {holder.get('AcquisitionTime', 'earlier')}.",
                where=self._path,
                cure="Wait for that to end. Take its lock only if it has died.",
            ).offering(NextStep.adding("Take the lock", "--force-lock"))

    def _holder(self) -> dict[str, Any]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self._workspace.read(self._path) or b"{}"))
        return {}

    def _remove(self, id_: str) -> None:
        self._workspace.remove(self._path)
        shutil.rmtree(_liveness_file(id_).parent, ignore_errors=True)


def _liveness_file(id_: str) -> Path:
    """A local file that the holder keeps locked, and that the operating system releases when it dies."""
    return Path(tempfile.gettempdir(), f"guzzle-publish-{id_}", "alive")
