"""A job's target table together with its lock, its ledger and its pre SQL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from guzzle_magic.errors import DataError
from guzzle_magic.loading.context import RunContext, address_of
from guzzle_magic.loading.ledger import FILES, Ledger
from guzzle_magic.loading.preview import PreviewTarget
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.datastores import HoldsTables, RunsQueries, WritesFiles
from guzzle_magic.plugins.engines import Relation, count_rows
from guzzle_magic.plugins.formats import Format
from guzzle_magic.plugins.targets import CountsRows, TakesDeletionVectors, Target, is_view


def lock_of(address: str) -> str:
    return f"table {address}"


def locking(context: RunContext, endpoint: str, table: str) -> AbstractContextManager[None]:
    context.datastore(endpoint).check_writable([table])
    name = lock_of(address_of(context, endpoint, table))
    return context.repository.lock(name, lambda: context.progress(f"waiting for another writer of {table}"))


def open_table(context: RunContext, endpoint: str, table: str) -> Target:
    target = context.datastore(endpoint).require(HoldsTables).table(context.engine, table)
    return PreviewTarget(context, target) if context.is_preview else target


class Destination:
    def __init__(self, context: RunContext, section: TargetSection) -> None:
        self.context, self.section = context, section
        self.target, self.ledger = self._opened()
        self.is_new = self.target.state is None
        if is_view(column.name for column in self.target.schema) and not section.properties.overwrite_schema:
            cure = "To make it a table, overwrite it with overwrite_schema, or drop it."
            raise DataError("This is a view, which holds no rows.", where=self.target.name, cure=cure)
        self.pending_pre_sql = () if context.is_preview else section.properties.pre_sql
        is_full = (context.parameters.get("guzzle.ingestion.load_type") or "").upper() == "F"
        # A full load reloads everything, unless an earlier attempt at this batch stage has already appended it.
        self.loads_again = is_full and not (section.only_adds and self.ledger.has_loaded_in_stage())

    @classmethod
    @contextmanager
    def open(cls, context: RunContext, section: TargetSection) -> Iterator[Destination]:
        with locking(context, section.endpoint, section.properties.place):
            yield cls(context, section)

    @property
    def is_delta(self) -> bool:
        """Whether the target is a Delta table, and not a database's table or a file."""
        return self.context.datastore(self.section.endpoint).speaks_spark_sql

    def or_alter(self, change: str) -> str:
        """The end of a cure: the statement that changes the table, where its dialect is ours."""
        return f", or run: ALTER TABLE {self.section.properties.table} {change}" if self.is_delta else "."

    def has_appended_in_stage(self) -> bool:
        """Whether an earlier attempt at this batch stage has added these rows. If so, the report says it."""
        if is_repeat := self.section.only_adds and self.ledger.has_loaded_in_stage():
            self.context.report.notes.append("Skipped: this stage has already appended these rows.")
        return is_repeat

    def was_emptied_for_it(self) -> bool:
        """Whether an earlier job of this group emptied the table, which counts as this job's own truncation."""
        if not self.ledger.follows_script() or self.ledger.has_loaded_in_stage():
            return False
        return not self.count_rows()

    def count_rows(self) -> int:
        if self.target.state is None:
            return 0
        if isinstance(self.target, CountsRows):
            return self.target.count_rows()
        return count_rows(self.context.engine, self.target.rows())

    def check_stored_rows(self) -> None:
        """Runs the job's checks for a load that leaves the table as it is."""
        if check := self.context.check_outcome:
            check(rows := self.target.rows(), rows)

    def rows_at(self, version: int) -> Relation:
        datastore = self.context.datastore(self.section.endpoint)
        if not datastore.speaks_spark_sql:
            raise DataError("A database keeps no earlier versions of its rows.", where=self.target.name)
        return datastore.require(RunsQueries).query(
            self.context.engine, f"SELECT * FROM {self.section.properties.table} VERSION AS OF {version}"
        )

    def run_pre_sql(self) -> bool:
        """Runs the target's pre SQL if it is still pending, and reopens the table. Returns whether it ran."""
        if script := self.pending_pre_sql:
            self.pending_pre_sql = ()
            self.context.run_script(self.section.endpoint, script)
            self.start_over()
        return bool(script)

    def create_by_pre_sql(self) -> None:
        """Runs pre SQL early if the table is missing: the SQL may create it, and has no rows to destroy."""
        if self.is_new:
            self.run_pre_sql()

    def start_over(self) -> None:
        """Opens the table as it is now, for a new load."""
        self.target, self.ledger = self._opened()

    def _opened(self) -> tuple[Target, Ledger]:
        target, section = self._open_target(), self.section
        if section.properties.deletion_vectors and not self.context.is_preview:
            if not isinstance(target, TakesDeletionVectors):
                cure = "Remove target.properties.deletion_vectors."
                raise DataError("Only a Delta table can have deletion vectors.", where=target.name, cure=cure)
            target.enable_deletion_vectors()
        self.stored_schema = () if section.properties.overwrite_schema else target.schema
        """The columns that the load must keep. The target's own `schema` shows the load's changes before they land."""
        operation = section.operation if section.properties.path is None else FILES
        return target, Ledger(self.context, target, section.endpoint, section.properties.place, str(operation))

    def _open_target(self) -> Target:
        context, endpoint, properties = self.context, self.section.endpoint, self.section.properties
        if not isinstance(format_ := properties.format_properties, Format):
            return open_table(context, endpoint, properties.table)
        path = properties.place
        if properties.is_folder and not properties.preserve_hierarchy:
            path = f"{path.rstrip('/')}/{context.state_name}.{format_.file_ending}"
        target = context.datastore(endpoint).require(WritesFiles).file_target(context.engine, path, format_)
        return PreviewTarget(context, target) if context.is_preview else target
