"""What each job has put into each table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, select

from guzzle_magic.plugins.targets import Restore
from guzzle_magic.repository.backend import Backed, Put
from guzzle_magic.repository.records import Delivery, Load, LoadStatus, Run, Status, TableHistory, TableKey
from guzzle_magic.repository.tables import job_info, load_file, load_info, table_info, unindexed

MOST_LISTED_VALUES = 500


class LoadStore(Backed):
    def open_load(self, load: Load, deliveries: Sequence[Delivery]) -> None:
        files = [vars(delivery) | {"load_id": load.load_id} for delivery in deliveries]
        # The table's commit is flushed, and without this record its rows would be loaded again.
        self._write(Put(load_info, [vars(load)], are_new=True, must_last=True), Put(load_file, files, are_new=True))

    def close_load(self, load: Load, history: TableHistory | None = None) -> None:
        known = [_history(load.table_id, load.address, history)] if history and load.table_id else []
        self._write(Put(load_info, [vars(load)]), *known)

    def open_loads(self, address: str) -> list[Load]:
        return self._loads(select(load_info).filter_by(address=address, status=LoadStatus.OPEN))

    def last_load(self, job: str | None, table: TableKey, stage_key: str | None = None) -> Load | None:
        newest_first = load_info.c.version.desc(), load_info.c.load_id.desc()
        in_stage = [load_info.c.stage_key == stage_key] if stage_key else []
        query = select(load_info).where(_in_table(job, table), *in_stage).order_by(*newest_first).limit(1)
        return next(iter(self._loads(query)), None)

    def first_load(self, table: TableKey) -> Load | None:
        """By any job."""
        query = select(load_info).where(_in_table(None, table)).order_by(load_info.c.version).limit(1)
        return next(iter(self._loads(query)), None)

    def loads_of_table(self, table: TableKey, since_version: int = -1) -> list[Load]:
        """Those that are in the table, whoever made them, in order."""
        is_in = load_info.c.status == LoadStatus.DONE, load_info.c.version >= since_version
        return self._loads(select(load_info).where(_of_table(table), *is_in).order_by("version", "load_id"))

    def loads_of_runs(self, run_ids: Iterable[int]) -> list[Load]:
        """However they ended, oldest first."""
        queries = (select(load_info).where(load_info.c.job_instance_id.in_(some)) for some in in_parts(run_ids))
        return sorted((load for query in queries for load in self._loads(query)), key=lambda load: load.load_id)

    def deliveries_of_loads(self, load_ids: Iterable[int]) -> dict[int, list[Delivery]]:
        found: dict[int, list[Delivery]] = {}
        for some in in_parts(load_ids):
            for row in map(dict, self._database.read(select(load_file).where(load_file.c.load_id.in_(some)))):
                found.setdefault(row.pop("load_id"), []).append(Delivery(**row))
        return found

    def files_of_later_batches(self, run: Run, paths: Collection[str]) -> set[str]:
        is_undone = job_info.c.status == Status.UNDONE
        query = select(load_file.c.path, job_info.c.status, job_info.c.business_date).where(
            load_info.c.load_id == load_file.c.load_id,
            job_info.c.job_instance_id == load_info.c.job_instance_id,
            unindexed(load_info.c.job) == run.name,
            unindexed(load_info.c.environment) == run.environment,
            unindexed(job_info.c.batch_id) >= 0,
            or_(is_undone, load_info.c.status == LoadStatus.DONE),
        )
        rows = [row for some in in_parts(paths) for row in self._database.read(query.where(load_file.c.path.in_(some)))]
        due = {
            row["path"] for row in rows if row["status"] != Status.UNDONE or row["business_date"] <= run.business_date
        }
        return {row["path"] for row in rows} - due

    def deliveries(self, job: str | None, table: TableKey, paths: Collection[str] | None = None) -> list[Delivery]:
        query = select(*(load_file.c[field.name] for field in fields(Delivery)))
        query = query.join_from(load_file, load_info, load_info.c.load_id == load_file.c.load_id)
        if paths is not None and len(paths) <= MOST_LISTED_VALUES:
            query = query.where(load_file.c.path.in_(paths), _in_table(job, table, by_index=False))
        else:
            query = query.where(_in_table(job, table))
        found = (Delivery(**row) for row in self._database.read(query.order_by(load_info.c.version)))
        return [delivery for delivery in found if paths is None or delivery.path in paths]

    def was_attempted(self, job: str, paths: Collection[str]) -> bool:
        query = select(load_file.c.path).where(load_info.c.load_id == load_file.c.load_id, load_info.c.job == job)
        if len(paths) <= MOST_LISTED_VALUES:
            query = query.where(load_file.c.path.in_(paths)).limit(1)
        return any(row["path"] in paths for row in self._database.read(query))

    def table_history(self, table: TableKey) -> TableHistory | None:
        for row in self._database.read(select(table_info).filter_by(table_id=table.table_id, address=table.address)):
            return TableHistory(row["seen_version"], [Restore(*restore) for restore in row["restores"]])
        return None

    def rewind(self, table: TableKey, history: TableHistory, kept: Sequence[range], last_version: int) -> None:
        def status_at(version: int) -> LoadStatus:
            if version > last_version:
                return LoadStatus.ABANDONED
            return LoadStatus.DONE if any(version in versions for versions in kept) else LoadStatus.UNDONE

        has_landed = load_info.c.status.in_([LoadStatus.DONE, LoadStatus.UNDONE])
        changed = [
            vars(replace(load, status=status))
            for load in self._loads(select(load_info).where(_of_table(table), has_landed))
            if (status := status_at(load.version or 0)) is not load.status
        ]
        self._write(Put(load_info, changed), _history(table.table_id, table.address, history))

    def _loads(self, query: Any) -> list[Load]:
        return [Load(**{**row, "status": LoadStatus(row["status"])}) for row in self._database.read(query)]


def in_parts(values: Iterable[Any]) -> list[list[Any]]:
    """Lists that are short enough for any database's IN."""
    listed = list(values)
    return [listed[start : start + MOST_LISTED_VALUES] for start in range(0, len(listed), MOST_LISTED_VALUES)]


def _of_table(table: TableKey, *, by_index: bool = True) -> ColumnElement[bool]:
    same_place = or_(load_info.c.environment == table.environment, load_info.c.address == table.address)
    table_id = load_info.c.table_id if by_index else unindexed(load_info.c.table_id)
    return and_(table_id == table.table_id, same_place)


def _in_table(job: str | None, table: TableKey, *, by_index: bool = True) -> ColumnElement[bool]:
    by_job = load_info.c.job != "" if job is None else load_info.c.job == job
    return and_(_of_table(table, by_index=by_index), by_job, load_info.c.status == LoadStatus.DONE)


def _history(table_id: str, address: str, history: TableHistory) -> Put:
    row = {"table_id": table_id, "address": address, "seen_version": history.seen_version}
    return Put(table_info, [row | {"restores": [[r.version, r.to_version] for r in history.restores]}])
