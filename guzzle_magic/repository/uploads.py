"""The audit of uploaded files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from guzzle_magic.repository.backend import Put, among, equal
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.repository.runs import RunStore, storable


class UploadStatus(StrEnum):
    REFUSED = "REFUSED"
    """The file failed its check."""
    PENDING = "PENDING"
    REJECTED = "REJECTED"
    """A reviewer turned it down."""
    READY = "READY"
    # The rest are never stored, but derived from the upload's runs.
    QUEUED = "QUEUED"
    LOADING = "LOADING"
    LOADED = "LOADED"
    FAILED = "FAILED"
    UNDONE = "UNDONE"


_BY_RUN = {
    Status.SUCCESS: UploadStatus.LOADED,
    Status.WARNING: UploadStatus.LOADED,
    Status.RUNNING: UploadStatus.LOADING,
    Status.NOT_STARTED: UploadStatus.QUEUED,
}


@dataclass(frozen=True)
class Upload:
    upload_id: int
    template: str
    job: str
    environment: str
    file: str
    size: int
    sha256: str
    parameters: Mapping[str, str]
    uploaded_by: str
    uploaded: datetime
    status: UploadStatus = UploadStatus.PENDING
    message: str = ""
    preview: Mapping[str, Any] = field(default_factory=dict)
    reviewed_by: str = ""
    reviewed: datetime | None = None
    runs: Sequence[Run] = ()
    """Its attempts to load, newest first."""

    def is_by(self, name: str) -> bool:
        return self.uploaded_by.casefold() == name.casefold()

    @property
    def work_key(self) -> str:
        return f"upload {self.upload_id}"

    @property
    def run(self) -> Run | None:
        """The attempt that came furthest."""
        furthest = (run for status in _BY_RUN for run in self.runs if run.status is status)
        return next(furthest, next(iter(self.runs), None))

    @property
    def state(self) -> UploadStatus:
        if self.status is not UploadStatus.READY or self.run is None:
            return self.status
        return _BY_RUN.get(self.run.status) or (
            UploadStatus.UNDONE if self.run.status is Status.UNDONE else UploadStatus.FAILED
        )

    @property
    def next_steps(self) -> tuple[str, ...]:
        if self.state is UploadStatus.PENDING:
            return "approve", "reject"
        return (
            ("load", "reject") if self.state in (UploadStatus.READY, UploadStatus.FAILED, UploadStatus.UNDONE) else ()
        )


class UploadStore(RunStore):
    def save(self, upload: Upload) -> None:
        self._write(Put("upload_info", [vars(upload) | {"message": storable(upload.message)}]))

    def find(self, limit: int | None = None, **wanted: object) -> list[Upload]:
        """Newest first. Each value that is given must equal the upload's."""
        given = {name: value for name, value in wanted.items() if value is not None}
        rows = self._rows("upload_info", equal(**given), order="upload_id DESC", limit=limit)
        found = [Upload(**{**row, "status": UploadStatus(row["status"])}) for row in rows]
        self._abort_dead_runs()
        runs: dict[str | None, list[Run]] = {upload.work_key: [] for upload in found}
        for run in self._runs(among("resume_key", runs)):
            runs[run.resume_key].append(run)
        return [replace(upload, runs=runs[upload.work_key]) for upload in found]
