"""Answers `lineage`: where a table or column comes from, and what breaks if it changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from guzzle_magic.display.blocks import Block, Grid, Heading, Network, Paragraph, Picture
from guzzle_magic.display.graphs import Arrow, GraphBox, draw_graph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError, counted, listing, nearest
from guzzle_magic.lineage.columns import ColumnLineage, TableColumn
from guzzle_magic.lineage.graph import Graph, Node, Process, depth_first
from guzzle_magic.orchestration.offline_home import with_references
from guzzle_magic.plugins.registry import FORMS
from guzzle_magic.sql.column_origins import ANY_COLUMN

MOST_STEPS_STILL, MOST_STEPS_DRAWN = 20, 60
ACCENT = "#0969da"
_MENTIONED = "names the table in a script or a check"


@dataclass(frozen=True)
class LineageStep:
    sources: tuple[str, ...]
    job: str
    targets: tuple[str, ...]
    expression: str = ""

    def __str__(self) -> str:
        parts = (", ".join(self.sources), f"[{self.job}]", ", ".join(self.targets))
        is_copy = not self.expression or any(s.endswith(f".{self.expression.lower()}") for s in self.sources)
        return " -> ".join(filter(None, parts)) + ("" if is_copy else f" = {' '.join(self.expression.split())}")


@dataclass(frozen=True)
class Impact:
    job: str
    reads: str
    effect: str


@dataclass(frozen=True, repr=False)
class Lineage(Result):
    subject: str
    upstream: Sequence[LineageStep]
    downstream: Sequence[LineageStep] = ()
    impacts: Sequence[Impact] = ()
    problems: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        steps = {"upstream": self.upstream, "downstream": self.downstream} if self.subject else {"steps": self.upstream}
        found = {key: [vars(step) for step in listed] for key, listed in steps.items()}
        about = {"subject": self.subject, "impacts": list(map(asdict, self.impacts))} if self.subject else {}
        return about | found | {"not_followed": dict(self.problems)}

    def blocks(self) -> Iterable[Block]:
        steps = list(dict.fromkeys([*self.upstream, *self.downstream]))
        yield Heading(f"Lineage of {self.subject or 'the home'}", detail=counted(len({s.job for s in steps}), "job"))
        sections = {"Comes from": self.upstream, "Feeds": self.downstream} if self.subject else {"Jobs": steps}
        text = "\n".join(f"{title}:\n" + "\n".join(f"  {s}" for s in part) for title, part in sections.items() if part)
        if steps:
            still = draw_steps(steps, self.subject, text) if len(steps) <= MOST_STEPS_DRAWN else Paragraph(text)
            is_legible = isinstance(still, Picture) and len(steps) <= MOST_STEPS_STILL
            yield still if is_legible else _network(steps, self.subject, still)
        if self.impacts:
            yield Grid.of(list(map(asdict, self.impacts)), "What breaks if it changes")
        elif self.subject:
            yield Paragraph("No job is known to depend on it.")
        if self.problems:
            yield Grid(["job", "why"], list(self.problems.items()), "Not followed")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        is_large = any(isinstance(block, Network) for block in self.blocks())
        return FORMS.load("overview").graph_view(self) if is_large else {}


def trace(graph: Graph, name: str | None) -> Lineage:
    if name is None:
        return Lineage("", list(map(step_of, graph.upstream(graph.processes))), problems=graph.problems)
    wanted = name.replace("`", "").lower()
    if table := _table_named(graph, wanted):
        return _of_table(graph, table)
    table_name, _, column = wanted.rpartition(".")
    if table := _table_named(graph, table_name):
        return _ColumnTrace(graph, TableColumn(table, column)).lineage()
    tables = [node.name.rpartition(".")[2] for node in graph.nodes if node.dataset.kind == "table"]
    cure = nearest(wanted, tables, otherwise=nearest(table_name or wanted, tables))
    raise UsageError(f"No job reads or writes '{name}'.", cure=cure)


def _table_named(graph: Graph, name: str) -> Node | None:
    def is_named(node: Node) -> bool:
        separator = "." if node.dataset.kind == "table" else ":"
        return f"{separator}{node.name.lower()}".endswith(f"{separator}{name}")

    found = list(dict.fromkeys(filter(is_named, graph.nodes)))
    if len(found) > 1:
        raise UsageError(f"'{name}' could be {listing(found)}.", cure="Give more of its name.")
    return found[0] if found else None


def step_of(process: Process) -> LineageStep:
    return LineageStep(tuple(map(str, process.inputs)), process.name, tuple(map(str, process.outputs)))


def _of_table(graph: Graph, table: Node) -> Lineage:
    fed = graph.downstream(graph.readers[table])
    affected = {table, *(node for process in fed for node in process.outputs)}
    impacts = [
        Impact(
            process.name,
            ", ".join(str(node) for node in process.inputs if node in affected),
            f"writes {listing(process.outputs)}" if process.outputs else f"a {process.job.job.type} job",
        )
        for process in fed
    ]
    for node in sorted(affected & graph.mentions.keys(), key=str):
        impacts += (Impact(process.name, str(node), _MENTIONED) for process in graph.mentions[node])
    feeding = graph.upstream(graph.writers[table])
    return Lineage(table.name, list(map(step_of, feeding)), list(map(step_of, fed)), impacts, graph.problems)


class _ColumnTrace:
    def __init__(self, graph: Graph, subject: TableColumn) -> None:
        self._graph, self._subject, self._flows = graph, subject, ColumnLineage(graph)
        self._flows.prepare([*graph.writers[subject.table], *graph.downstream(graph.readers[subject.table])])

    def lineage(self) -> Lineage:
        subject = self._subject
        known = self._flows.columns_of(subject.table)
        feeding = depth_first([subject], lambda f: (source for _, sources, _ in self._writers(f) for source in sources))
        upstream = [
            LineageStep(tuple(map(str, sources)), job, (str(column),), with_references(sql))
            for column in feeding
            for job, sources, sql in self._writers(column)
        ]
        fed = depth_first([subject], lambda f: (target for _, targets, _ in self._readers(f) for target in targets))
        uses = [(column, *use) for column in reversed(fed) for use in self._readers(column)]
        if known is not None and subject.column not in map(str.lower, known) and not uses:
            raise UsageError(f"{subject.table} has no column '{subject.column}'.", cure=nearest(subject.column, known))
        downstream = [LineageStep((str(column),), job, tuple(map(str, targets))) for column, job, targets, _ in uses]
        impacts = [Impact(job, str(column), effect) for column, job, _, effect in uses]
        for table in dict.fromkeys(column.table for column in reversed(fed)):
            impacts += (Impact(process.name, str(table), _MENTIONED) for process in self._graph.mentions.get(table, ()))
        return Lineage(str(subject), upstream, downstream, impacts, self._graph.problems)

    def _writers(self, column: TableColumn) -> Iterator[tuple[str, list[TableColumn], str]]:
        for process in self._graph.writers[column.table]:
            flow = self._flows[process]
            if flow.target == column.table and (mapping := flow.sources_of(column.column)):
                yield process.name, sorted(mapping.sources, key=str), mapping.sql
            elif not flow.is_followed or flow.target != column.table:  # Such as the job's reject table.
                yield process.name, [], ""

    def _readers(self, column: TableColumn) -> Iterator[tuple[str, list[TableColumn], str]]:
        for process in self._graph.readers[column.table]:
            flow = self._flows[process]
            targets = [TableColumn(flow.target, name) for name in flow.filled_from(column)] if flow.target else []
            effects = [f"fills {listing(targets)}"] if targets else []
            if {column, TableColumn(column.table, ANY_COLUMN)} & flow.filtering:
                effects.append(f"decides the rows of {flow.target}" if flow.target else "decides the rows")
            if not effects and column in flow.named:
                effects.append("names it in its SQL")
            if not effects and not flow.is_followed:
                effects.append("reads the table, and may use it")
            if effects:
                yield process.name, targets, "; ".join(effects)


def _network(steps: Sequence[LineageStep], subject: str, still: Picture | Paragraph) -> Network:
    names = dict.fromkeys(name for step in steps for name in (*step.sources, *step.targets))
    nodes = [{"id": name, "label": name, "detail": "", "kind": "table"} for name in names]
    links: list[tuple[str, str]] = []
    for number, step in enumerate(steps):
        nodes.append({"id": (job := f"step {number}"), "label": step.job, "detail": step.expression, "kind": "job"})
        links += [*((source, job) for source in step.sources), *((job, target) for target in step.targets)]
    return Network(nodes, links, subject, still)


def draw_steps(steps: Sequence[LineageStep], subject: str, text: str) -> Picture | Paragraph:
    """Draws `steps`, given in dependency order. Each has its own box, since one job may fill several columns."""
    names = {name for step in steps for name in (*step.sources, *step.targets)}
    boxes = {name: GraphBox(name) for name in names} | {subject: GraphBox(subject, colour=ACCENT, is_solid=True)}
    ranks: dict[GraphBox, int] = {}
    arrows: list[Arrow] = []
    for step in steps:
        job, sources = (
            GraphBox(step.job, step.expression, ACCENT, is_round=True),
            [boxes[name] for name in step.sources],
        )
        rank = max((ranks[source] for source in sources if source in ranks), default=0) + 1
        ranks |= {source: rank - 1 for source in sources if source not in ranks} | {job: rank}
        arrows += ((source, job) for source in sources)
        for target in (boxes[name] for name in step.targets if name not in step.sources):
            if not any(start is target for start, _ in arrows):
                ranks[target] = max(ranks.get(target, 0), rank + 1)
            arrows.append((job, target))
    return draw_graph(ranks, arrows, "Lineage", text)
