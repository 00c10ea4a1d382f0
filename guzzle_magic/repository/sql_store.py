"""The repository in a SQL database."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Row, and_, case, false, or_, select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.plugins.targets import Restore
from guzzle_magic.redaction import redact
from guzzle_magic.repository import tables
from guzzle_magic.repository.file_locks import FileLocks
from guzzle_magic.repository.records import Delivery, Load, LoadStatus, Run, Status, TableHistory, TableKey
from guzzle_magic.repository.tables import job_info, job_info_param, load_file, load_info, table_info

MOST_LISTED_VALUES = 500


class SqlStore:
    def __init__(self, engine: Engine, locks: FileLocks, location: str) -> None:
        self.location = location
        self._engine, self._locks = engine, locks
        with self._transaction() as connection:
            is_current = tables.stored_version(connection) == tables.VERSION
        if not is_current:
            with self.lock("schema", lambda: None), self._transaction() as connection:
                tables.bring_up_to_date(connection)

    def lock(self, name: str, while_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        return self._locks.hold(name, while_waiting)

    @contextmanager
    def running(self, run: Run, parameters: Mapping[str, str]) -> Iterator[None]:
        def refuse() -> None:
            raise UsageError(f"job_instance_id {run.job_instance_id} is in use.", cure="Pass another, or none.")

        rows = [
            {"job_instance_id": run.job_instance_id, "parameter_name": name, "parameter_value": redact(value)}
            for name, value in parameters.items()
        ]
        with self._locks.hold(_run_lock(run), refuse):
            with self._transaction() as connection:
                try:
                    connection.execute(job_info.insert(), vars(run))
                except IntegrityError:
                    refuse()
                if rows:
                    connection.execute(job_info_param.insert(), rows)
            yield
        self._locks.forget(_run_lock(run))

    def finish_run(self, run: Run) -> None:
        with self._transaction() as connection:
            this_run = job_info.c.job_instance_id == run.job_instance_id
            connection.execute(job_info.update().where(this_run), vars(run) | {"message": redact(run.message)})

    def run(self, job_instance_id: int) -> Run | None:
        self._abort_dead_runs()
        return next(iter(self._runs(job_info.c.job_instance_id == job_instance_id)), None)

    def run_parameters(self, job_instance_id: int) -> dict[str, str]:
        rows = self._rows(select(job_info_param).where(job_info_param.c.job_instance_id == job_instance_id))
        return {row.parameter_name: row.parameter_value for row in rows}

    def runs(
        self, *, name: str | None = None, environment: str | None = None, status: Status | None = None, limit: int = 20
    ) -> list[Run]:
        self._abort_dead_runs()
        wanted = {"name": name, "environment": environment, "status": status}
        return self._runs(*(job_info.c[column] == value for column, value in wanted.items() if value), limit=limit)

    def open_load(self, load: Load, deliveries: Sequence[Delivery]) -> None:
        with self._transaction() as connection:
            connection.execute(load_info.insert(), vars(load))
            if deliveries:
                connection.execute(load_file.insert(), [vars(d) | {"load_id": load.load_id} for d in deliveries])

    def close_load(self, load: Load, history: TableHistory | None = None) -> None:
        with self._transaction() as connection:
            connection.execute(load_info.update().where(load_info.c.load_id == load.load_id), vars(load))
            if history and load.table_id:
                _save_history(connection, TableKey(load.table_id, load.environment, load.address), history)

    def open_loads(self, address: str) -> list[Load]:
        is_open = and_(load_info.c.address == address, load_info.c.status == LoadStatus.OPEN)
        return [_load(row) for row in self._rows(select(load_info).where(is_open))]

    def last_load(self, job: str, table: TableKey, stage_key: str | None = None) -> Load | None:
        newest_first = load_info.c.version.desc(), load_info.c.load_id.desc()
        in_stage = [load_info.c.stage_key == stage_key] if stage_key else []
        rows = self._rows(select(load_info).where(_in_table(job, table), *in_stage).order_by(*newest_first).limit(1))
        return _load(rows[0]) if rows else None

    def deliveries(self, job: str, table: TableKey) -> list[Delivery]:
        query = (
            select(*(load_file.c[field.name] for field in fields(Delivery)))
            .join_from(load_info, load_file, load_info.c.load_id == load_file.c.load_id)
            .where(_in_table(job, table))
            .order_by(load_info.c.version)
        )
        return [Delivery(**row._asdict()) for row in self._rows(query)]

    def was_attempted(self, job: str, paths: Collection[str]) -> bool:
        query = select(load_file.c.path).where(load_info.c.load_id == load_file.c.load_id, load_info.c.job == job)
        if len(paths) <= MOST_LISTED_VALUES:
            query = query.where(load_file.c.path.in_(paths)).limit(1)
        return any(row.path in paths for row in self._rows(query))

    def table_history(self, table: TableKey) -> TableHistory | None:
        for row in self._rows(select(table_info).where(_is_table(table))):
            return TableHistory(row.seen_version, [Restore(*restore) for restore in row.restores])
        return None

    def rewind(self, table: TableKey, history: TableHistory, kept: Sequence[range], last_version: int) -> None:
        version = load_info.c.version
        status = case(
            (version > last_version, LoadStatus.ABANDONED.value),
            (or_(false(), *(version.between(r.start, r.stop - 1) for r in kept)), LoadStatus.DONE.value),
            else_=LoadStatus.UNDONE.value,
        )
        has_landed = load_info.c.status.in_([LoadStatus.DONE, LoadStatus.UNDONE])
        with self._transaction() as connection:
            connection.execute(load_info.update().where(_of_table(table), has_landed).values(status=status))
            _save_history(connection, table, history)

    def _runs(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Run]:
        query = select(job_info).where(*conditions).order_by(job_info.c.start_time.desc()).limit(limit)
        return [replace(Run(**row._asdict()), status=Status(row.status)) for row in self._rows(query)]

    def _abort_dead_runs(self) -> None:
        is_running = job_info.c.status == Status.RUNNING
        for run in self._runs(is_running):
            if not self._locks.is_held(_run_lock(run)):
                with self._transaction() as connection:
                    connection.execute(
                        job_info.update().where(job_info.c.job_instance_id == run.job_instance_id, is_running),
                        {"status": Status.ABORTED, "message": "Its process ended before the run did."},
                    )
                self._locks.forget(_run_lock(run))

    def _rows(self, query: Any) -> Sequence[Row[Any]]:
        with self._transaction() as connection:
            return connection.execute(query).all()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise GuzzleError(
                f"The repository cannot be used: {str(getattr(error, 'orig', error)).strip()}.",
                where=self.location,
                cure="Check that it is reachable and writable, then run again.",
            ) from None


def _run_lock(run: Run) -> str:
    return f"run {run.job_instance_id}"


def _load(row: Row[Any]) -> Load:
    return replace(Load(**row._asdict()), status=LoadStatus(row.status))


def _of_table(table: TableKey) -> ColumnElement[bool]:
    same_place = or_(load_info.c.environment == table.environment, load_info.c.address == table.address)
    return and_(load_info.c.table_id == table.table_id, same_place)


def _in_table(job: str, table: TableKey) -> ColumnElement[bool]:
    return and_(_of_table(table), load_info.c.job == job, load_info.c.status == LoadStatus.DONE)


def _is_table(table: TableKey) -> ColumnElement[bool]:
    return and_(table_info.c.table_id == table.table_id, table_info.c.address == table.address)


def _save_history(connection: Connection, table: TableKey, history: TableHistory) -> None:
    row = {"seen_version": history.seen_version, "restores": [[r.version, r.to_version] for r in history.restores]}
    if not connection.execute(table_info.update().where(_is_table(table)), row).rowcount:
        connection.execute(table_info.insert(), row | {"table_id": table.table_id, "address": table.address})
