"""Compares two versions of a table, or a job's table in two environments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.blocks import Block, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import DataError, UsageError, listing
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.ledger import MARKER
from guzzle_magic.loading.row_diff import Difference, compare
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.dependencies import address_in
from guzzle_magic.plugins.datastores import HasAddresses, HoldsTables, visible_rows
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.table_versions import VersionedTable
from guzzle_magic.repository.records import Load, Run, TableKey
from guzzle_magic.runtime.scope import Scope

_VERSIONS_AT_A_TIME = 20
_AUDIT_COLUMNS = (Framework.CREATED, Framework.REFRESHED, Framework.SEQUENCE)


@dataclass(frozen=True, repr=False)
class Diff(Result):
    """The fields of its `difference` are also attributes."""

    table: str
    before: str
    after: str
    difference: Difference

    def __getattr__(self, name: str) -> Any:
        if name == "difference":
            raise AttributeError(name)
        return getattr(self.difference, name)

    def to_json(self) -> dict[str, Any]:
        return {"table": self.table, "before": self.before, "after": self.after, **self.difference.to_json()}

    def blocks(self) -> Iterable[Block]:
        paired = f"by {', '.join(keys)}" if (keys := self.difference.keys) else "by whole rows"
        yield Heading(self.table, detail=f"{self.before} → {self.after}, {paired}")
        yield from self.difference.blocks()


@dataclass(frozen=True)
class VersionRange:
    """Each end is a table version, or the id of a run or batch, meaning the version that it wrote."""

    start: int | None = None
    end: int | None = None
    run: int | None = None
    """Used instead of `start` and `end`: the versions just before and just after this run or batch."""


class VersionComparison:
    def __init__(self, engine: Engine, past: PastRuns, scope: Scope, endpoint: str, name: str) -> None:
        datastore = scope.datastore(endpoint)
        if not datastore.speaks_spark_sql:
            raise UsageError(f"The tables at {endpoint} have no versions.", cure="`diff job` compares environments.")
        self._engine, self._past = engine, past
        self._table = VersionedTable(engine, datastore, name)
        self._key = TableKey(
            self._table.state.id,
            scope.environment_name,
            scope.home.relative(datastore.require(HasAddresses).address(name)),
        )

    def compare(self, span: VersionRange, keys: Sequence[str] | None, ignore: Sequence[str]) -> Diff:
        start, end = self._versions(span)
        after = self._rows(end)
        before = self._rows(start) if start >= 0 else self._engine.view(f"SELECT * FROM {after} LIMIT 0")
        keys = self._known_keys(after) if keys is None else keys
        label = f"version {start}" if start >= 0 else "nothing"
        return Diff(self._table.name, label, f"version {end}", compare(self._engine, before, after, keys, ignore))

    def _versions(self, span: VersionRange) -> tuple[int, int]:
        if span.run is not None:
            loads = self._loads_of(span.run)
            return min(load.base_version for load in loads), max(load.version or 0 for load in loads)
        end = self._table.state.version if span.end is None else self._version_at(span.end)
        return self._before_last_change(end) if span.start is None else self._version_at(span.start), end

    def _version_at(self, version_or_run: int) -> int:
        latest, repository = self._table.state.version, self._past.repository
        if version_or_run <= latest:
            return version_or_run
        if not (repository.run(version_or_run) or repository.batch(version_or_run)):
            what = f"{version_or_run} is neither a version of {self._table.name} nor a run or batch."
            raise UsageError(what, cure=f"Its latest version is {latest}.")
        return max(load.version or 0 for load in self._loads_of(version_or_run))

    def _loads_of(self, run_or_batch_id: int) -> list[Load]:
        loads = self._past.repository.loads_of_runs(run.job_instance_id for run in self._past.runs_of(run_or_batch_id))
        if not (own := [load for load in loads if load.table_id == self._key.table_id and load.version is not None]):
            raise UsageError(f"{run_or_batch_id} did not write {self._table.name}.", cure="Name a run that did.")
        return own

    def _before_last_change(self, end: int) -> int:
        for after in range(end - _VERSIONS_AT_A_TIME, -1 - _VERSIONS_AT_A_TIME, -_VERSIONS_AT_A_TIME):
            versions = self._table.versions(max(after, -1))
            if changes := [
                version.number for version in versions if version.number <= end and not version.is_maintenance
            ]:
                return changes[-1] - 1
        return end - 1

    def _rows(self, version: int) -> Relation:
        if version < self._table.state.version:
            self._table.count_at(version)
        return self._table.rows_at(version)

    def _known_keys(self, rows: Relation) -> list[str]:
        """The primary key of the job that last loaded the table."""
        repository = self._past.repository
        load = repository.last_load(None, self._key)
        run = repository.run(load.job_instance_id) if load else None
        job = self._past.job_if_readable(run) if run else None
        target = job.full_target if job else None
        return _keys_of(target, rows) if target else []


def only_load(past: PastRuns, run_or_batch_id: int) -> tuple[Run, Load]:
    """The run's load, and the job run that made it. Raises unless exactly one table was written."""
    runs = {run.job_instance_id: run for run in past.runs_of(run_or_batch_id)}
    loads = {
        load.address: load for load in past.repository.loads_of_runs(runs) if load.job and load.version is not None
    }
    if len(loads) != 1:
        names = listing((load.table_name for load in loads.values()), most=20)
        cure = "Name one: `diff TABLE run=ID`." if loads else ""
        raise UsageError(f"{run_or_batch_id} wrote {names or 'no table'}.", cure=cure)
    (load,) = loads.values()
    return runs[load.job_instance_id], load


def compare_environments(
    engine: Engine, name: str, ours: Scope, theirs: Scope, keys: Sequence[str] | None, ignore: Sequence[str] | None
) -> Diff:
    """Compares a job's target table in two environments."""
    addresses: set[str] = set()

    def side(scope: Scope) -> tuple[TargetSection, str, Relation]:
        target = read_job(job_document(scope.home, name), scope.reading).full_target
        if target is None or target.properties.path is not None:
            raise UsageError(f"'{name}' has no target table to compare.")
        datastore = scope.datastore(target.endpoint)
        if (address := datastore.require(HasAddresses).address(target.properties.table)) in addresses:
            what = f"{ours.environment_name} and {theirs.environment_name} share the table of '{name}'."
            raise UsageError(what, cure="Name an environment that has its own.")
        addresses.add(address)
        table = datastore.require(HoldsTables).table(engine, target.properties.table)
        if table.state is None:
            where = f"{table.name} in {scope.environment_name}"
            raise DataError("The table does not exist.", where=where, cure="Run the job there first.")
        return target, table.name, visible_rows(engine, datastore, target.properties.table, table)

    (_, _, before), (target, table, after) = side(theirs), side(ours)
    if ignore is None:
        ignore = [MARKER, *(c.name for c in target.additional_columns if c.framework_column in _AUDIT_COLUMNS)]
    difference = compare(engine, before, after, _keys_of(target, after) if keys is None else keys, ignore)
    return Diff(table, theirs.environment_name, ours.environment_name, difference)


@dataclass(frozen=True, repr=False)
class BuildDiff(Result):
    """`tables` has the comparison for each job whose table both environments have."""

    before: str
    after: str
    tables: Mapping[str, Diff]
    only_here: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        tables = {name: one.to_json() for name, one in self.tables.items()}
        return {"before": self.before, "after": self.after, "tables": tables, "only_here": list(self.only_here)}

    def blocks(self) -> Iterable[Block]:
        differing = {name: one for name, one in self.tables.items() if not one.is_same or one.notes}
        yield Heading("diff build", detail=f"{self.before} → {self.after}")
        same = [name for name in self.tables if name not in differing]
        groups = {"Different": list(differing), "The same": same, f"Only in {self.after}": self.only_here}
        told = [f"{what}: {listing(names, most=20)}." for what, names in groups.items() if names]
        yield Paragraph(" ".join(told) or f"{self.after} has no table of its own.")
        for one in differing.values():
            yield from one.blocks()


def compare_builds(
    engine: Engine, selectors: Sequence[str], scopes: Callable[[str], tuple[Scope, Scope]], ignore: Sequence[str] | None
) -> BuildDiff:
    """Every table that this environment has built. `scopes` gives a job's scopes here and in the other one."""
    here, there = scopes("")
    project, tables, only_here = Project(here), {}, []
    for name in project.select(selectors):
        if (target := project.jobs[name].target) is None:
            continue
        ours, theirs = scopes(name)
        other = read_job(job_document(here.home, name), theirs.reading).full_target
        assert other
        places = ((ours, target.endpoint, target.name), (theirs, other.endpoint, other.properties.table))
        if len({address_in(*place, "table") for place in places}) == 1:
            continue
        exists = [scope.datastore(at).require(HoldsTables).table(engine, table).state for scope, at, table in places]
        if all(exists):
            tables[name] = compare_environments(engine, name, ours, theirs, None, ignore)
        elif exists[0]:
            only_here.append(name)
    return BuildDiff(there.environment_name, here.environment_name, tables, only_here)


def _keys_of(target: TargetSection, rows: Relation) -> list[str]:
    start = target.column_for(Framework.START) if target.operation is Operation.SCD2 else None
    wanted = [column_key(name) for name in (*target.primary_key_columns, *([start.name] if start else []))]
    keys = [name for name in rows.names if column_key(name) in wanted]
    return keys if len(keys) == len(wanted) else []
