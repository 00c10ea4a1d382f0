"""Reverses the work of some runs. Every step is idempotent, so a rewind that crashed can simply run again."""

from __future__ import annotations

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NoReturn

from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.errors import ConfigError, DataError, GuzzleError, counted, listing
from guzzle_magic.jobs.ingestion.file_handling import OUTCOME_FOLDERS, delivered
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.watermark_section import WATERMARKS
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import lock_of
from guzzle_magic.loading.ledger import FILES
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.results import short_date
from guzzle_magic.plugins.datastores import Datastore, HasAddresses, HoldsFiles, MovesFiles
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.table_rewind import RESTORE, TableRewind, plan_table
from guzzle_magic.repository.records import Batch, Load, LoadStatus, Run, Status

_STAMPED = re.compile(r"(.*)_(\d+)((?:\.[^./]+){0,2})", re.DOTALL)
MOST_NAMED = 8
_AUDITS = ("recon", "constraint_checks")
"""Job types whose result tables are a history of runs, and are never rewound."""
_KNOWN_EFFECTS = ("ingestion", "processing", "housekeeping", "mirror", *_AUDITS)


class Rewind:
    def __init__(self, context: RunContext, past: PastRuns, runs: Iterable[Run]) -> None:
        self._context, self._past, self._repository = context, past, past.repository
        self._has_versions: dict[str, bool] = {}
        self.runs = {run.job_instance_id: run for run in runs}
        for run in (run for run in self.runs.values() if run.status is Status.RUNNING):
            raise GuzzleError(
                f"Run {run.job_instance_id} ({run.label or run.name}) is still running.",
                cure=f"Wait for it, or end it with `stop {run.job_instance_id}`.",
            )
        loads = (load for load in self._repository.loads_of_runs(self.runs) if load.operation != RESTORE)
        self.loads = [x for x in loads if not (x.job and self.runs[x.job_instance_id].module in _AUDITS)]
        self.in_databases = [x for x in self.loads if x.job and x.operation != FILES and not self._is_versioned(x)]
        """Loads into databases cannot be reversed. Their runs keep their rejects, files and watermarks too."""
        self._kept_runs = {x.job_instance_id for x in self.in_databases if x.status is not LoadStatus.ABANDONED}
        self.tables: list[TableRewind] = []
        self.moved = moved_files(past, (run for run_id, run in self.runs.items() if run_id not in self._kept_runs))

    @contextmanager
    def holding_tables(self) -> Iterator[None]:
        """Locks the tables, and plans the rewind of each."""
        by_table: dict[str, list[Load]] = defaultdict(list)
        for load in self.loads:
            if load.job_instance_id not in self._kept_runs and load.operation != FILES and self._is_versioned(load):
                by_table[load.address].append(load)
        with ExitStack() as held:
            # Waiting for one lock while holding others could deadlock with a job that takes them in another order.
            for address in by_table:
                held.enter_context(self._repository.lock(lock_of(address), partial(_refuse_busy, address)))
            for address, loads in by_table.items():
                self._context.progress(f"looking at {address}")
                context = self._past.context(self._context, self.runs[loads[0].job_instance_id])
                if table := plan_table(context, self._repository, loads, self.runs):
                    self.tables.append(table)
            yield

    @property
    def undone_runs(self) -> list[Run]:
        """The runs to mark as UNDONE: those that succeeded or wrote rows."""
        with_rows = {load.job_instance_id for table in self.tables for load in table.loads if load.job}
        with_parts_left = {run_id for left in self._kept_runs for run_id in self._ancestors(left)}
        return [
            run
            for run_id, run in self.runs.items()
            if run.status is not Status.UNDONE and run_id not in with_parts_left
            if run.status.is_done or run_id in with_rows
        ]

    def refuse_losses(self, with_runs: Callable[[Sequence[int]], tuple[str, Sequence[NextStep]]]) -> None:
        """Raises if later writes would be lost. `with_runs` gives the cure and the steps that undo those runs too."""
        lines, cures = [], []
        for each in self.tables:
            name, versions = each.table.name, each.later_versions
            lines += [f"{name}: run {run.job_instance_id} ({_named(run)})" for run in each.later_runs]
            lines += [f"{name}: version {v.number} ({v.operation} {v.made}), which no run made" for v in versions]
            if versions and (before := min(version.number for version in versions) - 1) >= 0:
                cures.append(f"To give up what no run made, first run `{each.table.restore_statement(before)}`.")
        later = list(dict.fromkeys(run.job_instance_id for each in self.tables for run in each.later_runs))
        if lines:
            what = "\n  ".join(["Later writes would be lost, so nothing was changed:", *first_few(lines)])
            cure, steps = with_runs(later) if later else ("", ())
            raise DataError(what, cure=" ".join(filter(None, [cure, *cures]))).offering(*steps)

    def describe(self) -> Iterator[Block]:
        if self.tables:
            yield Grid.of([table.describe() for table in self.tables])
        if paths := self._forgotten_files:
            yield Paragraph(f"No longer counted as loaded: {counted(len(paths), 'file')} ({listing(paths, most=3)}).")
        if jobs := list(dict.fromkeys(load.job for load in self._job_loads if load.state.get(WATERMARKS))):
            yield Paragraph(f"Watermarks that go back: {listing(jobs)}.")
        if self.moved:
            yield Paragraph(f"Moved back to where they came: {listing(sorted(file.name for file in self.moved))}.")
        for table in self.tables:
            if numbers := listing(version.number for version in table.assumed):
                yield Paragraph(f"Version {numbers} of {table.table.name} is attributed to a run that was killed then.")

    def facts(self) -> list[object]:
        """What a plan's fingerprint covers."""
        tables = [(each.table.name, each.version, each.to_version) for each in self.tables]
        return [sorted(run.job_instance_id for run in self.undone_runs), tables, sorted(f.name for f in self.moved)]

    def irreversible(self) -> list[str]:
        """A sentence that lists what the rewind cannot reverse, if there is anything."""
        made = {load.table_id for load in self.loads if load.base_version < 0}
        parts = [
            f"{x.table_name} at the database {x.endpoint}"
            for x in self.in_databases
            if x.job_instance_id in self._kept_runs
        ]
        for load in self.loads:
            if load.operation == FILES and not self.runs[load.job_instance_id].status.is_failure:
                parts.append(f"the files written to {load.address}")
            elif not load.table_name:
                parts.append(f"the pre or post SQL sent to {load.endpoint}")
            elif "dropped" in load.state and load.state["dropped"] not in made:
                parts.append(f"the dropping of {load.table_name} by pre or post SQL")
        if gone := self._gone_files():
            parts.append(f"the moving or deleting of {listing(gone, most=3)}, whose rows no run can load again")
        opaque = JOB_TYPES.entry_points().keys() - set(_KNOWN_EFFECTS)
        for run in self.runs.values():
            if run.module in opaque and run.status is not Status.NOT_STARTED:
                parts.append(f"whatever the {run.module} job {run.name} did")
            if run.module == "replay":
                parts.append(f"the rewind with which {run.name} began")
            job = self._past.job_if_readable(run) if run.rows_rejected and run.module == "ingestion" else None
            if isinstance(job, IngestionJob) and job.reject and job.reject.properties.path is not None:
                parts.append(f"the reject files under {job.reject.properties.path}")
        return [f"Not reversed: {'; '.join(dict.fromkeys(parts))}."] if parts else []

    def apply(self, stages: Mapping[int, Iterable[str]]) -> None:
        """Carries out the rewind. `stages` are the stages to reopen, by batch id, oldest batch first."""
        # The repository changes first. After a crash here, work is repeated, but is never missing while marked done.
        for batch_id in reversed(list(stages)):
            with self._repository.holding_batch(batch_id, partial(_refuse_busy, f"Batch {batch_id}")) as batch:
                self._repository.save_batches([_reopened(batch, stages[batch_id])])
        self._repository.mark_undone(self.undone_runs)
        for number, table in enumerate(self.tables):
            self._context.progress(f"restoring {table.table.name}", number / len(self.tables))
            table.apply()
        for file in self.moved:
            file.move_back()

    @property
    def _job_loads(self) -> list[Load]:
        return [load for table in self.tables for load in table.loads if load.job]

    @cached_property
    def _forgotten_files(self) -> list[str]:
        deliveries = self._repository.deliveries_of_loads(load.load_id for load in self._job_loads)
        return list(dict.fromkeys(delivery.path for some in deliveries.values() for delivery in some))

    def _gone_files(self) -> list[str]:
        """The local source files that are missing, and that the rewind will not move back."""
        home = self._past.home
        returning = {home.relative(file.location) for file in self.moved}
        whole = (re.sub(r"(?i)(\.zip)/.*", r"\1", path) for path in self._forgotten_files if "://" not in path)
        return [path for path in dict.fromkeys(whole) if path not in returning and not (home.root / path).exists()]

    def _is_versioned(self, load: Load) -> bool:
        if load.endpoint not in self._has_versions:
            scope = self._past.scope(self.runs[load.job_instance_id])
            self._has_versions[load.endpoint] = scope.datastore(load.endpoint).speaks_spark_sql
        return self._has_versions[load.endpoint]

    def _ancestors(self, run_id: int | None) -> Iterator[int]:
        while run_id is not None and run_id in self.runs:
            yield run_id
            run_id = self.runs[run_id].parent_job_instance_id


def first_few(lines: Sequence[str]) -> list[str]:
    return [*lines[:MOST_NAMED], *([f"And {len(lines) - MOST_NAMED:,} more."] if len(lines) > MOST_NAMED else [])]


def _reopened(batch: Batch, stages: Iterable[str]) -> Batch:
    opened = batch.with_stages({**batch.stages, **dict.fromkeys(stages, Status.OPEN)})
    return replace(opened, status=Status.ABORTED) if batch.status is Status.ABORTED else opened


def _named(run: Run) -> str:
    return f"{run.label or run.name}, {short_date(run.business_date)}" if run.batch_id >= 0 else run.label or run.name


def _refuse_busy(what: str) -> NoReturn:
    raise GuzzleError(f"{what} is in use by another run.", cure="Run this again once that has ended.")


@dataclass(frozen=True)
class MovedFile:
    datastore: Datastore
    file: SourceFile
    name: str
    """The file's name before it was archived."""
    run_id: int

    @property
    def location(self) -> str:
        return self.file.location.removesuffix(self.file.name) + self.name

    def move_back(self) -> None:
        self.datastore.require(MovesFiles).move(self.file.name, self.name)


def moved_files(past: PastRuns, runs: Iterable[Run]) -> list[MovedFile]:
    """The files that the runs archived. Only the latest of each name, and only if that name is free again."""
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
