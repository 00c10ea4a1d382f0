"""Queries about runs: their history and parameters, stop requests, and runs whose process has died."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from guzzle_magic.config.documents import Template
from guzzle_magic.config.parameters import Layer, ParameterValue
from guzzle_magic.config.secret_fields import masked
from guzzle_magic.errors import UsageError
from guzzle_magic.repository.backend import DuplicateId, Put, StorePart, Where, among, between, equal, every, unindexed
from guzzle_magic.repository.records import Run, RunFilter, Status, new_id
from guzzle_magic.secret_masking import MASK, redact

Detail = Mapping[str, Any]
"""What a run keeps beyond its row, as JSON: a group's edges, say, or a check's findings."""
MOST_STARTS = 3
"""How often a queued run is started. The run itself may be what kills its process, by using up the memory."""
REPEATABLE = {
    "ingestion",
    "processing",
    "recon",
    "constraint_checks",
    "housekeeping",
    "mirror",
    "job_group",
    "build",
    "stage",
    "batches",
}
"""The kinds of run that are safe to start again after a crash. An external script is not."""
_NOT_JOBS = ("job_group", "build", "stage", "batches", "replay", "undo", "retry")


class RunStore(StorePart):
    @contextmanager
    def running(
        self,
        run: Run,
        parameters: Mapping[str, ParameterValue],
        detail: Detail | None = None,
        *,
        is_id_chosen: bool = False,
        was_queued: bool = False,
    ) -> Iterator[Run]:
        """Records the run's start, under another id if its own is taken and was not the caller's choice.

        It counts as alive until the block of its outermost run ends or the process dies.
        """
        with ExitStack() as held:
            if was_queued:
                held.enter_context(self._locks.hold(_lock_of(run), lambda: None))
                self._write(*starting(run, parameters, is_new=False), _detail(run, detail))
            while not (was_queued or self._start(run, parameters, detail, held, is_id_chosen)):
                if is_id_chosen:
                    raise id_in_use(run)
                run = replace(run, job_instance_id=new_id())
            yield run
        if run.root_job_instance_id is None:
            self._locks.forget(_lock_of(run))

    def finish_run(self, run: Run, detail: Detail | None = None, never_started: Sequence[Run] = ()) -> None:
        changes = [Put("job_info", [_row(run)]), _detail(run, detail)]
        try:
            self._write(*changes, Put("job_info", [_row(child) for child in never_started], are_new=True))
        except DuplicateId:
            self.finish_run(run, detail, [replace(child, job_instance_id=new_id()) for child in never_started])

    def run(self, job_instance_id: int) -> Run | None:
        found = self._runs(is_this := equal(job_instance_id=job_instance_id))
        if found and found[0].status is Status.RUNNING and self._abort_if_dead(found[0]):
            found = self._runs(is_this)
        return next(iter(found), None)

    def runs(
        self,
        wanted: RunFilter | None = None,
        *,
        search: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = 20,
    ) -> list[Run]:
        """Newest first. `since` and `until` bound the start time. `search` is a part of the name or label."""
        self._abort_dead_runs()
        given = [(column, value) for column, value in vars(wanted or RunFilter()).items() if value is not None]
        conditions = [Where(f"{unindexed(name) if n else name} = ?", value) for n, (name, value) in enumerate(given)]
        if search:
            pattern = "%" + re.sub("[!%_]", r"!\g<0>", search) + "%"
            holds = "lower({}) LIKE lower(?) ESCAPE '!'".format
            conditions.append(Where(f"{holds('name')} OR {holds('label')}", pattern, pattern))
        return self._runs(*conditions, between("start_time", since, until), limit=limit)

    def latest_job_runs(self, environment: str) -> dict[str, Run]:
        """By job, the run that started last."""
        self._abort_dead_runs()
        is_of_job = every(
            Where(f"{unindexed('environment')} = ? AND status <> ?", environment, Status.NOT_STARTED),
            Where(f"NOT ({among('module', _NOT_JOBS).sql})", *_NOT_JOBS),
        )
        latest = f"SELECT name, max(start_time) FROM job_info WHERE {is_of_job.sql} GROUP BY name"
        found = self._runs(Where(f"(name, start_time) IN ({latest})", *is_of_job.values), is_of_job)
        return {run.name: run for run in found}

    def children(self, job_instance_id: int) -> list[Run]:
        """The run's child runs, in the order in which they started."""
        return self._runs(equal(parent_job_instance_id=job_instance_id))[::-1]

    def run_parameters(self, job_instance_id: int) -> dict[str, str]:
        rows = self._rows("job_info_param", equal(job_instance_id=job_instance_id))
        return {row["parameter_name"]: row["parameter_value"] for row in rows}

    def run_layers(self, job_instance_id: int) -> tuple[Layer, Layer]:
        """The run's parameters, for rendering its job again.

        Untrusted values stay literal, and masked ones are left out.
        """
        rows = self._rows("job_info_param", equal(job_instance_id=job_instance_id))
        kept = [(row["parameter_name"], row["parameter_value"], row["is_trusted"]) for row in rows]
        kept = [entry for entry in kept if MASK not in entry[1]]
        return (
            Layer("the run's parameters", {name: Template(value) for name, value, is_trusted in kept if is_trusted}),
            Layer("", {name: value for name, value, is_trusted in kept if not is_trusted}, is_trusted=False),
        )

    def run_detail(self, job_instance_id: int) -> Detail:
        rows = self._rows("job_info_detail", equal(job_instance_id=job_instance_id))
        return rows[0]["detail"] if rows else {}

    def request_stop(self, job_instance_id: int, batch_status: Status) -> None:
        self._write(Put("stop_request", [{"job_instance_id": job_instance_id, "batch_status": batch_status}]))

    def stop_requests(self, job_instance_ids: Collection[int]) -> dict[int, Status]:
        """For each of the runs that is asked to stop, the status that its batch is to be left in."""
        self._locks.confirm()
        rows = self._rows("stop_request", among("job_instance_id", job_instance_ids))
        return {row["job_instance_id"]: Status(row["batch_status"]) for row in rows}

    def _start(
        self,
        run: Run,
        parameters: Mapping[str, ParameterValue],
        detail: Detail | None,
        held: ExitStack,
        is_id_chosen: bool,
    ) -> bool:
        def refuse() -> None:
            raise DuplicateId

        try:
            if run.root_job_instance_id is None:
                held.enter_context(self._locks.hold(_lock_of(run), refuse))
            if is_id_chosen and self._runs(equal(job_instance_id=run.job_instance_id)):
                refuse()
            self._write(*starting(run, parameters), _detail(run, detail))
        except DuplicateId:
            held.close()
            return False
        return True

    def _runs(self, *conditions: Where, limit: int | None = None) -> list[Run]:
        rows = self._rows("job_info", *conditions, order="start_time DESC", limit=limit)
        return [Run(**{**row, "status": Status(row["status"])}) for row in rows]

    def _abort_dead_runs(self) -> None:
        for run in {_root_of(run): run for run in self._runs(equal(status=Status.RUNNING))}.values():
            self._abort_if_dead(run)

    def _abort_if_dead(self, run: Run) -> bool:
        """Aborts all the runs of a command whose process is gone. A queued command may go back to the queue."""
        lock, root = _lock_of(run), _root_of(run)
        if self._locks.is_held(lock):
            return False
        with self._holding_if_free(lock) as is_dead:
            if not is_dead:
                return False
            # Read again: a run may have ended in good order since the first look.
            dead = [run for run in self._runs(equal(status=Status.RUNNING)) if _root_of(run) == root]
            goes_on = all(run.module in REPEATABLE for run in dead) and self._may_start_again(root)
            aborted = {"status": Status.ABORTED, "message": "Its process ended before the run did."}
            waiting = {"status": Status.NOT_STARTED, "message": "Its process ended. It waits to be carried on."}
            rows = [vars(run) | (waiting if goes_on and run.job_instance_id == root else aborted) for run in dead]
            self._write(Put("job_info", rows))
            is_waiting = self._runs(equal(job_instance_id=root, status=Status.NOT_STARTED))
        if not is_waiting:  # A worker may be taking its lock at this moment.
            self._locks.forget(lock)
        return True

    def _may_start_again(self, job_instance_id: int) -> bool:
        requests = self._rows("run_request", equal(job_instance_id=job_instance_id, is_open=True))
        has_starts_left = any(row["starts"] < MOST_STARTS for row in requests)
        return has_starts_left and not self.stop_requests([job_instance_id])


def starting(run: Run, parameters: Mapping[str, ParameterValue], *, is_new: bool = True) -> list[Put]:
    rows = [
        {
            "job_instance_id": run.job_instance_id,
            "parameter_name": name,
            "parameter_value": storable(text),
            "is_trusted": parameters[name].is_trusted,
        }
        for name, text in masked({name: value.text for name, value in parameters.items()}).items()
    ]
    return [Put("job_info", [_row(run)], is_new), Put("job_info_param", rows, is_new)]


def id_in_use(run: Run) -> UsageError:
    return UsageError(f"job_instance_id {run.job_instance_id} is in use.", cure="Pass another, or none.")


def _root_of(run: Run) -> int:
    return run.job_instance_id if run.root_job_instance_id is None else run.root_job_instance_id


def _lock_of(run: Run) -> str:
    return f"run {_root_of(run)}"


def storable(text: str) -> str:
    """Messages quote users' data, which may hold a NUL or half a character. PostgreSQL takes neither."""
    return redact(text).replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _row(run: Run) -> dict[str, Any]:
    return vars(run) | {"message": storable(run.message), "label": storable(run.label)}


def _detail(run: Run, detail: Detail | None) -> Put:
    return Put(
        "job_info_detail", [{"job_instance_id": run.job_instance_id, "detail": masked(detail)}] if detail else []
    )
