"""Finds the version to restore one table to, and the later writes that the restore would lose."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from guzzle_magic.errors import ConfigError
from guzzle_magic.loading.context import SQL, RunContext, address_of, new_load
from guzzle_magic.loading.ledger import Ledger, versions_in_effect
from guzzle_magic.plugins.engines import Engine, count_rows
from guzzle_magic.repair.table_versions import Version, VersionedTable
from guzzle_magic.repository.records import Load, LoadStatus, Run, TableKey
from guzzle_magic.repository.store import Store

RESTORE = "restore"
"""The operation under which a rewind is recorded, for `diff`. Undoing past it loses no data."""
_UNSTAMPED = ("MERGE", "ADD COLUMN", "ADD COLUMNS", "SET TBLPROPERTIES")
"""The commits of a load that may lack its stamp."""


@dataclass(frozen=True)
class TableRewind:
    context: RunContext
    table: VersionedTable
    loads: Sequence[Load]
    """The runs' loads that are in the table, oldest first."""
    version: int
    later_runs: Sequence[Run]
    later_versions: Sequence[Version]
    """Commits that no run accounts for."""
    assumed: Sequence[Version]
    """Commits without a stamp that are attributed to a run that was killed while writing."""

    @property
    def to_version(self) -> int:
        return min(load.base_version for load in self.loads)

    @property
    def has_commits(self) -> bool:
        return any(load.version != load.base_version for load in self.loads)

    def describe(self) -> dict[str, object]:
        """The table's row in the plan. Raises if the old version cannot be read or restored."""
        table, to_version = self.table, self.to_version
        rows = count_rows(self.context.engine, table.target.rows())
        if not self.has_commits:
            change, rows_after = "keeps its rows", rows
        elif to_version < 0:
            change, rows_after = f"{table.removal()}, as it was new", 0
        else:
            table.verify_restore(to_version)
            change, rows_after = f"back to version {to_version}", table.count_at(to_version)
        return {"table": table.name, "version": self.version, "change": change, "rows": rows, "rows after": rows_after}

    def count_now(self, engine: Engine) -> int:
        first = self.loads[0]
        target = VersionedTable(engine, self.context.datastore(first.endpoint), first.table_name).target
        return count_rows(engine, target.rows()) if target.state else 0

    def apply(self) -> None:
        # A load that changed no rows made no version, but its watermark must still be dropped.
        for load in self.loads:
            if load.version == load.base_version:
                self.context.repository.close_load(replace(load, status=LoadStatus.ABANDONED))
        if self.has_commits:
            self.table.restore(self.to_version, self.context.run.job_instance_id)
            _ledger(self.context, self.table, first := self.loads[0])
            if state := self.table.target.state:
                record = new_load(self.context, first.endpoint, first.table_name, RESTORE)
                record = replace(record, job="", table_id=state.id, base_version=self.version, version=state.version)
                self.context.repository.open_load(replace(record, status=LoadStatus.DONE), ())


def plan_table(
    context: RunContext, repository: Store, loads: Sequence[Load], runs: Mapping[int, Run]
) -> TableRewind | None:
    """Plans the rewind of `loads`, whose table is locked. Returns None if none of them is in the table."""
    first = loads[0]
    if (address := address_of(context, first.endpoint, first.table_name)) != first.address:
        raise ConfigError(
            f"The run wrote {first.address}, but the endpoint {first.endpoint} now leads to {address}.",
            cure="Point it back there first.",
        )
    table = VersionedTable(context.engine, context.datastore(first.endpoint), first.table_name)
    restores = _ledger(context, table, first).restores
    if (state := table.target.state) is None:
        return None
    since = min(load.base_version for load in loads)
    in_table = repository.loads_of_table(TableKey(state.id, first.environment, address), since)
    in_table = [load for load in in_table if load.operation != RESTORE]
    claimed = {version for load in in_table for version in range(load.base_version + 1, (load.version or 0) + 1)}
    explained, history = (
        claimed | {restore.version for restore in restores},
        versions_in_effect(state.version, restores),
    )
    in_effect = {number for numbers in history for number in range(max(numbers.start, since + 1), numbers.stop)}
    unclaimed = _unexplained(table, in_effect - explained)

    own = [load for load in in_table if load.job_instance_id in runs]
    assumed: list[Version] = []
    for load in loads:
        was_killed = runs[load.job_instance_id].end_time is None and load.version is None
        if was_killed and load.table_id in (state.id, None) and (taken := list(_commits_of_killed(load, unclaimed))):
            assumed += taken
            own.append(replace(load, version=taken[-1].number))
    if not own:
        return None
    own.sort(key=lambda load: (load.base_version, load.load_id))
    start = (own[0].base_version, own[0].load_id)
    others = [x for x in in_table if x.job_instance_id not in runs and (x.version or 0, x.load_id) > start]
    later_runs = {run_id: repository.run(run_id) for run_id in dict.fromkeys(x.job_instance_id for x in others)}
    # A `state` command's record has no run and no rows, and is rewound with the table.
    unrecorded = {x.version or 0 for x in others if not later_runs[x.job_instance_id] and x.version != x.base_version}
    later_versions = [version for number, version in unclaimed.items() if number > start[0]]
    later_versions += _unexplained(table, unrecorded).values()
    return TableRewind(
        context, table, own, state.version, [run for run in later_runs.values() if run], later_versions, assumed
    )


def _ledger(context: RunContext, table: VersionedTable, load: Load) -> Ledger:
    """Opening the ledger resolves crashed loads and restores."""
    return Ledger(context, table.target, load.endpoint, load.table_name)


def _unexplained(table: VersionedTable, numbers: set[int]) -> dict[int, Version]:
    """The versions among `numbers` that changed data. A version that is gone from the log counts too."""
    known = {version.number: version for version in table.versions(min(numbers) - 1)} if numbers else {}
    versions = (known.get(number, Version(number, "no longer in the log", None, "")) for number in sorted(numbers))
    return {version.number: version for version in versions if not version.is_maintenance}


def _commits_of_killed(load: Load, unclaimed: dict[int, Version]) -> Iterator[Version]:
    """Removes from `unclaimed` the commits that a killed load may have made: the next ones, if their kind fits."""
    most = int(str(load.state["statements"])) if load.operation == SQL else len(_UNSTAMPED)
    for number in range(load.base_version + 1, load.base_version + 1 + most):
        version = unclaimed.get(number)
        if version is None or version.stamp or (load.operation != SQL and version.operation not in _UNSTAMPED):
            return
        yield unclaimed.pop(number)
        if load.operation != SQL and version.operation == "MERGE":
            return
