"""Runs that were accepted, and wait for a worker.

Each has its row in `job_info`, as NOT_STARTED, and a request that says what to call. A worker holds the
request's lock from before the start until it has closed the request, so a dead worker's is free at once.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from guzzle_magic.config.parameters import ParameterValue
from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.backend import DuplicateId, Put, Where, equal
from guzzle_magic.repository.records import Run, Status, new_id, utc_now
from guzzle_magic.repository.runs import MOST_STARTS, RunStore, id_in_use, starting

MOST_WORKERS = 200
"""The most workers on one repository. A worker looks through that many requests for an unclaimed one."""
STOPPED = "It was stopped while it waited."

# A server's threads line up here, since the repository's lock has them poll.
_accepting = threading.Lock()


@dataclass(frozen=True)
class RunRequest:
    job_instance_id: int
    command: str
    arguments: Mapping[str, Any]
    caller: str
    role: str | None
    accepted: datetime
    idempotency_key: str | None
    fingerprint: str
    """A digest of the command and its arguments."""
    starts: int = 0
    is_open: bool = True


class QueueFull(GuzzleError):
    pass


class RunQueue(RunStore):
    def accepted_before(self, request: RunRequest) -> int | None:
        """The run that the same call has already started."""
        if request.idempotency_key is None:
            return None
        for earlier in self._requests(equal(idempotency_key=request.idempotency_key)):
            if earlier.fingerprint != request.fingerprint:
                raise GuzzleError(
                    f"This Idempotency-Key was used for another call, which started run {earlier.job_instance_id}.",
                    cure="Use a new key for each new run.",
                )
            return earlier.job_instance_id
        return None

    def accept(
        self,
        request: RunRequest,
        run: Run,
        parameters: Mapping[str, ParameterValue],
        *,
        is_id_chosen: bool,
        limit: int | None,
    ) -> int:
        with _accepting, self._locks.hold("queue", lambda: None):
            if (earlier := self.accepted_before(request)) is not None:
                return earlier
            if limit is not None and self._length() >= limit:
                raise QueueFull(f"The queue is full: {limit:,} runs are waiting or running.", cure="Call again later.")
            while True:
                row = vars(request) | {"job_instance_id": run.job_instance_id}
                try:
                    self._write(*starting(run, parameters), Put("run_request", [row], are_new=True))
                    return run.job_instance_id
                except DuplicateId as error:
                    if is_id_chosen:
                        raise id_in_use(run) from error
                    run = replace(run, job_instance_id=new_id())

    def work_on_next(self, perform: Callable[[RunRequest], str | None], report_end: Callable[[Run], object]) -> bool:
        """Claims and performs the oldest free request, and returns whether there was one.

        `perform` returns its failure, if any. `report_end` gets a run that could not report its own end, because it
        failed to start or died for the last time.
        """

        def act(request: RunRequest, run: Run) -> None:
            failure = None
            if self.stop_requests([run.job_instance_id]):
                self._close(request, Status.ABORTED, STOPPED)
                return
            if run.status is Status.NOT_STARTED and request.starts < MOST_STARTS:
                self._write(Put("run_request", [vars(request := replace(request, starts=request.starts + 1))]))
                failure = perform(request)
            if unended := self._close(request, Status.FAILED, failure or "Its worker ended each time that it began."):
                report_end(unended)

        oldest = f"SELECT job_instance_id FROM run_request WHERE is_open = true ORDER BY accepted LIMIT {MOST_WORKERS}"
        ids = (row["job_instance_id"] for row in self._database.read(oldest))
        return any(self._if_unclaimed(run_id, act) for run_id in ids)

    def withdraw(self, job_instance_id: int) -> bool:
        """Aborts a waiting run, unless a worker has just taken it."""
        return self._if_unclaimed(job_instance_id, lambda request, _: self._close(request, Status.ABORTED, STOPPED))

    def _if_unclaimed(self, job_instance_id: int, act: Callable[[RunRequest, Run], object]) -> bool:
        lock = f"request {job_instance_id}"
        if self._locks.is_held(lock):
            return False
        with self._holding_if_free(lock) as is_mine:
            if not is_mine or (run := self.run(job_instance_id)) is None or run.status is Status.RUNNING:
                return False
            found = self._requests(equal(job_instance_id=job_instance_id, is_open=True))
            for request in found:
                act(request, run)
        self._locks.forget(lock)
        return bool(found)

    def _close(self, request: RunRequest, status: Status, message: str) -> Run | None:
        """Closes the request, and returns its run if that had recorded no end.

        A run that was waiting gets `status` and `message`.
        """
        run = self.run(request.job_instance_id)
        unended = run if run and run.end_time is None else None
        if unended and unended.status is Status.NOT_STARTED:
            self.finish_run(unended := replace(unended, status=status, message=message, end_time=utc_now()))
        self._write(Put("run_request", [vars(replace(request, is_open=False))]))
        return unended

    def _length(self) -> int:
        return self._database.read("SELECT count(*) AS length FROM run_request WHERE is_open = true")[0]["length"]

    def _requests(self, *conditions: Where) -> list[RunRequest]:
        return [RunRequest(**row) for row in self._rows("run_request", *conditions)]
