"""What a job's last run found, and the quick test of whether all is still so. None of this opens an engine.

The record lies in the state of the job's load, so it follows the table through `undo` and RESTORE.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.build.definitions import Definition, Resource
from guzzle_magic.plugins.datastores import Datastore, HasAddresses, HoldsFiles
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import BUILD_RECORD, Load
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.sql.quoting import name_parts, table_text

_IDENTIFYING_BYTES = 4096
"""The start of a commit's log entry holds a time or a random name."""


@dataclass(frozen=True)
class Observation:
    """One state of a table, or of the files that match a pattern."""

    mark: str
    """Equal marks and versions mean equal rows. Unequal ones mean that the rows have to be compared."""
    version: int = -1
    columns: Sequence[str] = ()
    """Those that `checksum` covers, each with its type."""
    checksum: str = ""

    def is_at(self, other: Observation | None) -> bool:
        return other is not None and (self.mark, self.version) == (other.mark, other.version)


@dataclass(frozen=True)
class BuildRecord:
    definition: str
    parameters: Mapping[str, str]
    inputs: Mapping[str, Observation]
    table: Observation | None = None
    """The job's own table, once the whole run has succeeded."""
    first_definition: str = ""
    """Set where the table holds rows that an earlier definition made."""
    descriptions: str = ""

    @classmethod
    def of(cls, load: Load | None) -> BuildRecord | None:
        stored: Any = load.state.get(BUILD_RECORD) if load else None
        if not stored:
            return None
        inputs = {key: Observation(**one) for key, one in stored["inputs"].items()}
        return cls(**stored | {"inputs": inputs, "table": stored["table"] and Observation(**stored["table"])})

    def stored_in(self, load: Load) -> Load:
        return replace(load, state={**load.state, BUILD_RECORD: asdict(self)})

    def matches(self, job: Definition, inputs: Mapping[str, Observation | None], table: Observation | None) -> bool:
        return (
            self.definition == job.digest
            and self.table is not None
            and self.table.is_at(table)
            and self.inputs.keys() == inputs.keys()
            and all(one.is_at(inputs[key]) for key, one in self.inputs.items())
        )


@dataclass(frozen=True)
class InputChange:
    """The first input that has changed for an overwrite whose definition has not."""

    table: Resource
    last: BuildRecord
    now: BuildRecord

    def versions_of(self, table: Resource) -> tuple[Observation, Observation]:
        return self.last.inputs[table.key], self.now.inputs[table.key]


def location_of(datastore: Any, table: str) -> TableLocation | None:
    """None for a database's table, and for a name that is wrong."""
    with suppress(GuzzleError):
        return datastore.locate(name_parts(table)) if datastore.speaks_spark_sql else None
    return None


def is_local(location: TableLocation) -> bool:
    return location.path is not None and "://" not in location.path


def observe_log(location: TableLocation, version: int | None = None) -> Observation | None:
    """A local table at that version or its latest, from the log's files alone."""
    with suppress(OSError, ValueError):
        log = f"{location.path}/_delta_log"
        if version is None:
            version = int(max(name for name in os.listdir(log) if len(name) == 25 and name.endswith(".json"))[:20])
        with open(f"{log}/{version:020}.json", "rb") as entry:
            return Observation(hashlib.sha256(entry.read(_IDENTIFYING_BYTES)).hexdigest()[:24], version)
    return None


def observe_quickly(datastore: Datastore, resource: Resource) -> Observation | None:
    """Files, or a local table as a reader would find it. None if it is missing, or only an engine can tell."""
    with suppress(GuzzleError):
        if resource.kind == "files":
            files = datastore.require(HoldsFiles).files(resource.name)
            return Observation(digest([[file.name, file.size, file.modified_ns, file.stamp] for file in files]))
        location = location_of(datastore, resource.name)
        while location and is_local(location):
            if (found := observe_log(location)) or not location.deferred:
                return found
            catalog, parts = location.deferred()
            location = catalog.locate(parts)
    return None


def deferred_address(scope: Scope, job: Definition) -> str:
    """Where the job's table is read from while this environment lacks it. Empty if the environment does not defer."""
    location = job.target and location_of(scope.datastore(job.target.endpoint), job.target.name)
    if not (location and location.deferred):
        return ""
    catalog, parts = location.deferred()
    return scope.home.relative(cast(HasAddresses, catalog).address(table_text(parts)))
