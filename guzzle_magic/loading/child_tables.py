"""Keeps a table of the elements of an array column.

A child table is derived from its parent table, not from the source. Each of its loads records the parent's version
that it reflects. So whatever comes between the two commits, the next run can tell, and derives the table again.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

from guzzle_magic.engines.delta_history import is_maintenance
from guzzle_magic.errors import DataError
from guzzle_magic.loading.context import Report, RunContext
from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.loading.sections import ChildTable, Operation, TargetSection
from guzzle_magic.loading.source import Source
from guzzle_magic.plugins.datastores import RunsStatements
from guzzle_magic.plugins.engines import fetch, has_rows
from guzzle_magic.plugins.formats import ColumnFinder
from guzzle_magic.plugins.targets import TableState, Target
from guzzle_magic.repository.records import Load
from guzzle_magic.sql.conversions import aligned
from guzzle_magic.sql.quoting import all_of, quote, quote_all
from guzzle_magic.sql.types import Column, Relation, find

POSITION = "_position"
_IS_GONE = "_guzzle_is_gone"
_PARENT = "parent"


@dataclass(frozen=True)
class ParentChange:
    """What a load has just committed to the parent."""

    before: TableState | None
    rows: Relation | None
    """The rows that it added or matched by key. None if it also removed others."""


@contextmanager
def child_load(
    parent: Destination, child: ChildTable, change: ParentChange | None
) -> Iterator[tuple[Destination, Source] | None]:
    """The load that brings a child table in step with its parent, or None if it is."""
    section = parent.section
    rebuilding = TargetSection.model_validate(
        {
            "endpoint": section.endpoint,
            "operation": Operation.OVERWRITE,
            "properties": {"table": child.table_of(section), "overwrite_schema": True},
            "allow_empty_source": True,
            "on_schema_change": "evolve",
        }
    )
    with Destination.open(_context_for(parent, change), rebuilding) as destination:
        if destination.target.state and not find(destination.target.schema, POSITION):
            what = f"The table exists, and is no child table: it has no column {POSITION}."
            raise DataError(what, where=destination.target.name, cure="Name another in target.child_tables.")
        source = _Derivation(parent, child, destination).source(change)
        yield (destination, source) if source else None


class _Derivation:
    def __init__(self, parent: Destination, child: ChildTable, destination: Destination) -> None:
        self._parent, self._destination, self._engine = parent, destination, parent.context.engine
        self._table = open_table(parent.context, parent.section.endpoint, parent.section.properties.table)
        named = ColumnFinder(self._table.schema)
        self._array = named(child.column)
        self._keys = [key.name for name in parent.section.primary_key_columns if (key := named(name))]
        self._child_keys = [f"_parent_{key}" for key in self._keys]

    def source(self, change: ParentChange | None) -> Source | None:
        """Also sets the destination's operation, where less than an overwrite will do."""
        state, reflected = self._table.state, self._reflected()
        if state is None or self._array is None or self._array.type.kind != "array":
            return None  # The parent's next load adds the column, or refuses to go on without it.
        if reflected and _is_unchanged(self._parent, self._table, reflected):
            return None
        rows = None
        if change and change.rows and self._is_only_change(change, reflected):
            rows = self._merged(change.rows) if self._parent.section.operation.needs_keys else self._added(change.rows)
        rows = rows or self._elements(self._table.rows().name)
        return Source(rows, (), state={_PARENT: [state.id, state.version]})

    def _reflected(self) -> TableState | None:
        load = _latest_load(self._destination)
        return TableState(*cast("tuple[str, int]", load.state[_PARENT])) if load and _PARENT in load.state else None

    def _is_only_change(self, change: ParentChange, reflected: TableState | None) -> bool:
        parent, committed = self._parent, self._parent.target.state
        if not (reflected and change.before and committed):
            return False
        was_in_step = _is_unchanged(parent, self._table, reflected, until=change.before.version)
        return was_in_step and _is_unchanged(parent, self._table, committed)

    def _added(self, rows: Relation) -> Relation:
        self._write_by(Operation.APPEND)
        return self._elements(f"(SELECT {aligned(self._table.schema, rows.schema)} FROM {rows})")

    def _merged(self, rows: Relation) -> Relation | None:
        """The elements of the parent's rows with these keys, and the positions that they no longer fill."""
        engine, keys = self._engine, quote_all(self._keys)
        same_key = all_of(f"t.{quote(key)} <=> s.{quote(key)}" for key in self._keys)
        used = quote_all([*self._keys, cast(Column, self._array).name])
        parents = engine.stage(
            engine.view(f"SELECT {used} FROM {self._table.rows()} t LEFT SEMI JOIN {rows} s ON {same_key}")
        )
        if has_rows(engine, engine.view(f"SELECT {keys} FROM {parents} GROUP BY {keys} HAVING count(*) > 1")):
            return None  # Their elements cannot be told apart.
        new, identity = self._elements(parents.name), [*self._child_keys, POSITION]
        pairs = zip(self._child_keys, self._keys, strict=True)
        same_parent = all_of(f"t.{quote(own)} <=> s.{quote(key)}" for own, key in pairs)
        same_element = all_of(f"t.{quote(name)} <=> n.{quote(name)}" for name in identity)
        gone = engine.view(
            f"""SELECT DISTINCT {quote_all(identity)} FROM {self._destination.target.rows()} t
                LEFT SEMI JOIN {rows} s ON {same_parent} LEFT ANTI JOIN {new} n ON {same_element}"""
        )
        self._write_by(Operation.MERGE, primary_key_columns=tuple(identity), delete_when=_IS_GONE)
        return engine.view(
            f"SELECT *, false AS {_IS_GONE} FROM {new}"
            f" UNION ALL SELECT {aligned(new.schema, gone.schema)}, true FROM {gone}"
        )

    def _elements(self, parents: str) -> Relation:
        array = cast(Column, self._array)
        items = [f"{quote(key)} AS {quote(own)}" for key, own in zip(self._keys, self._child_keys, strict=True)]
        items.append(f"_guzzle_place AS {POSITION}")
        if array.type.element.kind == "struct":
            items += [f"_guzzle_item.{quote(c.name)} AS {quote(c.name)}" for c in array.type.element.children]
        else:
            items.append("_guzzle_item AS value")
        return self._engine.view(
            f"SELECT {', '.join(items)} FROM {parents}"
            f" LATERAL VIEW posexplode({quote(array.name)}) _guzzle_items AS _guzzle_place, _guzzle_item"
        )

    def _write_by(self, operation: Operation, **settings: object) -> None:
        section = self._destination.section
        properties = section.properties.model_copy(update={"overwrite_schema": False})
        self._destination.section = section.model_copy(
            update={"operation": operation, "properties": properties, **settings}
        )
        self._destination.start_over()


def _context_for(parent: Destination, change: ParentChange | None) -> RunContext:
    context = replace(parent.context, report=Report(), check_outcome=None, stage_key=None, stage_name="")
    if change or (load := _latest_load(parent, with_commit=True)) is None:
        return context
    # This completes the run that was cut short after the parent's commit, so undoing that run takes back both.
    run = replace(context.run, job_instance_id=load.job_instance_id)
    return replace(context, run=run, listener=lambda event: None)


def _latest_load(destination: Destination, *, with_commit: bool = False) -> Load | None:
    """The load of any job that left the table with the rows that it has now."""
    if (state := destination.target.state) is None:
        return None
    # A compaction, a VACUUM of two commits, and a comment on the table and on each column may have followed it.
    since = state.version - 4 - len(destination.target.schema)
    loads = [load for load in destination.ledger.loads(since=since) if load.job]
    load = next((x for x in reversed(loads) if not with_commit or x.version != x.base_version), None)
    is_current = load and _is_unchanged(destination, destination.target, TableState(state.id, load.version or 0))
    return load if is_current else None


def _is_unchanged(destination: Destination, table: Target, since: TableState, until: int | None = None) -> bool:
    """Whether the destination's table had the same rows at both versions. By default, the later one is its latest."""
    if table.state is None or table.state.id != since.id:
        return False
    if (until := table.state.version if until is None else until) <= since.version:
        return until == since.version
    context, section = destination.context, destination.section
    statement = f"DESCRIBE HISTORY {section.properties.table} LIMIT {table.state.version - since.version}"
    history = context.datastore(section.endpoint).require(RunsStatements).execute(context.engine, statement)
    between = f"version > {since.version} AND version <= {until}"
    query = f"SELECT operation, operationParameters FROM {history} WHERE {between}"
    return sum(is_maintenance(*commit) for commit in fetch(context.engine, query)) == until - since.version
