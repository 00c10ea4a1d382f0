"""Delta tables as tail's destination. A run that finds nothing new opens no engine and no repository."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.repository.records import Delivery
from guzzle_magic.tail.batches import TailBatch
from guzzle_magic.tail.delta.change_probe import latest_commit_stamp
from guzzle_magic.tail.delta.formats import charset
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination
from guzzle_magic.tail.files import FileVersion
from guzzle_magic.tail.rules import Action, Rule
from guzzle_magic.tail.tables import TableId

if TYPE_CHECKING:
    from guzzle_magic.tail.delta.endpoint import DeltaEndpoint


class DeltaDestination(TailDestination):
    """A table's fingerprint is the id of tail's last load, followed by the name and time of its latest commit."""

    def __init__(self, tail: TailContext, datastore: DeltaCatalog, connect: Callable[[], DeltaEndpoint]) -> None:
        self._tail, self._catalog, self._connect = tail, datastore, connect
        self._endpoint = datastore.address("_").removesuffix("_")

    @cached_property
    def _delta(self) -> DeltaEndpoint:
        return self._connect()

    def scope(self, rule: Rule) -> str:
        return f"delta {self._endpoint} {rule.dest.table.lower()}"

    def names(self, rule: Rule, batch: TailBatch) -> dict[str, str]:
        table = TableId.parse(batch.table)
        return {"DestTable": self._delta.name_of(table).replace("`", ""), "ProjectID": table.project}

    def load(self, work: BatchLoad) -> None:
        from guzzle_magic.tail.delta.batch_writer import DeltaWriter

        self._delta.load(
            f"tail {work.rule.info.workflow}",
            lambda context: DeltaWriter(self._tail, self._delta, context, work, self).run(),
        )

    def can_continue(self, rule: Rule, file: FileVersion) -> bool:
        return not charset(rule.dest).startswith(("utf-16", "utf-32"))

    def has_table(self, table: TableId) -> bool:
        return self._delta.read_only(lambda context: self._delta.open(context, table).state is not None)

    def mark(self, table: str) -> str:
        return self._delta.mark(TableId.parse(table))

    def is_unchanged(self, table: str, mark: str) -> bool:
        load, _, log = mark.partition(" ")
        is_untouched = bool(log) and log == latest_commit_stamp(self._catalog, TableId.parse(table))
        return is_untouched or load == self.mark(table).partition(" ")[0]

    def holdings(self, table: str) -> Callable[[Delivery], bool]:
        return self._delta.holdings(TableId.parse(table))

    def act(self, work: BatchLoad, action: Action, sql: str, step: str) -> None:
        from guzzle_magic.tail.delta.table_actions import act

        label = f"tail {work.rule.info.workflow}: {action.action}"
        self._delta.run("tail action", label, partial(act, self._delta, work, action, sql), f"{work.batch.id} {step}")
