"""Reads every job's `Definition`, from a cache where its file is unchanged, so that an idle build parses no SQL."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.imports import with_imports
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.build.definitions import Definition, job_parameters, value_digests
from guzzle_magic.repository.digests import digest
from guzzle_magic.runtime.scope import Scope


@dataclass
class Definitions:
    jobs: dict[str, Definition] = field(default_factory=dict)
    problems: dict[str, GuzzleError] = field(default_factory=dict)
    """Of the jobs that cannot be read."""
    parents: set[str] = field(default_factory=set)
    """The jobs that others import, which need not be whole."""


def read_definitions(scope: Scope) -> Definitions:
    home, found = scope.home, Definitions()
    cache = home.state_folder / "build" / f"{digest(scope.environment_name)}.json"
    shared, cached, entries = shared_key(home), read_cache(cache), {}
    for name, path in home.files(Folder.JOB).items():
        parameters = job_parameters(scope, name)
        try:
            key = f"{shared} {own_key(home, name, path, found.parents)}"
            if (definition := _still_valid(cached.get(name), key, parameters)) is None:
                from guzzle_magic.orchestration.build.inspection import inspect_job

                definition = inspect_job(scope, name, parameters)
            found.jobs[name], entries[name] = definition, [key, vars(definition)]
        except GuzzleError as error:
            found.problems[name] = error
    if home.state_folder.is_dir() and _versions(entries) != _versions(cached):
        with suppress(GuzzleError, OSError):  # A read-only home is only slower.
            home.write(cache, json.dumps(entries))
    return found


def _still_valid(entry: Any, key: str, parameters: Parameters) -> Definition | None:
    if not entry or entry[0] != key:
        return None
    definition = Definition.from_json(entry[1])
    return definition if value_digests(parameters, list(definition.parameters)) == definition.parameters else None


def _versions(entries: Mapping[str, Any]) -> dict[str, object]:
    return {name: (key, stored["parameters"]) for name, (key, stored) in entries.items()}


def read_cache(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return {}


def shared_key(home: Home) -> str:
    """Covers the release, and each file beside its own that can change how a job is read."""
    folders = (Folder.LOGICAL_ENDPOINT, Folder.PHYSICAL_ENDPOINT, Folder.ENVIRONMENT)
    paths = [*home.function_files, *(path for folder in folders for path in home.files(folder).values())]
    paths += home.root.glob("conf/guzzle.yml")
    return digest([version("guzzle-magic"), *([path.name, _checksum(_bytes_of(path))] for path in paths)])


def own_key(home: Home, name: str, path: Path, parents: set[str]) -> str:
    def parent_document(parent: str) -> Any:
        parents.add(parent)
        return home.document(Folder.JOB, parent)

    content = _bytes_of(path)
    if b"import" in content:
        content += json.dumps(with_imports(home.read(path), parent_document, (name,))).encode()
    return f"{path.suffix} {_checksum(content)}"


def _bytes_of(path: Path) -> bytes:
    with suppress(OSError):  # Reading it as a job then says why.
        return path.read_bytes()
    return b""


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
