"""ALTER TABLE, COMMENT ON, OPTIMIZE, VACUUM and RESTORE."""

from __future__ import annotations

import re
from collections.abc import Callable

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from sqlglot import exp

from guzzle_magic.engines.column_changes import column_of, rewrite_columns
from guzzle_magic.engines.embedded.compaction import compact, improvable_files
from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.snapshot import FILE_INDEX, DataFile, Snapshot
from guzzle_magic.engines.embedded.statements.ddl import check_names, delta_schema
from guzzle_magic.engines.embedded.statements.descriptions import DESCRIPTIONS
from guzzle_magic.engines.embedded.statements.tables import Step, Tables, partition_column_of
from guzzle_magic.engines.embedded.translator.statement_forms import MaintenanceStatement
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.targets import missing_table
from guzzle_magic.sql.column_changes import ColumnChange
from guzzle_magic.sql.parsing import parse
from guzzle_magic.sql.types import find


def prepare(tables: Tables, statement: MaintenanceStatement) -> Step:
    target = tables.named(statement.table)
    if target.snapshot is None:
        raise missing_table(target.location)
    handle = target.snapshot.handle
    if describe := DESCRIPTIONS.get(statement.action):
        rows = tables.engine.from_arrow(describe(target.snapshot, **statement.options))
        return lambda: rows
    if not target.snapshot.is_plain_to_read and "://" not in target.path:
        raise UnsupportedSql(f"this statement on {target.name}, which has column mapping")
    target.snapshot.refuse_if_unwritable()
    is_ours = statement.action == "optimize" and _compacts_itself(target.snapshot, statement.options.get("columns"))
    if statement.action in ("optimize", "restore", "vacuum") and not is_ours:
        target.snapshot.refuse_if_deltalake_cannot_remove()

    def run() -> None:
        with target.explaining():
            _ACTIONS[statement.action](target, handle, **statement.options)

    return run


def _compacts_itself(snapshot: Snapshot, z_order: str | None) -> bool:
    """Whether OPTIMIZE does without deltalake's, which would mix a history's closed and active rows."""
    return snapshot.is_plain_to_write and not z_order


def _optimize(target: DeltaTarget, handle: DeltaTable, where: str = "", columns: str = "") -> None:
    filters = []
    for test in parse(where).find_all(exp.EQ) if where else ():
        value = test.expression
        filters.append((partition_column_of(target, test.this.name).name, "=", str(value.to_py())))
    if (snapshot := target.snapshot) and _compacts_itself(snapshot, columns):
        if files := improvable_files(_files_where(target, snapshot, where)):
            compact(target.engine.connection, snapshot, files)
    elif columns:
        names = [column_of(target, name.strip("`")).name for name in re.findall(r"`[^`]+`|\w+", columns)]
        handle.optimize.z_order(names, filters or None)
    else:
        handle.optimize.compact(filters or None)


def _files_where(target: DeltaTarget, snapshot: Snapshot, where: str) -> list[DataFile]:
    if not where:
        return snapshot.files
    engine = target.engine
    rows = engine.relation(snapshot.read_files(engine.connection, snapshot.files, numbered=True))
    found = fetch(engine, f"SELECT DISTINCT {FILE_INDEX.name} FROM {rows} WHERE {where}")
    return [snapshot.files[index] for (index,) in sorted(found)]


def _vacuum(target: DeltaTarget, handle: DeltaTable, hours: str | None = None) -> None:
    try:
        handle.vacuum(None if hours is None else int(hours), dry_run=False, full=True)
    except DeltaError as error:
        if "retention period" not in str(error):
            raise
        raise SqlError(
            f"RETAIN {hours} HOURS is less than {target.name} keeps its old files, and could break a running read.",
            cure="Keep more, or first lower the table property delta.deletedFileRetentionDuration.",
        ) from error


def _restore(target: DeltaTarget, handle: DeltaTable, version: str) -> None:
    if int(version) > handle.version():
        raise SqlError(f"{target.name} has no version {version}.", cure=f"Its latest is {handle.version()}.")
    if int(version) < handle.version():
        _refuse_missing_vectors(target, int(version))
        handle.restore(int(version), commit_properties=target.commit_properties(None))


def _refuse_missing_vectors(target: DeltaTarget, version: int) -> None:
    """deltalake looks only for the Parquet files, and would restore a table that nobody can read."""
    earlier = Snapshot.open(target.location, version)
    if earlier and any(file.vector for file in earlier.files):
        try:
            earlier.handle.deletion_vectors()
        except DeltaError as error:
            what = f"Version {version} of {target.name} lacks a deletion vector, as happens after a VACUUM.\n  {error}"
            raise SqlError(what, cure="Choose a later version.") from error


def _add_columns(target: DeltaTarget, handle: DeltaTable, definitions: list[exp.ColumnDef]) -> None:
    check_names([definition.name for definition in definitions])
    if taken := next((d.name for d in definitions if find(target.schema, d.name)), None):
        raise SqlError(f"{target.name} already has a column '{taken}'.")
    handle.alter.add_columns(delta_schema(definitions).fields, commit_properties=target.commit_properties(None))


def _change_columns(target: DeltaTarget, handle: DeltaTable, change: ColumnChange) -> None:
    check_names([change.new_name] if change.new_name else [])
    rewrite_columns(target.engine, target, change)


def _comment_on_column(target: DeltaTarget, handle: DeltaTable, name: str, comment: str) -> None:
    handle.alter.set_column_metadata(column_of(target, name.strip("`")).name, {"comment": comment})


def _comment_on_table(target: DeltaTarget, handle: DeltaTable, comment: str) -> None:
    handle.alter.set_table_description(comment)


def _set_properties(target: DeltaTarget, handle: DeltaTable, properties: dict[str, str]) -> None:
    handle.alter.set_table_properties(properties, raise_if_not_exists=False)


def _drop_constraint(target: DeltaTarget, handle: DeltaTable, name: str, if_exists: str = "") -> None:
    handle.alter.drop_constraint(name.lower(), raise_if_not_exists=not if_exists)


_ACTIONS: dict[str, Callable[..., None]] = {
    "optimize": _optimize,
    "vacuum": _vacuum,
    "restore": _restore,
    "add_columns": _add_columns,
    "change_columns": _change_columns,
    "comment_on_column": _comment_on_column,
    "comment_on_table": _comment_on_table,
    "set_properties": _set_properties,
    "drop_constraint": _drop_constraint,
}
