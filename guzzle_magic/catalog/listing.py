"""Answers `tables`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.catalog.inventory import Inventory, Table
from guzzle_magic.catalog.stored import DescribedColumn
from guzzle_magic.config.home import Home
from guzzle_magic.display.blocks import Block, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.rendering import MAX_ROWS
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError, in_bytes, nearest
from guzzle_magic.lineage.outline import JobOutline, read_outlines

_LISTED = ("endpoint", "table", "rows", "size", "updated (UTC)", "columns", "written by")


@dataclass(frozen=True, repr=False)
class TableResult(Result):
    table: Table
    writers: Sequence[str]
    readers: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        table, stored = self.table, self.table.stored
        return {
            "endpoint": table.endpoint,
            "table": table.name,
            "kind": "view" if stored.is_view else "table",
            "comment": stored.comment,
            "rows": stored.rows,
            "bytes": stored.size,
            "updated": stored.updated,
            "columns": [column._asdict() for column in stored.columns],
            "partition_columns": list(stored.partition_by),
            "written_by": list(self.writers),
            "read_by": list(self.readers),
            "deferred_to": table.deferred_to or None,
            "problem": stored.problem or None,
        }

    def blocks(self) -> Iterable[Block]:
        stored = self.table.stored
        yield Heading(self.table.title, detail="view" if stored.is_view else "")
        yield from (Paragraph(text) for text in (stored.comment, stored.problem) if text)
        yield Facts(facts_of(self.table))
        yield Paragraph(f"Written by {', '.join(self.writers) or 'no job'}.")
        yield Paragraph(f"Read by {', '.join(self.readers) or 'no job'}.")
        for start in range(0, len(stored.columns), MAX_ROWS):
            yield Grid(["column", *DescribedColumn._fields[1:]], stored.columns[start : start + MAX_ROWS])

    def as_row(self) -> list[object]:
        table, stored = self.table, self.table.stored
        rows = "view" if stored.is_view else "" if stored.rows is None else stored.rows
        size = "" if stored.size is None else in_bytes(stored.size)
        facts = [rows, size, stored.updated or "", len(stored.columns) or ""]
        return [table.endpoint, table.name, *facts, ", ".join(self.writers), table.deferred_to]


@dataclass(frozen=True, repr=False)
class TablesResult(Result):
    tables: Sequence[TableResult]
    problems: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        return {"tables": [one.to_json() for one in self.tables], "not_listed": dict(self.problems)}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.to_json()["tables"])

    def blocks(self) -> Iterable[Block]:
        header = [*_LISTED, *["read from"] * any(one.table.deferred_to for one in self.tables)]
        rows = [one.as_row()[: len(header)] for one in self.tables]
        yield Grid(header, rows) if rows else Paragraph("There are no Delta tables yet.")
        if len(rows) > MAX_ROWS:
            yield Paragraph("A pattern narrows the list, as in `tables 'sales.*'`. `docs` writes them all to a page.")
        unread = {one.table.title: one.table.stored.problem for one in self.tables if one.table.stored.problem}
        if problems := {**self.problems, **unread}:
            yield Grid(["name", "why"], list(problems.items()), "Not read")


def facts_of(table: Table) -> dict[str, object]:
    stored = table.stored
    facts = {
        "rows": stored.rows,
        "size": None if stored.size is None else in_bytes(stored.size),
        "updated": stored.updated and f"{stored.updated} UTC",
        "partitioned by": ", ".join(stored.partition_by) or None,
        "read from": table.deferred_to or None,
    }
    return {name: value for name, value in facts.items() if value is not None}


def list_tables(home: Home, inventory: Inventory, environment: Mapping[str, str], name: str | None) -> Result:
    """A name without `*` that only one table has gives that table in full."""
    tables = inventory.tables(name or "*")
    if name and not tables:
        short = [known.rpartition(".")[2] for known in inventory.names]
        unread = (f"The endpoint '{endpoint}' was not read: {why}" for endpoint, why in inventory.problems.items())
        cure = nearest(name.rpartition(".")[2], short, otherwise="`tables` lists them.")
        raise UsageError(f"There is no table '{name}'.", cure=" ".join([cure, *unread]))
    writers: dict[str | None, list[JobOutline]] = defaultdict(list)
    readers: dict[str | None, list[JobOutline]] = defaultdict(list)
    for job in read_outlines(home, environment):
        for datasets, index in ((job.writes, writers), (job.reads, readers)):
            for dataset in (one for one in datasets if one["kind"] == "table"):
                index[inventory.address(dataset["endpoint"], dataset["name"])].append(job)

    def result(table: Table) -> TableResult:
        return TableResult(table, *([job.name for job in index[table.address]] for index in (writers, readers)))

    if name and "*" not in name and len(tables) == 1:
        return result(_described(home, inventory, environment, tables[0], writers[tables[0].address]))
    return TablesResult(list(map(result, tables)), inventory.problems)


def _described(
    home: Home, inventory: Inventory, environment: Mapping[str, str], table: Table, writers: Sequence[JobOutline]
) -> Table:
    from guzzle_magic.catalog.links import with_descriptions
    from guzzle_magic.lineage.graph import Graph
    from guzzle_magic.orchestration.offline_home import Inspector

    with Inspector.open(home, environment) as inspector:
        return with_descriptions(table, Graph(inspector, {job.job: 0 for job in writers}).processes, inventory)
