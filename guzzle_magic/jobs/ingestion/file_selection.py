"""Chooses the files that a run loads: waits for those that are late or unfinished, and asks the file tracker."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.home import Folder
from guzzle_magic.errors import DataError, LoadRefused, counted, listing
from guzzle_magic.ingest.file_columns import partition_folders
from guzzle_magic.ingest.file_content import Content, read_content
from guzzle_magic.ingest.file_tracking import Decision, FileTracker, Policy, TrackedSource, Verdict, current_versions
from guzzle_magic.jobs.ingestion.file_handling import delivered, is_open, matching_files
from guzzle_magic.jobs.ingestion.settings import CHOICES, IngestionSettings
from guzzle_magic.jobs.ingestion.unrecorded_rows import FOUND_ROWS, refuse_after_unrecorded_load, refuse_unless_empty
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.ledger import TAIL
from guzzle_magic.loading.sections import Operation
from guzzle_magic.loading.source import Removal
from guzzle_magic.plugins.formats import Expectations, SourceFile
from guzzle_magic.repository.records import Delivery

TABLE_ROWS = "table_rows"
"""The load state that holds the table's row count. It shows what pre SQL deleted, even in a run that then crashed."""


@dataclass(frozen=True)
class FileSelection:
    files: Sequence[SourceFile] = ()
    deliveries: Sequence[Delivery] = ()
    replacing: str | Removal | None = None
    """The stored rows that these files replace, or a condition that selects them."""
    removed: Sequence[Delivery] = field(default=(), compare=False)
    """Earlier deliveries that the table no longer holds after this load."""
    rows_left: int | None = field(default=None, compare=False)
    """The table's row count after its pre SQL."""
    state: Mapping[str, object] = field(default_factory=dict, compare=False)
    """To store with the load."""

    def state_after(self, loaded: Sequence[Delivery]) -> dict[str, object]:
        rows = {} if self.rows_left is None else {TABLE_ROWS: self.rows_left + sum(one.rows for one in loaded)}
        return {**self.state, **rows}


class JobFiles(TrackedSource):
    """A job's matching files, and the files that its table holds.

    Those of a deleted or renamed job count as its own.
    """

    def __init__(self, job: IngestionSettings, destination: Destination, files: Sequence[SourceFile]) -> None:
        self._job, self._destination, self._context = job, destination, destination.context
        self._properties, self.files, context = job.source.properties, files, destination.context
        self.date = date_text(context.business_date) if context.has_explicit_date else None
        self._paths = {file.location: context.home.relative(file.location) for file in files}
        self._by_path = dict(zip(self._paths.values(), files, strict=True))
        # A cumulative export that is named for its date continues the previous date's.
        self._picked_by = self._properties.picked_by(ignoring_date=job.reads_new_lines)
        self._part = self._properties.format_properties.part
        self._contents: dict[SourceFile, Content] = {}
        self._is_own = cache(self._is_own_job)
        self.deleted: set[tuple[int, str]] = set()
        """The keys of deliveries whose rows SQL has removed."""

    @property
    def policy(self) -> Policy:
        source, destination = self._job.source, self._destination
        if not destination.section.only_adds:
            return Policy(None, source.on_duplicate_file, loads_again=True)
        return Policy(
            source.on_changed_file, source.on_duplicate_file, self._job.reads_new_lines, destination.loads_again
        )

    def decide(self, files: Iterable[SourceFile], policy: Policy | None = None) -> list[Decision]:
        return FileTracker(self, policy or self.policy).decide([(file, self._delivery_of(file)) for file in files])

    def _delivery_of(self, file: SourceFile) -> Delivery:
        # Partition folders become columns, so under other ones the same bytes are other rows.
        picked_by = " ".join([self._picked_by, *partition_folders(file.name)]).strip()
        return Delivery(
            *(self._paths[file.location], file.size, file.modified_ns, self.date),
            stamp=file.stamp or f"{file.size} {file.modified_ns}",
            picked_by=picked_by or None,
            part=self._part,
            is_archived=self._properties.processed_file_path is not None,
        )

    def marker_of(self, delivery: Delivery) -> str:
        """What the file's rows hold in the marker column."""
        return f"{delivery.path}[{self._part}]" if self._properties.part_varies else delivery.path

    def loaded(self) -> list[Delivery]:
        """All of the job's deliveries that are still in the table."""
        return [old for versions in current_versions(self.at_paths(None)).values() for old in versions]

    def has_loaded_for_date(self) -> bool:
        return any(old.business_date == self.date for old in self.at_paths(self._by_path.keys()))

    def is_for_date(self, decision: Decision) -> bool:
        """Whether the file's present bytes were loaded for this run's date."""
        versions = self.at_paths([decision.delivery.path])
        return any(
            old.business_date == self.date and old.digest in (None, decision.delivery.digest) for old in versions
        )

    def rows_from(self, decision: Decision) -> list[Delivery]:
        """The earlier deliveries whose rows this file holds or supersedes."""
        old = decision.earlier
        if old is None or old.job or old.is_copy:
            return []
        if self._job.reads_new_lines:
            return [one for one in self.with_heads([str(old.head)]) if not one.job and one.path == old.path]
        is_new_date = decision.verdict is Verdict.NEW and self.policy.on_changed == "append"
        return [] if is_new_date and old.business_date != self.date else [old]

    def at_paths(self, paths: Collection[str] | None) -> list[Delivery]:
        ledger = self._destination.ledger
        # A job that reads every file each time needs only their latest digests.
        needs_history = self._destination.section.only_adds or self._job.awaits_file_of(self._context)
        found = ledger.deliveries(paths) if needs_history or paths is None else ledger.last_deliveries()
        return [old for old in self._relevant(found) if not old.job]

    def with_heads(self, heads: Collection[str]) -> list[Delivery]:
        return list(self._relevant(self._destination.ledger.deliveries(heads=heads)))

    def find(self, path: str) -> SourceFile | None:
        return self._by_path.get(path)

    def content(self, file: SourceFile) -> Content:
        if file not in self._contents:
            self._contents[file] = read_content(file, whole_lines=self._job.reads_new_lines and is_open(file))
        return self._contents[file]

    def has_rows(self, file: SourceFile) -> bool:
        try:
            opened = self._properties.format_properties.open(file, Expectations(self._properties.charset))
            return any(len(batch.positions) or batch.malformed for batch in opened.read())
        except DataError:
            return bool(self.content(file).length)

    def remember(self, decisions: Sequence[Decision]) -> None:
        """Records the skipped copies, and the stamps that will spare reading the loaded files next time."""
        if self._context.is_preview:
            return
        self._context.repository.update_deliveries(
            [
                replace(old, stamp=new.stamp, digest=new.digest, length=new.length, head=new.head, part=new.part)
                for _, new, verdict, old in decisions
                if verdict is Verdict.LOADED and old and (old.stamp, old.digest) != (new.stamp, new.digest)
            ]
        )
        copies = [one.delivery for one in decisions if one.verdict is Verdict.COPY]
        if copies and self._destination.section.only_adds:
            self._destination.ledger.record_state(files=copies)

    def _relevant(self, deliveries: Iterable[Delivery]) -> Iterable[Delivery]:
        """Leaves out deleted deliveries and other jobs' sheets. The job's own deliveries get an empty `job`."""
        properties, name = self._properties, self._context.state_name
        # If a job's sheet is edited, its files stay loaded. If a parameter picks it, each value reads other rows.
        reader_of_any_part = None if properties.part_varies else name
        for old in deliveries:
            is_same_part = old.job == reader_of_any_part or old.part in (None, self._part)
            if is_same_part and not (self.deleted and old.key in self.deleted):
                if old.is_archived is None:  # Format 1 did not say.
                    old.is_archived = properties.processed_file_path is not None
                if self._is_own(old.job):
                    old.job = ""
                yield old

    def _is_own_job(self, name: str) -> bool:
        home = self._context.home
        is_other_writer = name == TAIL or home.path_of(Folder.JOB, home.present_name(name))
        return name == self._context.state_name or not is_other_writer


def refuse_changed(decisions: Sequence[Decision], job: IngestionSettings, name: str) -> None:
    for file, _, _, old in (one for one in decisions if one.verdict is Verdict.CHANGED):
        what, cure = "This job has loaded an earlier version of the file.", f"Set source.on_changed_file: {CHOICES}."
        if old and job.source.on_changed_file == "grow":
            why = "loaded records have been changed or cut off" if old.digest else "that load kept no checksum"
            what = f"The file has changed, and where its new records begin cannot be told: {why}."
            cure = f"Load it with source.on_changed_file: replace, or pass it over with `state mark-loaded {name}`."
        raise LoadRefused(what, where=file.name, cure=cure)


def describe_duplicate(decision: Decision) -> str:
    file, new, _, old = decision
    assert old
    if old.path == new.path and not old.job:
        return f"{file.name} has the bytes of its earlier delivery"
    return f"{file.name} has the same bytes as {old.path}" + (f", which {old.job} loaded" if old.job else "")


def report_left_out(decisions: Sequence[Decision], destination: Destination) -> None:
    report, name = destination.context.report, destination.context.run.name
    if skipped := [one.file.name for one in decisions if one.verdict in (Verdict.LOADED, Verdict.COPY)]:
        report.notes.append(f"Skipped {counted(len(skipped), 'file')} already loaded: {listing(skipped, most=3)}.")
    if held := [describe_duplicate(one) for one in decisions if one.verdict is Verdict.HELD]:
        marking = f", or pass it over with `state mark-loaded {name} PATTERN`" if destination.section.only_adds else ""
        report.warnings.append(
            f"Held back {counted(len(held), 'duplicate')}: {listing(held, most=3)}."
            f" Set source.on_duplicate_file: skip | load{marking}."
        )


def refuse_unrecorded_files(destination: Destination, tracked: JobFiles) -> None:
    """A job's first append asks which files are loaded, if the table has rows that no load on record explains."""
    ledger, target = destination.ledger, destination.target
    if destination.is_new or destination.loads_again or target.state is None:
        return
    first, cures = ledger.first_load_by_any_job(), ["mark-loaded {} [PATTERN]"]
    # Where loads were undone, the rows are those of before, and the files are meant to load again.
    is_unexplained = first.state.get(FOUND_ROWS) if first else not ledger.restores
    if is_unexplained and not ledger.last_load() and not tracked.loaded():
        refuse_unless_empty(destination, "no record of which files they came from", cures)
    if ledger.unrecorded_version() is not None and destination.count_rows():
        refuse_after_unrecorded_load(destination, cures)


POLL_SECONDS = 1


def refuse_unfinished(job: IngestionSettings, files: Sequence[SourceFile]) -> None:
    """Fails the whole job, even under `partial_load`: an overwrite without this file would lose its rows."""
    for file in _unfinished(job, files):
        raise LoadRefused(
            f"{file.name} is still open for writing, so its last row may be cut short.",
            cure="Run again once it is closed, or set source.on_missing: wait."
            " For a log that stays open, set source.on_changed_file: grow.",
        )


def _unfinished(job: IngestionSettings, files: Sequence[SourceFile]) -> list[SourceFile]:
    return [] if job.source.on_changed_file in ("grow", "replace") else list(filter(is_open, files))


def late_file(job: IngestionSettings, destination: Destination, tracked: JobFiles) -> str | None:
    """The reason why this date's file counts as missing: the file of that name is still an earlier date's."""
    context, is_append = destination.context, job.target.operation is Operation.APPEND
    if not job.awaits_file_of(context) or destination.loads_again or tracked.has_loaded_for_date():
        return None
    policy = tracked.policy if destination.section.only_adds else Policy("append", "load")
    try:
        decisions = tracked.decide(tracked.files, policy)
    except DataError:  # The load says what is wrong with the file.
        return None
    if any(decision.verdict is not Verdict.LOADED for decision in decisions):
        return None
    what = _still_the_earlier(decisions[0])
    if is_append or "on_missing" in job.source.model_fields_set:
        return f"{what}, and this date's has not come"
    context.report.notes.append(f"{what}.")
    return None


def _still_the_earlier(decision: Decision) -> str:
    date = decision.earlier and decision.earlier.business_date
    when = f"for {date.removesuffix(' 00:00:00')}" if date else "by an earlier run"
    return f"{delivered(decision.file).name} is still the file that was loaded {when}"


def wait_for_files(job: IngestionSettings, context: RunContext) -> None:
    """Waits until files have come and have stopped growing, or the time is up."""

    def have_come(files: Sequence[SourceFile]) -> bool:
        if not files or _unfinished(job, files):
            return False
        if not job.awaits_file_of(context):
            return True
        with Destination.open(context, job.full_target) as destination:
            return late_file(job, destination, JobFiles(job, destination, files)) is None

    deadline = time.monotonic() + (0 if context.is_preview else job.source.wait_minutes * 60)
    seen = matching_files(job.source, context)
    is_complete = have_come(seen)
    while not is_complete and time.monotonic() < deadline:
        context.progress(f"waiting for {job.source.properties.source_file_pattern}")
        context.stop.wait(POLL_SECONDS)
        earlier, seen = seen, matching_files(job.source, context)
        is_complete = seen == earlier and have_come(seen)


def report_missing_files(job: IngestionSettings, context: RunContext, late: str | None = None) -> None:
    source = job.source
    what = late or f"No file matches '{source.properties.source_file_pattern}' at the endpoint {source.endpoint}"
    if source.on_missing == "wait":
        raise DataError(f"{what}, after waiting {source.wait_minutes:g} minutes.", cure="Run again when it is there.")
    if source.on_missing == "fail":
        first = "Run again when it is there" if late else "Check the pattern and the endpoint's path"
        raise DataError(f"{what}.", cure=f"{first}, or set source.on_missing: skip | wait.")
    context.report.notes.append(f"{what}, so nothing was loaded.")
