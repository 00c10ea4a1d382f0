"""Keeps the repository's record of a table in step with the table, through crashes and restores."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from guzzle_magic.plugins.targets import Restore, Stamp, TableState, Target
from guzzle_magic.repository.records import Delivery, Load, LoadStatus, TableHistory, TableKey, new_id

if TYPE_CHECKING:
    from guzzle_magic.loading.context import RunContext

FILES = "files"
"""The operation of a load whose target is not a table."""
REJECTS, SQL = "rejects", "sql"
"""Operations of loads that have no job, and so are no part of any job's state."""


class Ledger:
    """To be used only under the table's lock."""

    def __init__(self, context: RunContext, target: Target, endpoint: str, table: str, operation: str = "") -> None:
        self._repository, self._run, self._is_preview = context.repository, context.run, context.is_preview
        self._load = new_load(context, endpoint, table, operation)
        self._is_intended, address = False, self._load.address
        self._address, self._stage_key = address, context.stage_key
        self._key = TableKey(target.state.id, context.run.environment, address) if target.state else None
        self._history: TableHistory | None = None
        self._follow_restores(target, has_recovered=self._settle(target))

    @property
    def stamp(self) -> Stamp:
        return stamp_of(self._load)

    @property
    def restores(self) -> Sequence[Restore]:
        return self._history.restores if self._history else ()

    def last_load(self) -> Load | None:
        return self._repository.last_load(self._run.name, self._key) if self._key else None

    def unrecorded_version(self, target: Target) -> int | None:
        """A version that this job has made since its last load on record, so through another repository or copy."""
        last, table = self.last_load(), target.state
        if last is None or table is None or last.version in (None, table.version):
            return None
        stamps = target.stamps(last.version or 0)
        version = max((version for version, stamp in stamps.items() if stamp.writer == self.stamp.writer), default=None)
        return version if any(version in kept for kept in versions_in_effect(table.version, self.restores)) else None

    def follows_script(self) -> bool:
        """Whether SQL of an earlier job in this group or batch has changed the table since this job's last load."""
        if self._key is None or self._run.root_job_instance_id is None or (last := self.last_load()) is None:
            return False
        return self._repository.was_changed_beside(self._run, self._key, SQL, last.version or 0)

    def has_loaded_in_stage(self) -> bool:
        key, stage = self._key, self._stage_key
        return bool(key and stage and self._repository.last_load(self._run.name, key, stage))

    def deliveries(self, paths: Collection[str] | None = None) -> list[Delivery]:
        return self._repository.deliveries(self._run.name, self._key, paths) if self._key else []

    def first_load_by_any_job(self) -> Load | None:
        return self._repository.first_load(self._key) if self._key else None

    def deliveries_by_any_job(self, paths: Collection[str]) -> list[Delivery]:
        return self._repository.deliveries(None, self._key, paths) if self._key else []

    def record_intent(
        self,
        target: Target,
        columns: Sequence[str] = (),
        files: Sequence[Delivery] = (),
        state: Mapping[str, object] | None = None,
    ) -> Stamp:
        """Says what is about to be loaded, and gives the stamp for the commit. A preview records nothing."""
        if not self._is_preview:
            load = based_on(self._load, target.state)
            self._load = replace(load, stage_key=self._stage_key, source_columns=list(columns), state=dict(state or {}))
            self._is_intended = True
            self._repository.open_load(self._load, files)
        return self.stamp

    def confirm(self, target: Target) -> None:
        if self._is_intended and target.state:
            table = target.state
            history = self._history if self._key and self._key.table_id == table.id else None
            history = history or TableHistory(-1)
            # Pre SQL may have made versions of its own, which the next run then looks through.
            if table.version <= history.seen_version + 1:
                history = replace(history, seen_version=table.version)
            done = replace(self._load, status=LoadStatus.DONE, table_id=table.id, version=table.version)
            self._repository.close_load(done, history)

    def _settle(self, target: Target) -> bool:
        """Asks the table what became of the loads whose runs never reported back."""
        loads = self._repository.open_loads(self._address)
        for load in loads:
            settled = replace(load, status=LoadStatus.ABANDONED)
            if table := target.state:
                after = load.base_version if load.table_id == table.id else -1
                version = target.landed(stamp_of(load), after)
                if version is not None:
                    settled = replace(load, status=LoadStatus.DONE, table_id=table.id, version=version)
            self._repository.close_load(settled)
        return bool(loads)

    def _follow_restores(self, target: Target, has_recovered: bool) -> None:
        if self._key is None or target.state is None:
            return
        version = target.state.version
        known = self._repository.table_history(self._key) or TableHistory(-1)
        # A version below the one last seen means that the folder was put back from a copy.
        restores = [restore for restore in known.restores if restore.version <= version]
        restores += target.restores(known.seen_version)
        self._history = TableHistory(version, restores)
        if restores != list(known.restores) or version < known.seen_version or (has_recovered and restores):
            self._repository.rewind(self._key, self._history, versions_in_effect(version, restores), version)


def versions_in_effect(current: int, restores: Sequence[Restore]) -> list[range]:
    """The commits that the table's present rows descend from."""
    ranges = []
    for restore in sorted(restores, key=lambda restore: -restore.version):
        if restore.version <= current:
            ranges.append(range(restore.version, current + 1))
            current = restore.to_version
    return [*ranges, range(current + 1)]


def address_of(context: RunContext, endpoint: str, table: str) -> str:
    return context.home.relative(context.datastore(endpoint).address(table))


def new_load(context: RunContext, endpoint: str, table: str, operation: str) -> Load:
    run, address = context.run, address_of(context, endpoint, table) if table else ""
    load = Load(new_id(), run.job_instance_id, run.name, run.environment, address, None, -1)
    return replace(load, endpoint=endpoint, table_name=table, operation=operation)


def based_on(load: Load, table: TableState | None) -> Load:
    return replace(load, table_id=table.id if table else None, base_version=table.version if table else -1)


def stamp_of(load: Load) -> Stamp:
    return Stamp(f"guzzle {load.environment}/{load.job}", load.load_id)
