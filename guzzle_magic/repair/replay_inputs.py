"""Checks, before a replay, that each date's input is still available."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from guzzle_magic.config.home import Folder
from guzzle_magic.config.validation import validate
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.errors import GuzzleError, listing
from guzzle_magic.ingest.file_tracking import has_same_bytes
from guzzle_magic.jobs.base import Job, tables_named
from guzzle_magic.jobs.ingestion.file_handling import matching_files
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext, address_of
from guzzle_magic.orchestration.group_file import JobGroup
from guzzle_magic.orchestration.results import short_date
from guzzle_magic.plugins.datastores import HoldsTables, RunsStatements
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.rewind import Rewind
from guzzle_magic.repository.records import Delivery, Run, Status, TableKey, in_utc
from guzzle_magic.sql.types import Relation


class ReplayInputs:
    def __init__(self, context: RunContext, past: PastRuns, rewind: Rewind) -> None:
        self._context, self._past, self._rewind = context, past, rewind
        self._listings: dict[str, dict[str, SourceFile]] = {}
        self._changes: dict[str, list[str]] = {}
        self._changed_tables: dict[str, None] = {}
        self.doubts: list[str] = []
        """Reasons why the replay may give another result than a correct first run would have."""
        by_job: dict[str, list[tuple[Run, Job]]] = defaultdict(list)
        for run in _latest_attempts(list(rewind.runs.values())):
            # A job that was removed from its group may have no file now. The others were checked with the group.
            if run.module in ("ingestion", "processing", "mirror") and (job := past.job_if_readable(run)):
                by_job[run.label or run.name].append((run, job))
        for name, runs in by_job.items():
            job = runs[0][1]
            if isinstance(job, IngestionJob) and job.source.properties.source_file_pattern:
                self._check_files(runs)
            else:
                self._check_tables(name, runs)
        for run in {run.name: run for run in reversed(rewind.runs.values()) if run.module == "job_group"}.values():
            self._check_for_each(run)

    def describe(self) -> Iterator[Block]:
        if self._changes:
            rows = [[path, *change] for path, change in self._changes.items()]
            yield Grid(["file", "date", "since it was loaded"], rows, "Files that differ")
        if self._changed_tables:
            yield Paragraph(f"Read as they are today: {listing(self._changed_tables)}.")

    def _check_files(self, runs: Sequence[tuple[Run, Job]]) -> None:
        repository, relative = self._past.repository, self._past.home.relative
        dates = {run.job_instance_id: short_date(run.business_date) for run, _ in runs}
        loads = [load for load in self._rewind.loads if load.job and load.job_instance_id in dates]
        deliveries = repository.deliveries_of_loads(load.load_id for load in loads)
        loaded: dict[str, dict[str, Delivery]] = defaultdict(dict)
        for load in loads:
            for delivery in deliveries.get(load.load_id, ()):
                loaded[delivery.path][dates[load.job_instance_id]] = delivery

        offered = {path: (run, file) for run, job in reversed(runs) for path, file in self._files(run, job).items()}
        returning = {relative(m.location): m.file for m in self._rewind.moved}
        if unknown := offered.keys() - loaded.keys():
            unknown -= self._in_table(*runs[0], unknown)
        new = {path: dates[offered[path][0].job_instance_id] for path in sorted(unknown)}
        spare = Counter(new.values())
        for path, by_date in loaded.items():
            first, versions = min(by_date), {each.digest or (each.size, each.modified_ns) for each in by_date.values()}
            now = offered[path][1] if path in offered else returning.get(path)
            if now is None and not any(path.startswith(f"{archive}/") for archive in returning):
                self._changes[path] = [first, "missing"]
                spare[first] -= 1  # A new file for the same date is its correction, under another name.
                if spare[first] < 0:
                    self.doubts.append(f"{path}, which {first} loaded, is no longer there.")
            elif len(versions) > 1:
                self.doubts.append(
                    f"{path} held different rows on {listing(sorted(by_date))}, and only the last remain."
                )
            elif now and not has_same_bytes(now, by_date[first]):
                self._changes[path] = [first, "changed"]
        self._changes |= {path: [date, "new"] for path, date in new.items()}

    def _in_table(self, run: Run, job: Job, paths: set[str]) -> set[str]:
        assert isinstance(job, IngestionJob)
        context = self._past.context(self._context, run)
        endpoint, properties = job.target.endpoint, job.target.properties
        state = (
            None
            if properties.path
            else context.datastore(endpoint).require(HoldsTables).table(context.engine, properties.table).state
        )
        key = state and TableKey(state.id, run.environment, address_of(context, endpoint, properties.table))
        return {delivery.path for delivery in context.repository.deliveries(key, paths)} if key else set()

    def _files(self, run: Run, job: Job) -> dict[str, SourceFile]:
        assert isinstance(job, IngestionJob)
        context, source = self._past.context(self._context, run), job.source
        key = address_of(context, source.endpoint, str(source.properties.source_file_pattern))
        if key not in self._listings:
            files = matching_files(source, context)
            self._listings[key] = {context.home.relative(f.location): f for f in files}
        return self._listings[key]

    def _check_tables(self, name: str, runs: Sequence[tuple[Run, Job]]) -> None:
        (first, job), (last, last_job) = runs[0], runs[-1]
        context, written = self._past.context(self._context, first), {load.address for load in self._rewind.loads}
        is_fed = False
        for dataset in job.reads():
            with suppress(GuzzleError):  # Lineage that is declared by hand may name any endpoint.
                if context.datastore(dataset.endpoint).speaks_spark_sql:
                    is_rewound = address_of(context, dataset.endpoint, dataset.name) in written
                    is_fed |= is_rewound
                    if is_rewound or self._is_unchanged(context, dataset.endpoint, dataset.name, first):
                        continue
            self._changed_tables[f"{dataset.endpoint}:{dataset.name}"] = None
        is_service = isinstance(job, IngestionJob) and job.source.properties.uri is not None
        has_changed = is_service or any(f"{d.endpoint}:{d.name}" in self._changed_tables for d in job.reads())
        is_undated = getattr(job, "source", None) == getattr(last_job, "source", None)
        if has_changed and is_undated and not is_fed and first.business_date != last.business_date:
            self.doubts.append(f"{name} reads its source as it is today, whatever the date.")

    def _check_for_each(self, first: Run) -> None:
        """Notes `for_each` tables that have changed: a removed row's work would be undone and not run again."""
        with suppress(GuzzleError):  # A group that is gone or wrong is reported where the stages are planned.
            document, context = (
                self._past.home.document(Folder.JOB_GROUP, first.name),
                self._past.context(self._context, first),
            )
            queries = (
                entry.for_each for _, entry in validate(JobGroup, document, self._past.scope(first).reading).entries
            )
            for query in filter(None, queries):
                is_delta = context.datastore(query.endpoint).speaks_spark_sql
                for table in tables_named(query.sql):
                    if not (is_delta and self._is_unchanged(context, query.endpoint, table, first)):
                        self._changed_tables[f"{query.endpoint}:{table} (for_each)"] = None

    def _is_unchanged(self, context: RunContext, endpoint: str, table: str, since: Run) -> bool:
        datastore = context.datastore(endpoint)
        history = datastore.require(RunsStatements).execute(context.engine, f"DESCRIBE HISTORY {table} LIMIT 1")
        changed = context.engine.to_arrow(history)["timestamp"][0].as_py() if isinstance(history, Relation) else None
        return bool(changed and in_utc(changed) < since.start_time)


def _latest_attempts(runs: Sequence[Run]) -> list[Run]:
    """For each job of each batch: its runs since the last undo if one succeeded, else its last undone run."""
    attempts: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        if run.stage and run.resume_key:
            attempts[run.resume_key].append(run)
    chosen = []
    for tries in attempts.values():
        undone = [run for run in tries if run.status is Status.UNDONE]
        since = [run for run in tries if not undone or run.start_time > undone[-1].start_time]
        chosen += since if any(run.status.is_done for run in since) else undone[-1:]
    return sorted(chosen, key=lambda run: (run.business_date, run.start_time))
