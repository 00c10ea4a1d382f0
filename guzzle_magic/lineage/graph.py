"""Table lineage: the home's jobs, joined by what they read and write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from guzzle_magic.config.home import Folder
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset, Job, tables_named
from guzzle_magic.jobs.mirror.job import MirrorJob
from guzzle_magic.orchestration.offline_home import Inspector, with_references
from guzzle_magic.plugins.datastores import HasAddresses, HasDatabase
from guzzle_magic.sql.parsing import split_statements, tables_in

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    """A table or a set of files. Two endpoints that lead to one table give equal nodes."""

    address: str
    name: str = field(compare=False)
    """`endpoint.database.table` in lower case, or `endpoint:pattern`."""
    dataset: Dataset = field(compare=False)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Process:
    name: str
    job: Job
    inputs: Sequence[Node]
    outputs: Sequence[Node]
    file: str
    """The name of the job's file. It differs from `name` for a mirror's table."""
    open_operation: str = ""
    """Set if the target's operation is a parameter without a value: the operation as written."""


class Graph:
    def __init__(self, inspector: Inspector, names: Iterable[str] | None = None) -> None:
        self.inspector = inspector
        self.processes: list[Process] = []
        self.problems: dict[str, str] = {}
        """By job, why its lineage is missing or incomplete."""
        self.writers: dict[Node, list[Process]] = defaultdict(list)
        self.readers: dict[Node, list[Process]] = defaultdict(list)
        self._nodes: dict[Dataset, Node] = {}
        for name in inspector.home.files(Folder.JOB) if names is None else names:
            self.add(name, {})

    def add(self, name: str, parameters: Mapping[str, str]) -> list[Process]:
        """A job is one process. A mirror is one for each table, once it has copied any."""
        try:
            job, open_operation = self.inspector.job_with_any_operation(name, parameters)
            tables = self._table_jobs(name, job) if isinstance(job, MirrorJob) else {}
        except GuzzleError as error:
            self.problems[name] = with_references(str(error).splitlines()[0])
            return []
        return [self._add_process(own, part, name, open_operation) for own, part in (tables or {name: job}).items()]

    def _add_process(self, name: str, job: Job, file: str, open_operation: str) -> Process:
        inputs, outputs = (list(dict.fromkeys(map(self.node, side))) for side in (job.reads(), job.writes()))
        self.processes.append(process := Process(name, job, inputs, outputs, file, open_operation))
        for nodes, index in ((inputs, self.readers), (outputs, self.writers)):
            for node in nodes:
                index[node].append(process)
        if not inputs:
            self._note_unparsed_sql(name, job)
        return process

    def _table_jobs(self, name: str, mirror: MirrorJob) -> dict[str, Job]:
        from guzzle_magic.jobs.mirror.table_job import TableJob, copied_tables, run_name
        from guzzle_magic.repository.opening import open_repository

        home = self.inspector.home
        copied = copied_tables(open_repository(home, create=False), home.state_name(name), None)
        return {run_name(name, table): TableJob.of(mirror, table) for table in filter(mirror.source.selects, copied)}

    def _note_unparsed_sql(self, name: str, job: Job) -> None:
        for text in job.sql_texts():
            if text.endpoint and not text.is_script and text.key[-1] != "filter":
                try:
                    tables_in(text.sql)
                except GuzzleError as error:
                    self.problems[name] = with_references(f"{error.what} List its tables in table_dependency.")

    def node(self, dataset: Dataset) -> Node:
        if dataset not in self._nodes:
            self._nodes[dataset] = self._locate(dataset)
        return self._nodes[dataset]

    @cached_property
    def mentions(self) -> dict[Node, list[Process]]:
        """By table, the jobs that use it only in a check or in pre or post SQL."""
        mentions: dict[Node, list[Process]] = {}
        for process in self.processes:
            job = process.job
            named = list(job.needs()) if job.checks else []
            for text in job.sql_texts():
                for statement in split_statements(text.sql) if text.is_script else ():
                    tables = (name for name in tables_named(statement) if name.lower() not in job.temporary_names())
                    named += (Dataset(str(text.endpoint), name) for name in tables)
            for node in {*map(self.node, named)} - {*process.inputs, *process.outputs}:
                mentions.setdefault(node, []).append(process)
        return mentions

    @property
    def nodes(self) -> list[Node]:
        return [*self.mentions, *self._nodes.values()]

    def upstream(self, processes: Iterable[Process]) -> list[Process]:
        """The processes and everything upstream of them, in dependency order."""
        return depth_first(processes, lambda process: (w for node in process.inputs for w in self.writers[node]))

    def downstream(self, processes: Iterable[Process]) -> list[Process]:
        """The processes and everything downstream of them, in dependency order."""
        fed = depth_first([*processes][::-1], lambda p: [r for node in p.outputs for r in self.readers[node]][::-1])
        return fed[::-1]

    def _locate(self, dataset: Dataset) -> Node:
        if dataset.kind == "files":
            name = with_references(f"{dataset.endpoint}:{dataset.name}")
            return Node(name, name, dataset)
        table, address = dataset.name.replace("`", ""), ""
        if datastore := self.inspector.datastore(dataset.endpoint):
            with suppress(GuzzleError):
                table = table if "." in table else f"{datastore.require(HasDatabase).database_name()}.{table}"
                address = datastore.require(HasAddresses).address(dataset.name)
        name = with_references(f"{dataset.endpoint}.{table}".lower())
        return Node(address or name, name, dataset)


def depth_first(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The reachable items, each after its neighbours except in a cycle. Iterative, since chains may be long."""
    finished: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(starts)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(neighbours(item)))
                break
        else:
            pending.pop()
            if path:
                finished.append(path.pop())
    return finished
