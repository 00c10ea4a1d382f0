"""The ledger: the repository's record of what has been loaded into one table.

A load records its intent, commits with a stamp, and confirms. After a crash, the table's log shows whether the stamped
commit happened. After a RESTORE, the loads that it undid no longer count.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from guzzle_magic.loading.context import SQL, RunContext, new_load
from guzzle_magic.plugins.targets import Restore, Stamp, Target
from guzzle_magic.repository.records import (
    BUILD_RECORD,
    Delivery,
    Load,
    LoadStatus,
    TableHistory,
    TableKey,
    based_on,
    new_id,
    stamp_of,
)

FILES = "files"
"""The operation of a load whose target is not a table."""
TAIL = "tail"
"""The job under which `tail` records every rule's files, so that renaming a rule reloads nothing."""
MARKER = "_delivery"
"""The target column that tells which file a row came from, kept for `on_changed_file: replace`."""
COMMENTS = "comments"
"""The load state that holds the comments which the job has set. Each load hands it on."""
_UNRECORDED = "unrecorded_stages"


class Ledger:
    """One run's view of one table's loads. Use it only while the table's lock is held."""

    def __init__(self, context: RunContext, target: Target, endpoint: str, table: str, operation: str = "") -> None:
        self._repository, self._run, self._is_preview = context.repository, context.run, context.is_preview
        self._load = new_load(context, endpoint, table, operation)
        self._is_intended, address = False, self._load.address
        self._address, self._stage_key = address, context.stage_key
        self._key = TableKey(target.state.id, context.run.environment, address) if target.state else None
        self._history: TableHistory | None = None
        self._stage, self._target = context.stage_name, target
        self._build_record = context.build_record
        self._follow_restores(target, has_recovered=self._recover_open_loads(target))

    @property
    def stamp(self) -> Stamp:
        return replace(stamp_of(self._load), stage=self._stage)

    @property
    def restores(self) -> Sequence[Restore]:
        return self._history.restores if self._history else ()

    def last_load(self) -> Load | None:
        return self._repository.last_load(self._load.job, self._key) if self._key else None

    def unrecorded_version(self) -> int | None:
        """The latest table version that this job wrote without a record, as when it ran with another repository."""
        return max(self._unrecorded_stamps, default=None)

    def follows_script(self) -> bool:
        """Whether SQL of an earlier job in this group or batch has changed the table since this job's last load."""
        if self._key is None or self._run.root_job_instance_id is None or (last := self.last_load()) is None:
            return False
        return self._repository.was_changed_beside(self._run, self._key, SQL, last.version or 0)

    def has_loaded_in_stage(self) -> bool:
        """Whether this job has already loaded in this batch stage.

        The table's commits are checked too, since the repository may be an older copy.
        """
        if not (self._key and self._stage_key):
            return False
        if self._repository.last_load(self._load.job, self._key, self._stage_key):
            return True
        return bool(self._stage) and self._stage in self._unrecorded_stages()

    def _unrecorded_stages(self) -> dict[str, int]:
        """The stages that only the table's commits name, with their versions. Each append keeps them in its state."""
        last = self.last_load()
        earlier = cast("dict[str, int]", last.state.get(_UNRECORDED, {})) if last else {}
        stages = {stage: version for stage, version in earlier.items() if self._is_in_effect(version)}
        return stages | {stamp.stage: version for version, stamp in self._unrecorded_stamps.items() if stamp.stage}

    @cached_property
    def _unrecorded_stamps(self) -> dict[int, Stamp]:
        table, last = self._target.state, self.last_load()
        if table is None or table.version == (known := -1 if last is None else last.version or 0):
            return {}
        stamps = self._target.stamps(known).items()
        return {v: stamp for v, stamp in stamps if stamp.writer == self.stamp.writer and self._is_in_effect(v)}

    def _is_in_effect(self, version: int) -> bool:
        table = self._target.state
        return table is not None and any(version in kept for kept in versions_in_effect(table.version, self.restores))

    def loads(self, since: int = -1) -> list[Load]:
        """Every job's loads that are still in the table."""
        return self._repository.loads_of_table(self._key, since) if self._key else []

    def first_load_by_any_job(self) -> Load | None:
        return self._repository.first_load(self._key) if self._key else None

    def deliveries(self, paths: Collection[str] | None = None, heads: Collection[str] | None = None) -> list[Delivery]:
        """Every job's loaded files that are still in the table, optionally only those with these paths or heads."""
        return self._repository.deliveries(self._key, paths, heads) if self._key else []

    def last_deliveries(self) -> list[Delivery]:
        last = self.last_load()
        found = self._repository.deliveries_of_loads([last.load_id]).get(last.load_id, []) if last else []
        return [replace(delivery, job=self._load.job) for delivery in found]

    def record_intent(
        self,
        target: Target,
        columns: Sequence[str] = (),
        files: Sequence[Delivery] = (),
        state: Mapping[str, object] | None = None,
        removed: Sequence[Delivery] = (),
    ) -> Stamp:
        """Records what is about to be loaded, and returns the stamp for the commit. A preview records nothing."""
        if not self._is_preview:
            load = based_on(self._load, target.state)
            stages = self._unrecorded_stages() if self._stage and load.operation == "append" else {}
            state = _without_build_record(state or {}) | ({_UNRECORDED: stages} if stages else {})
            state |= {BUILD_RECORD: self._build_record} if self._build_record else {}
            if (last := self.last_load()) and COMMENTS in last.state:
                state[COMMENTS] = last.state[COMMENTS]
            self._load = replace(load, stage_key=self._stage_key, source_columns=list(columns), state=state)
            self._is_intended = True
            self._repository.open_load(self._load, files, removed)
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
            self._history = history

    def record_state(
        self,
        state: Mapping[str, object] | None = None,
        files: Sequence[Delivery] = (),
        removed: Sequence[Delivery] = (),
    ) -> None:
        """Changes the job's state without a commit.

        It is stored as a load of no rows, so that a RESTORE undoes it like any other.
        """
        if self._is_preview or (table := self._target.state) is None:
            return
        last = self._repository.last_load(self._load.job, TableKey(table.id, self._run.environment, self._address))
        load = replace(
            based_on(self._load, table),
            load_id=new_id(),
            job_instance_id=new_id(),
            stage_key=None,
            status=LoadStatus.DONE,
            version=table.version,
            source_columns=last.source_columns if last else (),
            state=_without_build_record({**(last.state if last else {}), **(state or {})}),
        )
        self._repository.open_load(load, files, removed)
        self._repository.close_load(load, self._history)

    def _recover_open_loads(self, target: Target) -> bool:
        """Closes the loads of crashed runs, by looking for their stamps in the table's log.

        Returns whether there were any.
        """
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


def _without_build_record(state: Mapping[str, object]) -> dict[str, object]:
    """A load hands its state on to the next one, but what a build found holds for that load alone."""
    return {key: value for key, value in state.items() if key != BUILD_RECORD}


def versions_in_effect(current: int, restores: Sequence[Restore]) -> list[range]:
    """The table versions that the present rows descend from, which leaves out those that a RESTORE undid."""
    ranges = []
    for restore in sorted(restores, key=lambda restore: -restore.version):
        if restore.version <= current:
            ranges.append(range(restore.version, current + 1))
            current = restore.to_version
    return [*ranges, range(current + 1)]
