"""The dependencies between a group's jobs, including those derived from what they read and write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.orchestration.group_file import RunCondition
from guzzle_magic.plugins.datastores import HasAddresses
from guzzle_magic.repository.records import Status
from guzzle_magic.runtime.scope import Scope


@dataclass(frozen=True)
class Edge:
    """The step `target` waits for the step `source`. Both are labels."""

    source: str
    target: str
    when: RunCondition = RunCondition.SUCCESS_WARNING
    reason: str = "depends_on"

    def is_satisfied_by(self, status: Status) -> bool:
        if self.when is RunCondition.COMPLETED:
            return status.is_done or status.is_failure
        return status.is_done if self.when is RunCondition.SUCCESS_WARNING else status.is_failure


@dataclass(frozen=True)
class Access:
    """The datasets that a step reads and writes, as {address: name to show}."""

    reads: Mapping[str, str]
    writes: Mapping[str, str]


def derived_edges(access: Mapping[str, Access], explicit: Collection[Edge]) -> list[Edge]:
    """Readers wait for writers, and writers of one dataset run in list order. An explicit edge overrides both."""
    joined = {frozenset((edge.source, edge.target)) for edge in explicit}
    edges = {(e.source, e.target): e for e in _data_edges(access) if frozenset((e.source, e.target)) not in joined}
    return list(edges.values())


def _data_edges(access: Mapping[str, Access]) -> Iterator[Edge]:
    writers: dict[str, list[str]] = defaultdict(list)
    for label, datasets in access.items():
        for address in datasets.writes:
            writers[address].append(label)
    for address, labels in writers.items():
        for first, second in pairwise(labels):
            yield Edge(first, second, reason=f"both write {access[second].writes[address]}")
    patterns = list(filter(_is_pattern, writers))  # A mirror knows its tables only once it runs.
    for label, datasets in access.items():
        for address, name in datasets.reads.items():
            candidates = writers if _is_pattern(address) else [address, *patterns]
            for written in (written for written in candidates if overlap(written, address)):
                if written not in datasets.writes:
                    yield from (Edge(writer, label, reason=f"reads {name}") for writer in writers.get(written, ()))


def overlap(address: str, other: str) -> bool:
    """Whether two addresses, of which one may be a pattern, can name the same table or file."""
    return address == other or any(
        _is_pattern(b) and fnmatchcase(a, b) for a, b in [(address, other), (other, address)]
    )


def _is_pattern(address: str) -> bool:
    return any(wildcard in address for wildcard in "*?[")


def refuse_cycles(edges: Sequence[Edge], where: str) -> None:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for edge in edges:
        sorter.add(edge.target, edge.source)
    try:
        sorter.prepare()
    except CycleError as error:
        reasons = {(edge.source, edge.target): edge.reason for edge in edges}
        links = (
            f"{target} waits for {source} ({reasons[source, target]})" for source, target in pairwise(error.args[1])
        )
        raise ConfigError(
            f"The jobs wait for each other in a cycle, so none was started: {'; '.join(links)}.",
            where=where,
            cure="Change a `depends_on`, which outranks what the SQL implies, or move a job to another group.",
        ) from error


def address_in(scope: Scope, endpoint: str, name: str, kind: str) -> str:
    """Identifies a dataset, whichever endpoint or spelling a job uses for it."""
    if kind == "table":
        with suppress(GuzzleError):  # Lineage that is declared by hand may name any endpoint.
            return scope.home.relative(scope.datastore(endpoint).require(HasAddresses).address(name))
    return f"{scope.physical_endpoint(endpoint)}:{name}"
