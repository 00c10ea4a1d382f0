"""Finds the source files that runs moved to `processed_file_path`, so that they can go back."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from guzzle_magic.errors import ConfigError
from guzzle_magic.jobs.ingestion.file_handling import OUTCOME_FOLDERS, delivered
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.plugins.datastores import Datastore, HasAddresses, HoldsFiles, MovesFiles
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repository.records import Run

_STAMPED = re.compile(r"(.*)_(\d+)((?:\.[^./]+){0,2})", re.DOTALL)


@dataclass(frozen=True)
class MovedFile:
    datastore: Datastore
    file: SourceFile
    name: str
    """What it was called when it came."""
    run_id: int

    @property
    def location(self) -> str:
        return self.file.location.removesuffix(self.file.name) + self.name

    def move_back(self) -> None:
        self.datastore.require(MovesFiles).move(self.file.name, self.name)


def moved_files(past: PastRuns, runs: Iterable[Run]) -> list[MovedFile]:
    """Of several that had one name, the latest. None whose name a newer file has taken."""
    folders: dict[str, tuple[Datastore, str]] = {}
    ingestions = {run.job_instance_id: run for run in runs if run.module == "ingestion"}
    for run in ingestions.values():
        job = past.job_if_readable(run)
        if isinstance(job, IngestionJob) and (folder := job.source.properties.processed_file_path) is not None:
            with suppress(ConfigError):  # The run itself could not open the endpoint, and so moved nothing.
                datastore = past.scope(run).datastore(job.source.endpoint)
                folders[datastore.require(HasAddresses).address(folder)] = datastore, folder
    found = (file for place in folders.values() for file in _stamped_files(*place) if file.run_id in ingestions)
    latest = {file.location: file for file in sorted(found, key=lambda file: ingestions[file.run_id].start_time)}
    return [file for file in latest.values() if not file.datastore.require(HoldsFiles).files(glob.escape(file.name))]


def _stamped_files(datastore: Datastore, folder: str) -> Iterator[MovedFile]:
    for outcome in OUTCOME_FOLDERS:
        prefix = posixpath.normpath(posixpath.join(folder, outcome)).lstrip("/") + "/"
        for file in set(map(delivered, datastore.require(HoldsFiles).files(f"{glob.escape(prefix)}**/*"))):
            if match := _STAMPED.fullmatch(file.name.removeprefix(prefix)):
                yield MovedFile(datastore, file, match[1] + match[3], int(match[2]))
