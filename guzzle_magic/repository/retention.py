"""Deletes old runs from the history. What has been loaded into each table is recorded apart, and is never deleted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time

from guzzle_magic.repository.backend import Row, StorePart, among, in_parts
from guzzle_magic.repository.records import UNFINISHED, LoadStatus, Run, Status

_TABLES_OF_RUNS = ("job_info_param", "job_info_detail", "stop_request", "job_info")


class HistoryRetention(StorePart):
    def expired_runs(self, cutoff: datetime) -> list[int]:
        """The runs that ended before the cutoff and are not needed. Those of one command or batch go together."""
        runs = self._database.read(
            "SELECT job_instance_id, coalesce(root_job_instance_id, job_instance_id) AS root, batch_id, module, status,"
            " rows_rejected, coalesce(end_time, start_time) >= ? AS is_recent FROM job_info",
            [cutoff],
        )
        unfinished = among("status", UNFINISHED)
        batches = self._ids(f"SELECT batch_id AS id FROM batch_info WHERE {unfinished.sql}", unfinished.values)
        latest = "SELECT max(load_id) FROM load_info WHERE status = ? AND job <> '' GROUP BY job, environment, address"
        last_loaders = self._ids(
            f"SELECT job_instance_id AS id FROM load_info WHERE load_id IN ({latest})", [LoadStatus.DONE]
        )
        needed = [
            run
            for run in runs
            if _is_needed(run) or run["batch_id"] in batches or run["job_instance_id"] in last_loaders
        ]
        kept = _with_related(needed, runs)
        return [run["job_instance_id"] for run in runs if run["root"] not in kept]

    def delete_runs(self, run_ids: Sequence[int]) -> None:
        self._locks.confirm()
        if run_ids:
            self._database.delete(_TABLES_OF_RUNS, in_parts(run_ids))

    def is_first_of_its_day(self, run: Run) -> bool:
        query = """SELECT job_instance_id FROM job_info
                   WHERE start_time >= ? AND start_time < ? AND root_job_instance_id IS NULL LIMIT 1"""
        return not self._database.read(query, [datetime.combine(run.start_time, time()), run.start_time])

    def loaded_tables(self, environment: str) -> list[Row]:
        """The `endpoint`, `table_name` and `address` of each table that a run has written."""
        return self._database.read(
            "SELECT DISTINCT endpoint, table_name, address FROM load_info"
            " WHERE environment = ? AND table_name <> '' AND operation <> 'files' ORDER BY address",
            [environment],
        )

    def _ids(self, query: str, values: Sequence[object]) -> set[int]:
        return {row["id"] for row in self._database.read(query, values)}


def _is_needed(run: Row) -> bool:
    """Rejects are retried with their run's parameters, and a failed group is resumed from its jobs' runs."""
    status, is_outermost = Status(run["status"]), run["root"] == run["job_instance_id"]
    is_under_way = status is Status.RUNNING or (status is Status.NOT_STARTED and is_outermost)
    may_be_resumed = status.is_failure and run["module"] == "job_group" and run["batch_id"] < 0
    return bool(run["is_recent"] or run["rows_rejected"] or is_under_way or may_be_resumed)


def _with_related(needed: Sequence[Row], runs: Sequence[Row]) -> set[int]:
    """The outermost runs of the needed ones, and of all that share a batch with those. `undo` must see them whole."""
    batches_of, roots_of = defaultdict(set), defaultdict(set)
    for run in (run for run in runs if run["batch_id"] >= 0):
        batches_of[run["root"]].add(run["batch_id"])
        roots_of[run["batch_id"]].add(run["root"])
    kept: set[int] = set()
    waiting = {run["root"] for run in needed}
    while waiting:
        kept |= waiting
        waiting = {other for root in waiting for batch in batches_of[root] for other in roots_of.pop(batch, ())} - kept
    return kept
