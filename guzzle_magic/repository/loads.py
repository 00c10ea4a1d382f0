"""What each job has put into each table."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, select

from guzzle_magic.plugins.targets import Restore
from guzzle_magic.repository.backend import Backed, Put
from guzzle_magic.repository.records import Delivery, Load, LoadStatus, TableHistory, TableKey
from guzzle_magic.repository.tables import load_file, load_info, table_info, unindexed

MOST_LISTED_VALUES = 500


class LoadStore(Backed):
    def open_load(self, load: Load, deliveries: Sequence[Delivery]) -> None:
        files = [vars(delivery) | {"load_id": load.load_id} for delivery in deliveries]
        self._write(Put(load_info, [vars(load)], are_new=True), Put(load_file, files, are_new=True))

    def close_load(self, load: Load, history: TableHistory | None = None) -> None:
        known = [_history(load.table_id, load.address, history)] if history and load.table_id else []
        self._write(Put(load_info, [vars(load)]), *known)

    def open_loads(self, address: str) -> list[Load]:
        return self._loads(select(load_info).filter_by(address=address, status=LoadStatus.OPEN))

    def last_load(self, job: str, table: TableKey, stage_key: str | None = None) -> Load | None:
        newest_first = load_info.c.version.desc(), load_info.c.load_id.desc()
        in_stage = [load_info.c.stage_key == stage_key] if stage_key else []
        query = select(load_info).where(_in_table(job, table), *in_stage).order_by(*newest_first).limit(1)
        return next(iter(self._loads(query)), None)

    def deliveries(self, job: str, table: TableKey, paths: Collection[str] | None = None) -> list[Delivery]:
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


def _of_table(table: TableKey, *, by_index: bool = True) -> ColumnElement[bool]:
    same_place = or_(load_info.c.environment == table.environment, load_info.c.address == table.address)
    table_id = load_info.c.table_id if by_index else unindexed(load_info.c.table_id)
    return and_(table_id == table.table_id, same_place)


def _in_table(job: str, table: TableKey, *, by_index: bool = True) -> ColumnElement[bool]:
    return and_(_of_table(table, by_index=by_index), load_info.c.job == job, load_info.c.status == LoadStatus.DONE)


def _history(table_id: str, address: str, history: TableHistory) -> Put:
    row = {"table_id": table_id, "address": address, "seen_version": history.seen_version}
    return Put(table_info, [row | {"restores": [[r.version, r.to_version] for r in history.restores]}])
