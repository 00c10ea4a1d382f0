"""A Delta endpoint, and the recorded runs in which tail changes its tables."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from guzzle_magic.engines.conflict_retries import retrying_conflicts
from guzzle_magic.errors import GuzzleError
from guzzle_magic.ingest.file_tracking import current_versions
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination, open_table
from guzzle_magic.loading.ledger import TAIL
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.targets import Target
from guzzle_magic.repository.records import Delivery
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.run_lifecycle import RecordedRun
from guzzle_magic.sql.quoting import quote
from guzzle_magic.tail.delta.change_probe import latest_commit_stamp
from guzzle_magic.tail.tables import TableId

T = TypeVar("T")


class DeltaEndpoint:
    def __init__(self, execution: ExecutionContext, endpoint: str, stop: threading.Event) -> None:
        self._stop = stop
        self._execution, self._scope, self.endpoint = execution, execution.scope(), endpoint
        self.datastore = self._scope.datastore(endpoint).require(DeltaCatalog)

    def name_of(self, table: TableId) -> str:
        """A dataset is a database. A project means something only in a catalog."""
        has_catalogs = not getattr(self.datastore, "path", None)
        return ".".join(map(quote, filter(None, (table.project * has_catalogs, table.dataset, table.name))))

    def open(self, context: RunContext, table: TableId) -> Target:
        return open_table(context, self.endpoint, self.name_of(table))

    def template(self, context: RunContext, table: TableId | None) -> Target | None:
        found = self.open(context, table) if table else None
        if found and found.state is None:
            raise GuzzleError("The template does not exist.", where=found.name, cure="Create it, or remove the key.")
        return found

    def section(self, table: TableId, properties: dict[str, Any] | None = None, **keys: Any) -> TargetSection:
        properties = {"table": self.name_of(table), **(properties or {})}
        return TargetSection.model_validate({"endpoint": self.endpoint, "properties": properties, **keys})

    def mark(self, table: TableId) -> str:
        def read(context: RunContext) -> str:
            with Destination.open(context, self.section(table)) as destination:
                return self.mark_of(table, destination)

        return self.read_only(read)

    def mark_of(self, table: TableId, destination: Destination) -> str:
        last = destination.ledger.last_load()
        return f"{last.load_id if last else ''} {latest_commit_stamp(self.datastore, table)}"

    def holdings(self, table: TableId) -> Callable[[Delivery], bool]:
        def read(context: RunContext) -> Callable[[Delivery], bool]:
            with Destination.open(context, self.section(table)) as destination:
                held = current_versions(destination.ledger.deliveries())

            def holds(one: Delivery) -> bool:
                # Format 1 kept no digest in the ledger, and in the history no time for a file's earlier lengths.
                return any(
                    old.digest == one.digest
                    if old.digest
                    else old.size == one.size and one.modified_ns in (-1, old.modified_ns)
                    for old in held.get(context.home.relative(one.path), ())
                )

            return holds

        return self.read_only(read)

    def load(self, label: str, work: Callable[[RunContext], None]) -> None:
        self.run(TAIL, label, work)

    def read_only(self, work: Callable[[RunContext], T]) -> T:
        """Runs read-only work, without recording a run."""
        unrecorded = RecordedRun(self._execution, TAIL, "tail", self._scope)
        return unrecorded.compute.run(lambda engine: work(unrecorded.context(engine, self._stop)))

    def run(self, name: str, label: str, work: Callable[[RunContext], None], stage_key: str | None = None) -> None:
        """`work` must be safe to repeat: it is, after a conflict, and on Spark if its SQL needs that."""
        recorded = RecordedRun(self._execution, name, "tail", self._scope, label=label)

        def on_engine(engine: Engine) -> None:
            retrying_conflicts(partial(work, recorded.context(engine, self._stop, stage_key=stage_key)))

        recorded.carry_out(lambda active: recorded.compute.run(on_engine))
