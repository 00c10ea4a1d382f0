"""Shows and corrects an ingestion job's state: its loaded files and its watermarks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from guzzle_magic.display.blocks import Grid
from guzzle_magic.display.consent import Consent, Proposal
from guzzle_magic.errors import DataError, UsageError, counted, listing
from guzzle_magic.ingest.file_tracking import Decision, Verdict
from guzzle_magic.jobs.ingestion.file_handling import matching_files
from guzzle_magic.jobs.ingestion.file_selection import JobFiles, describe_duplicate
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.unrecorded_rows import FOUND_ROWS
from guzzle_magic.jobs.ingestion.watermark_section import Watermark, as_state, stored_watermarks
from guzzle_magic.jobs.ingestion.watermarks import IncrementalReader
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.datastores import HoldsFiles
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.repository.records import Delivery

MOST_NAMED = 20
_STANDING = {Verdict.NEW: "new", Verdict.COPY: "a duplicate", Verdict.HELD: "a duplicate", Verdict.CHANGED: "changed"}


@dataclass(frozen=True)
class JobState:
    job: IngestionSettings
    destination: Destination

    def watermarks(self) -> list[dict[str, object]]:
        return [
            {"column": column, "value": value, **({"key": key} if key else {})}
            for key, mark in stored_watermarks(self.destination.ledger).items()
            for column, value in mark.values.items()
        ]

    def files(self) -> list[dict[str, object]]:
        return [
            {
                "file": delivery.path,
                "bytes": delivery.size,
                "modified": f"{datetime.fromtimestamp(delivery.modified_ns // 10**9, UTC):%Y-%m-%d %H:%M:%S}",
                "business_date": delivery.business_date,
                "rows": delivery.rows,
            }
            for delivery in JobFiles(self.job, self.destination, ()).loaded()
        ]

    def held_files(self) -> list[dict[str, object]]:
        """The matching files that no run will load until a setting or `mark-loaded` says what they are."""
        try:
            decisions = self._decide(None) if self.job.source.properties.source_file_pattern else []
        except DataError:  # The source may be out of reach, and what is loaded can be shown without it.
            return []
        held = [(one.file, describe_duplicate(one), "duplicate") for one in decisions if one.verdict is Verdict.HELD]
        held += [(one.file, "it has changed", "changed") for one in decisions if one.verdict is Verdict.CHANGED]
        return [{"file": file.name, "why": why, "setting": f"on_{kind}_file"} for file, why, kind in held]

    def rows_of_loaded_files(self) -> list[int]:
        """For each matching file that the table holds, how many rows it gave."""
        if not self.job.source.properties.source_file_pattern:
            return []
        files = matching_files(self.job.source, self.destination.context)
        tracked = JobFiles(self.job, self.destination, files)
        decisions = tracked.decide(files, replace(tracked.policy, loads_again=False))
        held = (one for one in decisions if one.verdict is Verdict.LOADED or one.delivery.start)
        return [sum(old.rows for old in tracked.rows_from(one)) for one in held]

    def set_watermark(self, parameters: Mapping[str, str]) -> str:
        if (options := self.job.source.incremental_load) is None:
            raise UsageError("The job has no source.incremental_load.", cure="For files, use `state mark-loaded`.")
        keys = [column_key(column.name) for column in options.watermarking_columns]
        if not (values := {column_key(name): text for name, text in parameters.items() if column_key(name) in keys}):
            raise UsageError(
                "No watermark column was given a value.", cure=f"Add {listing(f'{k}=VALUE' for k in keys)}."
            )
        self._record(IncrementalReader(self.job, self.destination).state_at(values))
        return f"The next run reads the rows above {listing(f'{key}={text}' for key, text in values.items())}."

    def reset(self) -> str:
        destination, options = self.destination, self.job.source.incremental_load
        if destination.target.state is None:
            return "The table does not exist, so there is no state."
        marks = stored_watermarks(destination.ledger)
        if options:
            marks[options.key(destination.context.parameters)] = Watermark(seen={})
        self._record(as_state(marks), removed=JobFiles(self.job, destination, ()).loaded())
        return "The next run reads the whole source. The table's rows are as they were."

    def mark_loaded(self, pattern: str | None, consent: Consent) -> str:
        if self.job.source.incremental_load:
            self._record(IncrementalReader(self.job, self.destination).state_at_present())
            return "The next run reads the rows that the source gains from now on."
        if not self.job.source.properties.source_file_pattern or not self.destination.section.only_adds:
            raise UsageError("The job reads its whole source each time, so there is nothing to mark.")
        new = [one for one in self._decide(pattern) if one.verdict is not Verdict.LOADED]
        names = [one.file.name for one in new]
        listed = Grid(["file", "it is"], [[one.file.name, _STANDING[one.verdict]] for one in new])
        plan = Proposal(f"Mark {counted(len(new), 'file')} as loaded, so that no run loads them?", [listed], names)
        # Where the job knows what it has loaded, a file that is new would be lost.
        is_risky = not pattern and any(one.verdict is Verdict.NEW for one in new) and bool(self.files())
        (consent.require if is_risky else consent.refuse_if_changed)(plan)
        self._record({}, [one.delivery for one in new])
        return f"Marked {counted(len(new), 'file')} as loaded{': ' * bool(new)}{listing(names, most=MOST_NAMED)}."

    def _decide(self, pattern: str | None) -> list[Decision]:
        source, context = self.job.source, self.destination.context
        files = matching_files(source, context)
        named = set(context.datastore(source.endpoint).require(HoldsFiles).files(pattern)) if pattern else set(files)
        return JobFiles(self.job, self.destination, files).decide(file for file in files if file in named)

    def _record(
        self, state: Mapping[str, object], files: Sequence[Delivery] = (), removed: Sequence[Delivery] = ()
    ) -> None:
        ledger, target = self.destination.ledger, self.destination.target
        if target.state is None:
            raise DataError(
                "The table does not exist, and state belongs to a table.",
                where=target.name,
                cure="Create it first. To start a first load part-way, give the watermark column a `value`.",
            )
        if ledger.first_load_by_any_job() is None and self.destination.count_rows():
            state = {**state, FOUND_ROWS: True}
        ledger.record_state(state, files, removed)
