"""Finds where a home's files name a job, a group, an endpoint, a compute or an environment.

It reads the text, not the models, so that a file with mistakes is found too and only the name itself is rewritten.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.config.code_files import CODE_SUFFIXES, header_of
from guzzle_magic.config.documents import parse_document, read_text
from guzzle_magic.config.home import Home
from guzzle_magic.errors import GuzzleError

# Where in a value the name stands. `{}` is the name.
_WHOLE, _SELECTOR, _IN_LIST, _BEFORE_TABLE = r"^{}$", r"^\+?{}\+?$", r"(?:^|,)\s*{}\s*(?=,|$)", r"^{}/"
_STARTERS = (("schedule", "{}"), ("databricks_jobs", "schedules.{}"), ("settings", "notify.deadlines.{}"))
_PLACES: dict[str, list[tuple[str, str, str]]] = {
    "job": [
        *((kind, key.format("job"), _WHOLE) for kind, key in _STARTERS),
        *(("job", key, _WHOLE) for key in ("import", "import.parent")),
        *(("job_group", key, _SELECTOR) for key in ("jobs", "jobs:", "jobs.*.depends_on", "jobs.*.depends_on.job")),
        *((kind, "job", _WHOLE) for kind in ("upload_template", "job_tests")),
        ("settings", "notify.names", _WHOLE),
    ],
    "job_group": [
        *((kind, key.format("job_group"), _WHOLE) for kind, key in _STARTERS),
        ("contexts", "*.job_groups", _IN_LIST),
        ("settings", "notify.names", _WHOLE),
    ],
    "endpoint": [
        *((kind, "*.endpoint", _WHOLE) for kind in ("job", "job_group")),
        *(("job", key, _BEFORE_TABLE) for key in ("reads", "source.reads")),
        *(("job_tests", key, _BEFORE_TABLE) for key in ("*.given:", "*.expect:")),
        ("environment", "endpoint_mapping[:.]*", _WHOLE),
        ("settings", "default_endpoint", _WHOLE),
    ],
    "compute": [("settings", "default_spark", _WHOLE), ("*", "*guzzle.spark.name", _WHOLE)],
    "environment": [
        *(("settings", key, _WHOLE) for key in ("default_environment", "notify.environments")),
        *((kind, "*environment", _WHOLE) for kind in ("schedule", "databricks_jobs")),
        ("environment", "defer", _WHOLE),
    ],
}
"""For each kind of name: the kind of file, the key without list positions, and the place in its value.

A key that ends with a colon stands for the keys of that section.
"""


@dataclass(frozen=True, order=True)
class Reference:
    path: Path
    start: int
    """Where the name starts in the file's text."""
    line: int
    key: str


def references_to(home: Home, kind: str, name: str) -> tuple[list[Reference], list[str]]:
    """The references, and the files that hold the name but cannot be read."""
    found: set[Reference] = set()
    unreadable = []
    for file_kind, path in _files(home):
        try:
            if name.encode() in path.read_bytes():
                found.update(_in_file(file_kind, path, read_text(path, home.relative(path)), kind, name))
        except (GuzzleError, OSError):
            unreadable.append(home.relative(path))
    return sorted(found), unreadable


def _files(home: Home) -> Iterator[tuple[str, Path]]:
    for kind in KINDS.values():
        paths = home.files(kind.folder).values() if kind.folder else [kind.path(home, "")]
        yield from ((kind.name, path) for path in paths if path.is_file())
    yield from (("function", path) for path in home.function_files)


def _in_file(file_kind: str, path: Path, text: str, kind: str, name: str) -> Iterator[Reference]:
    def at(start: int, key: str) -> Reference:
        return Reference(path, start, text.count("\n", 0, start) + 1, key)

    if kind == "endpoint":
        parameters = re.finditer(rf"\$\{{[^}}]*?\bendpoint\.({re.escape(name)})\.", text)
        yield from (at(found.start(1), "${endpoint}") for found in parameters)
    settings = header_of(text, path.name)[0] if path.suffix in CODE_SUFFIXES else text
    with suppress(yaml.YAMLError):
        parse_document(settings, path.name)  # It refuses what is not YAML, or expands without end.
        scalars = list(_scalars(yaml.compose(settings, Loader=yaml.BaseLoader), ""))
        # In a group, an entry's id outranks a job of the same name.
        is_an_id = any(fnmatchcase(key, "jobs.*.id") and node.value == name for key, node in scalars)
        places = [(key, place) for where, key, place in _PLACES.get(kind, ()) if fnmatchcase(file_kind, where)]
        for key, node in scalars:
            quote = bool(node.style)
            written = text[node.start_mark.index + quote : node.end_mark.index - quote]
            for wanted, place in places:
                if fnmatchcase(key, wanted) and not (is_an_id and ".depends_on" in key):
                    for found in re.finditer(place.format(f"({re.escape(name)})"), written):
                        yield at(node.start_mark.index + quote + found.start(1), key.rstrip(":"))


def _scalars(node: yaml.Node | None, key: str) -> Iterator[tuple[str, yaml.ScalarNode]]:
    if isinstance(node, yaml.ScalarNode):
        yield key, node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item, key)
    elif node:
        for name, value in node.value:
            yield from _scalars(name, f"{key}:")
            yield from _scalars(value, key if name.value == "<<" else f"{key}.{name.value}".lstrip("."))
