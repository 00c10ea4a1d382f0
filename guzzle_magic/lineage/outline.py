"""What each job reads and writes, cached, so that a large home is drawn without parsing its jobs."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.build.definition_cache import own_key, read_cache, shared_key
from guzzle_magic.repository.digests import digest

if TYPE_CHECKING:
    from guzzle_magic.lineage.graph import Graph, Node

DatasetFields = Mapping[str, str]
"""A table or files: the `address`, the `title` that lineage gives it, and its `endpoint`, `name` and `kind`."""


@dataclass(frozen=True)
class JobOutline:
    name: str
    job: str
    """The name of the job's file. It differs from `name` for a mirror's table."""
    folder: str
    type: str
    description: str
    reads: list[DatasetFields]
    writes: list[DatasetFields]
    mistake: str = ""


def read_outlines(home: Home, arguments: Mapping[str, str]) -> list[JobOutline]:
    cache = home.state_folder / "outlines" / f"{digest(dict(arguments))}.json"
    shared, cached, top = shared_key(home), read_cache(cache), home.root / Folder.JOB.value
    entries: dict[str, Any] = {}
    parents: set[str] = set()
    graph = None
    with ExitStack() as resources:
        for name, path in home.files(Folder.JOB).items():
            folder, key = "/".join(path.parts[len(top.parts) : -1]), None
            with suppress(GuzzleError):
                key = f"{shared} {own_key(home, name, path, parents)} {folder}"
            entry = cached.get(name)
            # A mirror's tables come from the repository.
            if not (key and entry and entry[0] == key) or entry[1][0]["type"] == "mirror":
                graph = graph or _empty_graph(home, arguments, resources)
                entry = [key, list(map(vars, _outlines(graph, name, folder)))]
            entries[name] = entry
    if home.state_folder.is_dir() and entries != cached:
        with suppress(GuzzleError, OSError):  # A read-only home is only slower.
            home.write(cache, json.dumps(entries))
    outlines = (JobOutline(**fields) for _, listed in entries.values() for fields in listed)
    # A job that others import need not be whole.
    return [outline for outline in outlines if not (outline.mistake and outline.job in parents)]


def _empty_graph(home: Home, arguments: Mapping[str, str], resources: ExitStack) -> Graph:
    from guzzle_magic.lineage.graph import Graph
    from guzzle_magic.orchestration.offline_home import Inspector

    return Graph(resources.enter_context(Inspector.open(home, arguments)), ())


def _outlines(graph: Graph, name: str, folder: str) -> Iterator[JobOutline]:
    from guzzle_magic.orchestration.offline_home import with_references

    def fields(node: Node) -> DatasetFields:
        named = {key: with_references(text) for key, text in vars(node.dataset).items()}
        return {"address": digest(node.address), "title": node.name, **named}

    if not (processes := graph.add(name, {})):
        yield JobOutline(name, name, folder, "", "", [], [], graph.problems[name])
    for process in processes:
        about, is_part = process.job.job, process.name != name
        reads, writes = (list(map(fields, side)) for side in (process.inputs, process.outputs))
        type_, description = "mirror" if is_part else about.type.lower(), with_references(about.description)
        yield JobOutline(process.name, name, name if is_part else folder, type_, description, reads, writes)
