"""Answers `lineage`: where a table or column comes from, and what breaks if it changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from guzzle_magic.display.results import Block, Grid, Heading, Paragraph, Result
from guzzle_magic.errors import UsageError, counted, listing, nearest
from guzzle_magic.lineage.columns import Field, Flows
from guzzle_magic.lineage.graph import Graph, Node, Process, depth_first
from guzzle_magic.lineage.steps import Step, draw_steps
from guzzle_magic.orchestration.offline_home import with_references
from guzzle_magic.sql.column_origins import ANY_COLUMN

MOST_STEPS_DRAWN = 60
_MENTIONED = "names the table in a script or a check"


@dataclass(frozen=True)
class Impact:
    job: str
    reads: str
    effect: str


@dataclass(frozen=True, repr=False)
class Lineage(Result):
    subject: str
    upstream: Sequence[Step]
    downstream: Sequence[Step] = ()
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
            yield draw_steps(steps, self.subject, text) if len(steps) <= MOST_STEPS_DRAWN else Paragraph(text)
        if self.impacts:
            yield Grid.of(list(map(asdict, self.impacts)), "What breaks if it changes")
        elif self.subject:
            yield Paragraph("No job is known to depend on it.")
        if self.problems:
            yield Grid(["job", "why"], list(self.problems.items()), "Not followed")


def trace(graph: Graph, name: str | None) -> Lineage:
    if name is None:
        return Lineage("", list(map(_step, graph.upstream(graph.processes))), problems=graph.problems)
    wanted = name.replace("`", "").lower()
    if table := _table_named(graph, wanted):
        return _of_table(graph, table)
    table_name, _, column = wanted.rpartition(".")
    if table := _table_named(graph, table_name):
        return _ColumnTrace(graph, Field(table, column)).lineage()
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


def _step(process: Process) -> Step:
    return Step(tuple(map(str, process.inputs)), process.name, tuple(map(str, process.outputs)))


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
    return Lineage(table.name, list(map(_step, feeding)), list(map(_step, fed)), impacts, graph.problems)


class _ColumnTrace:
    def __init__(self, graph: Graph, subject: Field) -> None:
        self._graph, self._subject, self._flows = graph, subject, Flows(graph)
        self._flows.prepare([*graph.writers[subject.table], *graph.downstream(graph.readers[subject.table])])

    def lineage(self) -> Lineage:
        subject = self._subject
        known = self._flows.columns_of(subject.table)
        feeding = depth_first([subject], lambda f: (source for _, sources, _ in self._fillers(f) for source in sources))
        upstream = [
            Step(tuple(map(str, sources)), job, (str(column),), with_references(sql))
            for column in feeding
            for job, sources, sql in self._fillers(column)
        ]
        fed = depth_first([subject], lambda f: (target for _, targets, _ in self._users(f) for target in targets))
        uses = [(column, *use) for column in reversed(fed) for use in self._users(column)]
        if known is not None and subject.column not in map(str.lower, known) and not uses:
            raise UsageError(f"{subject.table} has no column '{subject.column}'.", cure=nearest(subject.column, known))
        downstream = [Step((str(column),), job, tuple(map(str, targets))) for column, job, targets, _ in uses]
        impacts = [Impact(job, str(column), effect) for column, job, _, effect in uses]
        for table in dict.fromkeys(column.table for column in reversed(fed)):
            impacts += (Impact(process.name, str(table), _MENTIONED) for process in self._graph.mentions.get(table, ()))
        return Lineage(str(subject), upstream, downstream, impacts, self._graph.problems)

    def _fillers(self, column: Field) -> Iterator[tuple[str, list[Field], str]]:
        for process in self._graph.writers[column.table]:
            flow = self._flows[process]
            if flow.target == column.table and (filling := flow.sources_of(column.column)):
                yield process.name, sorted(filling.sources, key=str), filling.sql
            elif not flow.is_followed or flow.target != column.table:  # The latter for its reject table.
                yield process.name, [], ""

    def _users(self, column: Field) -> Iterator[tuple[str, list[Field], str]]:
        for process in self._graph.readers[column.table]:
            flow = self._flows[process]
            targets = [Field(flow.target, name) for name in flow.filled_from(column)] if flow.target else []
            effects = [f"fills {listing(targets)}"] if targets else []
            if {column, Field(column.table, ANY_COLUMN)} & flow.steering:
                effects.append(f"decides the rows of {flow.target}" if flow.target else "decides the rows")
            if not effects and column in flow.named:
                effects.append("names it in its SQL")
            if not effects and not flow.is_followed:
                effects.append("reads the table, and may use it")
            if effects:
                yield process.name, targets, "; ".join(effects)
