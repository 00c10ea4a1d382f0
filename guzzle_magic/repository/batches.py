"""Batches, and how far each has come."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from guzzle_magic.errors import UsageError
from guzzle_magic.repository.backend import Put, Where, among, between, equal, every, in_parts
from guzzle_magic.repository.records import Batch, Run, Status
from guzzle_magic.repository.runs import RunStore


class BatchStore(RunStore):
    def save_batches(self, batches: Iterable[Batch]) -> None:
        """Each batch must be new, or locked by `holding_batch`."""
        self._write(Put("batch_info", [vars(batch) | {"context": _as_text(batch.context)} for batch in batches]))

    @contextmanager
    def holding_batch(self, batch_id: int, while_waiting: Callable[[], None]) -> Iterator[Batch]:
        """The batch as it is now, which nobody else can change until the block ends."""
        with self._locks.hold(_lock_of(batch_id), while_waiting):
            yield self._as_held(batch_id)

    def batch(self, batch_id: int) -> Batch | None:
        return next(iter(self._batches(equal(batch_id=batch_id))), None)

    def batches(
        self,
        environment: str | None = None,
        contexts: Collection[Mapping[str, str]] | None = None,
        *,
        statuses: Collection[Status] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[Batch]:
        """In order of business date. A limit keeps the latest."""
        self._fail_dead_batches()
        conditions = _within(environment, contexts) + ([among("status", statuses)] if statuses else [])
        return self._batches(*conditions, between("business_date", since, until), limit=limit)

    def count_batches(self, environment: str | None, contexts: Collection[Mapping[str, str]] | None) -> dict[str, int]:
        """How many have each status."""
        where = every(*_within(environment, contexts))
        query = f"SELECT status, count(*) AS batches FROM batch_info WHERE {where.sql} GROUP BY status ORDER BY status"
        return {row["status"]: row["batches"] for row in self._database.read(query, where.values)}

    def stopped_stages(self, batches: Iterable[Batch]) -> dict[int, list[str]]:
        """By batch id, the stages whose latest run was ABORTED. They are kept as FAILED, so that they run again."""
        failed = {batch.batch_id: batch for batch in batches if batch.status is Status.FAILED}
        runs = self.runs_of_batches(failed) if failed else []
        latest = {(run.batch_id, run.stage): run for run in runs if run.module == "stage"}
        stopped: dict[int, list[str]] = {}
        for (batch_id, stage), run in latest.items():
            if run.status is Status.ABORTED and failed[batch_id].status_of(stage) is Status.FAILED:
                stopped.setdefault(batch_id, []).append(stage)
        return stopped

    def runs_of_batches(self, batch_ids: Iterable[int]) -> list[Run]:
        """The runs of the batches' stages, groups and jobs, oldest first."""
        self._abort_dead_runs()
        runs = (run for some in in_parts(batch_ids) for run in self._runs(among("batch_id", some)))
        return sorted(runs, key=lambda run: run.start_time)

    def mark_undone(self, runs: Iterable[Run]) -> None:
        self._write(Put("job_info", [vars(run) | {"status": Status.UNDONE} for run in runs]))

    def ask(
        self, query: str, environment: str, context_columns: Iterable[str], stages: Iterable[str]
    ) -> Sequence[Sequence[Any]]:
        """The first two rows of a user's query, which sees the environment's batches as Guzzle's `batch_control`."""
        database = self._database
        fields = {name.lower(): database.json_field("context", name) for name in context_columns}
        fields |= {f"{stage.lower()}_status": database.json_field("stages", stage) for stage in stages}
        columns = "".join(f", {sql} AS {database.identifier(name)}" for name, sql in fields.items())
        return database.ask(
            f"WITH batch_control AS (SELECT batch_id, business_date, status AS batch_status{columns} FROM batch_info"
            f" WHERE environment = {database.literal(environment)})"
            f" SELECT * FROM (\n{query.strip().rstrip(';')}\n) answer LIMIT 2"
        )

    def _batches(self, *conditions: Where, limit: int | None = None) -> list[Batch]:
        return [
            Batch(
                *(row["batch_id"], row["environment"], json.loads(row["context"]), row["business_date"]),
                {stage: Status(status) for stage, status in row["stages"].items()},
                Status(row["status"]),
            )
            for row in self._rows("batch_info", *conditions, order="business_date DESC, batch_id DESC", limit=limit)
        ][::-1]

    def _fail_dead_batches(self) -> None:
        for batch in self._batches(equal(status=Status.RUNNING)):
            if not self._locks.is_held(lock := _lock_of(batch.batch_id)):
                with self._holding_if_free(lock) as is_free:
                    if is_free:
                        self._as_held(batch.batch_id)

    def _as_held(self, batch_id: int) -> Batch:
        if (batch := self.batch(batch_id)) is None:
            raise UsageError(f"There is no batch {batch_id}.", cure="`batches` lists the latest.")
        if batch.status is Status.RUNNING:  # A living runner would be holding the lock.
            self.save_batches([batch := batch.after_crash()])
        return batch


def _within(environment: str | None, contexts: Collection[Mapping[str, str]] | None) -> list[Where]:
    conditions = [equal(environment=environment)] if environment else []
    return conditions + ([among("context", [_as_text(context) for context in contexts])] if contexts else [])


def _lock_of(batch_id: int) -> str:
    return f"batch {batch_id}"


def _as_text(context: Mapping[str, str]) -> str:
    return json.dumps(context, sort_keys=True)
