"""The files, tables and columns that an editor can offer. Only this machine's disk is read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.offline_home import Inspector, lacks_values, with_references
from guzzle_magic.plugins.datastores import Datastore, DeltaCatalog, Downloads, HoldsTables, TakesSnapshots
from guzzle_magic.plugins.external import TaskRunner
from guzzle_magic.sql.column_origins import Tracer

MOST_PATHS = 200
DEEPEST_FOLDER = 3


@dataclass(frozen=True)
class KnownNames:
    traits: Sequence[str] | None = None
    """What the endpoint holds or does. None if its file cannot be found or read."""
    paths: Sequence[str] = ()
    tables: dict[str, list[str]] = field(default_factory=dict)
    """Every table, with its columns if the code mentions it."""
    columns: Sequence[str] = ()
    """Those of the table or query that was given."""


def known_names(inspector: Inspector, endpoint: str, code: str) -> KnownNames:
    if (datastore := inspector.datastore(endpoint)) is None:
        return KnownNames()

    def columns_of(table: str) -> list[str] | None:
        return [column.name for column in schema] if (schema := inspector.schema(endpoint, table)) else None

    code = inspector.parameters({}).substitute(code)
    words, output = set(re.findall(r"\w+", code.lower())), []
    tables = {name: (name.lower() in words and columns_of(name)) or [] for name in _local_tables(datastore)}
    with suppress(GuzzleError):  # It is still being typed.
        tracer = Tracer(columns_of)
        query = code if re.search(r"\s", code.strip()) else f"SELECT * FROM {code}"
        output = [with_references(column.name) for column in tracer.expanded(tracer.query(query)).columns]
    folder = str(getattr(datastore, "path", "")) if datastore.holds_files else ""
    files = list(islice(_files_in(Path(folder)), MOST_PATHS)) if folder and not lacks_values(folder) else []
    return KnownNames(list(_traits_of(datastore)), files, tables, output)


def known_folders(root: Path) -> KnownNames:
    """The home's own folders, for an endpoint's path."""
    return KnownNames(paths=[folder.as_posix() for folder, _ in islice(_walk(root, skipped="conf"), 1, MOST_PATHS)])


def known_paths(endings: Sequence[str]) -> KnownNames:
    """What lies below the working folder, for a command's argument. The ending `/` stands for folders."""

    def matching() -> Iterator[str]:
        for folder, names in islice(_walk(Path.cwd(), skipped="conf"), MOST_PATHS):
            if "/" in endings and folder.parts:
                yield folder.as_posix()
            wanted = (name for name in sorted(names) if name.lower().endswith(tuple(endings)) and name[0] not in ".~")
            yield from ((folder / name).as_posix() for name in wanted)

    return KnownNames(paths=list(islice(matching(), MOST_PATHS)))


def _traits_of(datastore: Datastore) -> Iterator[str]:
    if datastore.holds_files:
        yield "files"
    kinds = {"tables": HoldsTables, "service": Downloads, "database": TakesSnapshots}
    yield from (trait for trait, protocol in kinds.items() if isinstance(datastore, protocol))
    if isinstance(datastore, TaskRunner):
        yield from ("task", *(f"task.{key}" for key in datastore.task_keys))


def _local_tables(datastore: Datastore) -> list[str]:
    return datastore.locate(["_"]).neighbours() if isinstance(datastore, DeltaCatalog) else []


def _files_in(root: Path) -> Iterator[str]:
    for folder, names in _walk(root):
        yield from ((folder / name).as_posix() for name in sorted(names) if not name.startswith("."))


def _walk(root: Path, skipped: str = "") -> Iterator[tuple[Path, list[str]]]:
    """Each folder, named from the root, with its files. Hidden folders and Delta tables are left out."""
    for parent, folders, files in os.walk(root):
        folder = Path(parent).relative_to(root)
        if "_delta_log" not in folders:
            yield folder, files
        is_last = "_delta_log" in folders or len(folder.parts) == DEEPEST_FOLDER
        folders[:] = [] if is_last else sorted(name for name in folders if name[0] not in "._" and name != skipped)
