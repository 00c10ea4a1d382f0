"""The records that the repository keeps: runs, batches, loads and loaded files."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from enum import StrEnum

from guzzle_magic.plugins.targets import Restore, Stamp, TableState


class Status(StrEnum):
    OPEN = "OPEN"
    """A batch or stage that has yet to run."""
    NOT_STARTED = "NOT_STARTED"
    RUNNING = "RUNNING"
    SUCCESS = "SUCCESS"
    WARNING = "WARNING"
    FAILED = "FAILED"
    ABORTED = "ABORTED"
    UNDONE = "UNDONE"
    """A run whose work `undo` or `replay` has reverted."""

    @property
    def is_done(self) -> bool:
        return self in (Status.SUCCESS, Status.WARNING)

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.ABORTED)


COUNTS = ("rows_read", "rows_rejected", "inserted", "updated", "deleted")


@dataclass(frozen=True)
class Run:
    job_instance_id: int
    name: str
    module: str
    """The job's type. For a parent run, it is `job_group`, `stage` or `batches`."""
    environment: str
    business_date: datetime
    start_time: datetime
    """In UTC, like `end_time`."""
    status: Status = Status.RUNNING
    end_time: datetime | None = None
    engine: str = ""
    message: str = ""
    rows_read: int = 0
    rows_rejected: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    parent_job_instance_id: int | None = None
    root_job_instance_id: int | None = None
    """The outermost run that this one is part of."""
    batch_id: int = -1
    stage: str = ""
    label: str = ""
    """Distinguishes the job from the others in its group."""
    resume_key: str | None = None
    """Shared by the runs that are attempts at the same work."""
    started_by: str = ""
    """A user, a token's name, or `schedule NAME`."""
    config_commit: str = ""
    """Git's commit, where `conf/` is in a repository."""
    config_modified: bool = False
    is_served: bool = False
    """Whether the run came through the REST API, whose arguments must never choose where to connect."""


@dataclass(frozen=True)
class RunFilter:
    """Each field that is set must equal the run's. The most selective fields come first."""

    parent_job_instance_id: int | None = None
    resume_key: str | None = None
    batch_id: int | None = None
    business_date: datetime | None = None
    name: str | None = None
    status: Status | None = None
    module: str | None = None
    environment: str | None = None
    stage: str | None = None


@dataclass(frozen=True)
class Batch:
    """One context on one business date."""

    batch_id: int
    environment: str
    context: Mapping[str, str]
    business_date: datetime
    stages: Mapping[str, Status]
    status: Status = Status.OPEN

    @property
    def is_unfinished(self) -> bool:
        return self.status in UNFINISHED

    def status_of(self, stage: str) -> Status:
        return self.stages.get(stage, Status.OPEN)

    def with_stages(self, stages: Mapping[str, Status]) -> Batch:
        ranked = (Status.ABORTED, Status.RUNNING, Status.FAILED, Status.OPEN, Status.WARNING)
        return replace(self, stages=stages, status=next((s for s in ranked if s in stages.values()), Status.SUCCESS))

    def after_crash(self) -> Batch:
        return self.with_stages({name: Status.FAILED if s is Status.RUNNING else s for name, s in self.stages.items()})


UNFINISHED = (Status.OPEN, Status.RUNNING, Status.FAILED)


class LoadStatus(StrEnum):
    OPEN = "OPEN"
    """The intent is recorded. Only the table's log can tell whether the commit happened."""
    DONE = "DONE"
    ABANDONED = "ABANDONED"
    UNDONE = "UNDONE"
    """It was committed, and the table was then restored to a version without it."""


@dataclass(slots=True)  # Not frozen, which takes five times as long to make, and a run may make 200,000.
class Delivery:
    """One loaded version of one source file, or the part by which a loaded file has grown."""

    path: str
    size: int
    modified_ns: int
    business_date: str | None = None
    """Set only where the caller named the date."""
    marker: str | None = None
    """The value of the target's `_delivery` column in this file's rows, if they have one."""
    rows: int = 0
    digest: str | None = None
    """The checksum of the first `length` unpacked bytes. Format 1 kept neither this nor the fields below."""
    length: int | None = None
    head: str | None = None
    """A digest of the first two lines."""
    stamp: str | None = None
    """The file's size, times and inode or ETag. While they stay the same, it is not read again."""
    start: int = 0
    """How many bytes at the file's start had been loaded before."""
    original: str | None = None
    """The path from which those bytes were loaded."""
    picked_by: str | None = None
    """A digest of the parameter values in the pattern, and the file's partition folders."""
    part: str | None = None
    """The sheet or element that was read."""
    is_archived: bool | None = None
    """Whether the file is moved or deleted after its load."""
    load_id: int = 0
    job: str = ""

    @property
    def key(self) -> tuple[int, str]:
        return self.load_id, self.path

    @property
    def is_copy(self) -> bool:
        """Whether all its bytes had been loaded before, so that it added no rows."""
        return self.original is not None and self.start == self.length


BUILD_RECORD = "build"
"""The key in a load's state for what a build found when it ran the job."""


@dataclass(frozen=True)
class Load:
    """One attempt by one job to change one table."""

    load_id: int
    job_instance_id: int
    job: str
    environment: str
    address: str
    table_id: str | None
    base_version: int
    status: LoadStatus = LoadStatus.OPEN
    version: int | None = None
    stage_key: str | None = None
    source_columns: Sequence[str] = ()
    state: Mapping[str, object] = field(default_factory=dict)
    """Handed to the job's next run, such as a watermark. Undoing the load undoes its state too."""
    endpoint: str = ""
    table_name: str = ""
    operation: str = ""
    """The target's operation, or `files`, `rejects` or `sql`."""


@dataclass(frozen=True)
class TableKey:
    """Identifies a table's state: by the table's id, together with either its environment or its address."""

    table_id: str
    environment: str
    address: str


@dataclass(frozen=True)
class TableHistory:
    seen_version: int
    restores: Sequence[Restore] = ()


_last_id = 0
_issuing = threading.Lock()


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def in_utc(moment: datetime) -> datetime:
    """The moment as the repository stores times: in UTC, without a zone."""
    return moment.astimezone(UTC).replace(tzinfo=None)


def new_id() -> int:
    """Eighteen digits, as Guzzle's are: yyMMddHHmmss and microseconds."""
    global _last_id
    with _issuing:
        _last_id = max(_last_id + 1, int(utc_now().strftime("%y%m%d%H%M%S%f")))
        return _last_id


def day_of(id_: int) -> date:
    """The day, in UTC, on which `new_id` gave this id."""
    return datetime.strptime(f"{id_:018}"[:6], "%y%m%d").date()


def based_on(load: Load, table: TableState | None) -> Load:
    """The load, with the table version that it starts from."""
    return replace(load, table_id=table.id if table else None, base_version=table.version if table else -1)


def stamp_of(load: Load) -> Stamp:
    """What the load writes into its commit, by which it is found after a crash."""
    return Stamp(f"guzzle {load.environment}/{load.job}", load.load_id)
