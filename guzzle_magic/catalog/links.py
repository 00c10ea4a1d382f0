"""Joins the stored tables to the lineage of the home's jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from guzzle_magic.catalog.inventory import Inventory, Table
from guzzle_magic.catalog.stored import DescribedColumn, StoredTable
from guzzle_magic.lineage.columns import ColumnLineage, TableColumn
from guzzle_magic.lineage.graph import Graph, Node, Process
from guzzle_magic.loading.sections import Operation
from guzzle_magic.orchestration.offline_home import with_references


@dataclass(frozen=True)
class ColumnLinks:
    sources: list[TableColumn] = field(default_factory=list)
    targets: list[TableColumn] = field(default_factory=list)


@dataclass(frozen=True)
class LinkedTable:
    table: Table
    is_built: bool
    writers: Sequence[Process]
    readers: Sequence[Process]
    columns: dict[str, ColumnLinks]
    """By the column's name in lower case."""


class LinkedTables:
    """The stored tables, and those that jobs have yet to build."""

    def __init__(self, inventory: Inventory, graph: Graph) -> None:
        self._inventory, self._graph, self._flows = inventory, graph, ColumnLineage(graph)
        self._flows.prepare(graph.processes)
        stored = {table.address: table for table in inventory.tables()}
        self._nodes = {address: node for node in graph.nodes if (address := self._address(node))}
        unbuilt = (
            self._unbuilt(node)
            for address, node in self._nodes.items()
            if address not in stored and graph.writers[node] and node.dataset.endpoint not in inventory.problems
        )
        tables = sorted([*stored.values(), *unbuilt], key=lambda table: table.title.lower())
        self._linked = {table.address: self._link(table, is_built=table.address in stored) for table in tables}
        self._add_targets()

    @property
    def tables(self) -> list[LinkedTable]:
        return list(self._linked.values())

    def at(self, node: Node) -> LinkedTable | None:
        """None for files, and for a database's table."""
        return self._linked.get(self._address(node) or "")

    def _address(self, node: Node) -> str | None:
        dataset = node.dataset
        return self._inventory.address(dataset.endpoint, dataset.name) if dataset.kind == "table" else None

    def _unbuilt(self, node: Node) -> Table:
        flows = (self._flows[writer] for writer in self._graph.writers[node])
        mapped = dict.fromkeys(mapping.column for flow in flows if flow.target == node for mapping in flow.mappings)
        columns = [DescribedColumn(with_references(name), "") for name in self._flows.columns_of(node) or mapped]
        targets = (writer.job.full_target for writer in self._graph.writers[node])
        is_view = any(target and target.operation is Operation.VIEW for target in targets)
        table = self._inventory.table_at(node.dataset.endpoint, node.dataset.name)
        return replace(table, name=with_references(table.name), stored=StoredTable(columns, is_view=is_view))

    def _link(self, table: Table, *, is_built: bool) -> LinkedTable:
        node, columns = self._nodes.get(table.address), defaultdict[str, ColumnLinks](ColumnLinks)
        writers, readers = (self._graph.writers[node], self._graph.readers[node]) if node else ([], [])
        for flow in (self._flows[writer] for writer in writers if self._flows[writer].target == node):
            for name in (column.name.lower() for column in table.stored.columns):
                if mapping := flow.sources_of(name):
                    columns[name].sources.extend(sorted(mapping.sources - {*columns[name].sources}, key=str))
        return LinkedTable(with_descriptions(table, writers, self._inventory), is_built, writers, readers, columns)

    def _add_targets(self) -> None:
        for address, linked in self._linked.items():
            for name, links in list(linked.columns.items()):
                for source in links.sources:
                    if origin := self.at(source.table):
                        origin.columns[source.column].targets.append(TableColumn(self._nodes[address], name))


def with_descriptions(table: Table, writers: Iterable[Process], inventory: Inventory) -> Table:
    """A job describes its target, and not its reject table or its child tables."""
    for job in (writer.job for writer in writers):
        if (target := job.full_target) and inventory.address(target.endpoint, target.properties.table) == table.address:
            table = table.described_by({name: with_references(text) for name, text in job.descriptions.items()})
    return table
