"""Queries about loads: which files and state each job has committed to each table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields, replace

from guzzle_magic.plugins.targets import Restore
from guzzle_magic.repository.backend import (
    MOST_LISTED_VALUES,
    Put,
    Row,
    StorePart,
    Where,
    among,
    equal,
    every,
    in_parts,
    unindexed,
)
from guzzle_magic.repository.records import Delivery, Load, LoadStatus, Run, TableHistory, TableKey

_FILES = "load_file f JOIN load_info l USING (load_id)"
_FILE_COLUMNS = [field.name for field in fields(Delivery) if field.name != "job"]


class LoadStore(StorePart):
    def open_load(self, load: Load, deliveries: Sequence[Delivery], removed: Sequence[Delivery] = ()) -> None:
        """Records an intent. `removed` are earlier loads' files that stop counting as loaded once this one commits."""
        files = [_row_of(delivery) | {"load_id": load.load_id} for delivery in deliveries]
        removals = [
            {"load_id": id_, "path": path, "removed_by": load.load_id} for id_, path in {old.key for old in removed}
        ]
        # The table's commit is flushed, and without this record its rows would be loaded again.
        self._write(
            Put("load_info", [vars(load)], are_new=True, is_durable=True),
            Put("load_file", files, are_new=True),
            Put("removed_file", removals, are_new=True),
        )

    def update_deliveries(self, deliveries: Iterable[Delivery]) -> None:
        self._write(Put("load_file", list(map(_row_of, deliveries))))

    def close_load(self, load: Load, history: TableHistory | None = None) -> None:
        """Stores the load's status, table and version, together with that table's known restores."""
        known = [_history(load.table_id, load.address, history)] if history and load.table_id else []
        self._write(Put("load_info", [vars(load)]), *known)

    def open_loads(self, address: str) -> list[Load]:
        return self._loads(equal(address=address, status=LoadStatus.OPEN))

    def last_load(self, job: str | None, table: TableKey, stage_key: str | None = None) -> Load | None:
        """The job's latest load that is still in the table."""
        in_stage = [equal(stage_key=stage_key)] if stage_key else []
        found = self._loads(_in_table(job, table), *in_stage, order="version DESC, load_id DESC", limit=1)
        return next(iter(found), None)

    def last_loads(self, job_prefix: str, environment: str | None) -> list[Load]:
        """The latest load of each job whose name starts with the prefix, in one environment or in any."""
        where = every(
            Where(f"substr(job, 1, {len(job_prefix)}) = ? AND status <> ?", job_prefix, LoadStatus.ABANDONED),
            *([equal(environment=environment)] if environment else []),
        )
        latest = f"load_id IN (SELECT max(load_id) FROM load_info WHERE {where.sql} GROUP BY job)"
        return self._loads(Where(latest, *where.values), order="job")

    def latest_load(self, job: str, address: str) -> Load | None:
        """Like `last_load`, for a caller that has not opened the table and so does not know its id."""
        is_done = equal(address=address, status=LoadStatus.DONE, job=job)
        return next(iter(self._loads(is_done, order="load_id DESC", limit=1)), None)

    def first_load(self, table: TableKey) -> Load | None:
        """The earliest load by any job that is still in the table."""
        return next(iter(self._loads(_in_table(None, table), order="version", limit=1)), None)

    def was_changed_beside(self, run: Run, table: TableKey, operation: str, after_version: int) -> bool:
        """Whether a job of the run's batch or, outside a batch, of the same command changed the table so."""
        by_batch = run.batch_id >= 0
        where = every(
            equal(batch_id=run.batch_id) if by_batch else equal(root_job_instance_id=run.root_job_instance_id),
            equal(table_id=table.table_id, operation=operation),
            Where("l.status = ? AND version > ?", LoadStatus.DONE, after_version),
        )
        query = f"SELECT load_id FROM load_info l JOIN job_info USING (job_instance_id) WHERE {where.sql} LIMIT 1"
        return bool(self._database.read(query, where.values))

    def loads_of_table(self, table: TableKey, since_version: int = -1) -> list[Load]:
        """Every job's loads that are still in the table, oldest first."""
        is_in = Where("status = ? AND version >= ?", LoadStatus.DONE, since_version)
        return self._loads(_of_table(table), is_in, order="version, load_id")

    def loads_of_runs(self, run_ids: Iterable[int]) -> list[Load]:
        """The runs' loads, whatever their status, oldest first."""
        loads = (load for some in in_parts(run_ids) for load in self._loads(among("job_instance_id", some)))
        return sorted(loads, key=lambda load: load.load_id)

    def deliveries_of_loads(self, load_ids: Iterable[int]) -> dict[int, list[Delivery]]:
        found: dict[int, list[Delivery]] = {}
        for some in in_parts(load_ids):
            for row in self._rows("load_file", among("load_id", some)):
                found.setdefault(row["load_id"], []).append(_delivery_of(row))
        return found

    def files_of_later_batches(self, job: str, run: Run, paths: Collection[str]) -> set[str]:
        """The paths that the job has loaded only in batches of later dates, which were then undone."""

        def found(listed: Where) -> list[Row]:
            return self._database.read(
                f"""SELECT path FROM {_FILES} JOIN job_info r USING (job_instance_id)
                    WHERE {listed.sql} AND {unindexed("job")} = ? AND {unindexed("l.environment")} = ?
                      AND {unindexed("batch_id")} >= 0 AND (r.status = 'UNDONE' OR l.status = 'DONE')
                    GROUP BY path
                    HAVING count(*) FILTER (WHERE r.status <> 'UNDONE' OR r.business_date <= ?) = 0""",
                [*listed.values, job, run.environment, run.business_date],
            )

        return {row["path"] for some in in_parts(paths) for row in found(among("path", some))}

    def deliveries(
        self, table: TableKey, paths: Collection[str] | None = None, heads: Collection[str] | None = None
    ) -> list[Delivery]:
        """The files that any job has in the table, oldest first: all, or those with these paths or heads."""
        column, wanted = ("path", paths) if heads is None else ("head", heads)
        where = _in_table(None, table)
        if wanted is not None and len(wanted) <= MOST_LISTED_VALUES:
            where = every(among(f"f.{column}", wanted), _in_table(None, table, by_index=False))
        removals = """SELECT 1 FROM removed_file r JOIN load_info remover ON remover.load_id = r.removed_by
                      WHERE r.load_id = f.load_id AND r.path = f.path AND remover.status = 'DONE'"""
        query = f"""SELECT {", ".join(f"f.{name}" for name in _FILE_COLUMNS)}, job FROM {_FILES}
                    WHERE {where.sql} AND NOT EXISTS ({removals}) ORDER BY version, f.load_id"""
        rows = self._database.read(query, where.values)
        return [_delivery_of(row) for row in rows if wanted is None or row[column] in wanted]

    def was_attempted(self, job: str, paths: Collection[str]) -> bool:
        """Whether any load of the job, whatever its status, named one of the files."""
        where, limit = equal(job=job), ""
        if len(paths) <= MOST_LISTED_VALUES:
            where, limit = every(where, among("path", paths)), "LIMIT 1"
        rows = self._database.read(f"SELECT path FROM {_FILES} WHERE {where.sql} {limit}", where.values)
        return any(row["path"] in paths for row in rows)

    def table_history(self, table: TableKey) -> TableHistory | None:
        for row in self._rows("table_info", equal(table_id=table.table_id, address=table.address)):
            return TableHistory(row["seen_version"], [Restore(*restore) for restore in row["restores"]])
        return None

    def rewind(self, table: TableKey, history: TableHistory, kept: Sequence[range], last_version: int) -> None:
        """After a RESTORE, marks loads as done if their version is in `kept`, else as undone.

        Those past `last_version` are abandoned.
        """

        def status_at(version: int) -> LoadStatus:
            if version > last_version:
                return LoadStatus.ABANDONED
            return LoadStatus.DONE if any(version in versions for versions in kept) else LoadStatus.UNDONE

        was_committed = among("status", [LoadStatus.DONE, LoadStatus.UNDONE])
        changed = [
            vars(replace(load, status=status))
            for load in self._loads(_of_table(table), was_committed)
            if (status := status_at(load.version or 0)) is not load.status
        ]
        self._write(Put("load_info", changed), _history(table.table_id, table.address, history))

    def _loads(self, *conditions: Where, order: str = "", limit: int | None = None) -> list[Load]:
        rows = self._rows("load_info", *conditions, order=order, limit=limit)
        return [Load(**{**row, "status": LoadStatus(row["status"])}) for row in rows]


def _row_of(delivery: Delivery) -> Row:
    return {name: getattr(delivery, name) for name in _FILE_COLUMNS}


def _delivery_of(row: Row) -> Delivery:
    row["start"] = row["start"] or 0
    row["is_archived"] = None if row["is_archived"] is None else bool(row["is_archived"])
    return Delivery(**row)


def _of_table(table: TableKey, *, by_index: bool = True) -> Where:
    sql = f"{'table_id' if by_index else unindexed('table_id')} = ? AND (environment = ? OR address = ?)"
    return Where(sql, table.table_id, table.environment, table.address)


def _in_table(job: str | None, table: TableKey, *, by_index: bool = True) -> Where:
    by_job = Where("job <> ''") if job is None else equal(job=job)
    return every(_of_table(table, by_index=by_index), by_job, equal(status=LoadStatus.DONE))


def _history(table_id: str, address: str, history: TableHistory) -> Put:
    row = {"table_id": table_id, "address": address, "seen_version": history.seen_version}
    return Put("table_info", [row | {"restores": [[r.version, r.to_version] for r in history.restores]}])
