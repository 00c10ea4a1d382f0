"""Delta tables as tail's destination. A run that finds nothing new opens no engine and no repository."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from guzzle_magic.plugins.datastores import DeltaCatalog
from guzzle_magic.repository.records import Delivery
from guzzle_magic.tail.batches import Batch
from guzzle_magic.tail.delta.change_probe import glance_at_log
from guzzle_magic.tail.delta.formats import charset
from guzzle_magic.tail.destinations import TailContext, TailDestination, Work
from guzzle_magic.tail.files import File
from guzzle_magic.tail.rules import Action, Rule
from guzzle_magic.tail.tables import Table

if TYPE_CHECKING:
    from guzzle_magic.tail.delta.lake import Lake


class DeltaDestination(TailDestination):
    """A table's fingerprint is the id of tail's last load, followed by the name and time of its latest commit."""

    def __init__(self, around: TailContext, datastore: DeltaCatalog, open_lake: Callable[[], Lake]) -> None:
        self._around, self._catalog, self._open_lake = around, datastore, open_lake
        self._endpoint = datastore.address("_").removesuffix("_")

    @cached_property
    def _lake(self) -> Lake:
        return self._open_lake()

    def scope(self, rule: Rule) -> str:
        return f"delta {self._endpoint} {rule.dest.table.lower()}"

    def names(self, rule: Rule, batch: Batch) -> dict[str, str]:
        table = Table.parse(batch.table)
        return {"DestTable": self._lake.name_of(table).replace("`", ""), "ProjectID": table.project}

    def load(self, work: Work) -> None:
        from guzzle_magic.tail.delta.batch_writer import BatchWriter

        self._lake.load(
            f"tail {work.rule.info.workflow}",
            lambda context: BatchWriter(self._around, self._lake, context, work, self).run(),
        )

    def can_continue(self, rule: Rule, file: File) -> bool:
        return not charset(rule.dest).startswith(("utf-16", "utf-32"))

    def has_table(self, table: Table) -> bool:
        return self._lake.look(lambda context: self._lake.open(context, table).state is not None)

    def mark(self, table: str) -> str:
        return self._lake.mark(Table.parse(table))

    def still_bears(self, table: str, mark: str) -> bool:
        load, _, log = mark.partition(" ")
        is_untouched = bool(log) and log == glance_at_log(self._catalog, Table.parse(table))
        return is_untouched or load == self.mark(table).partition(" ")[0]

    def holdings(self, table: str) -> Callable[[Delivery], bool]:
        return self._lake.holdings(Table.parse(table))

    def act(self, work: Work, action: Action, sql: str, step: str) -> None:
        from guzzle_magic.tail.delta.table_actions import act

        label = f"tail {work.rule.info.workflow}: {action.action}"
        self._lake.run("tail action", label, partial(act, self._lake, work, action, sql), f"{work.batch.id} {step}")
