"""Shows and corrects what an ingestion job remembers about its table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from guzzle_magic.errors import DataError, UsageError, counted, listing
from guzzle_magic.jobs.ingestion.file_handling import matching_files
from guzzle_magic.jobs.ingestion.incremental import Mark, as_state, stored_marks
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.watermarks import Watermarks
from guzzle_magic.loading.deliveries import FORGOTTEN, delivery_of, is_among, loaded_versions
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.repository.records import Delivery


@dataclass(frozen=True)
class JobState:
    job: IngestionJob
    destination: Destination

    def watermarks(self) -> list[dict[str, object]]:
        return [
            {"column": column, "value": value, **({"key": key} if key else {})}
            for key, mark in stored_marks(self.destination.ledger).items()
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
            for versions in loaded_versions(self.destination.ledger.deliveries()).values()
            for delivery in versions
        ]

    def set_watermark(self, parameters: Mapping[str, str]) -> str:
        if (options := self.job.source.incremental_load) is None:
            raise UsageError("The job has no source.incremental_load.", cure="For files, use `state mark-loaded`.")
        keys = [column_key(column.name) for column in options.watermarking_columns]
        if not (values := {column_key(name): text for name, text in parameters.items() if column_key(name) in keys}):
            raise UsageError(
                "No watermark column was given a value.", cure=f"Add {listing(f'{k}=VALUE' for k in keys)}."
            )
        self._record(Watermarks(self.job, self.destination).state_at(values))
        return f"The next run reads the rows above {listing(f'{key}={text}' for key, text in values.items())}."

    def reset(self) -> str:
        destination, options = self.destination, self.job.source.incremental_load
        if destination.target.state is None:
            return "The table does not exist, so there is no state."
        marks = stored_marks(destination.ledger)
        if options:
            marks[options.key(destination.context.parameters)] = Mark(seen={})
        paths = loaded_versions(destination.ledger.deliveries())
        self._record(as_state(marks), [Delivery(path, FORGOTTEN, 0, None) for path in paths])
        return "The next run reads the whole source. The table's rows are as they were."

    def mark_loaded(self, pattern: str | None) -> str:
        source, context = self.job.source, self.destination.context
        if source.incremental_load:
            self._record(Watermarks(self.job, self.destination).state_at_present())
            return "The next run reads the rows that the source gains from now on."
        if not source.properties.source_file_pattern or not self.destination.tracks_files:
            raise UsageError("The job reads its whole source each time, so there is nothing to mark.")
        files = matching_files(source, context)
        if pattern:
            named = set(context.datastore(source.endpoint).files(pattern))
            files = [file for file in files if file in named]
        loaded = loaded_versions(self.destination.ledger.deliveries())
        offered = (delivery_of(context, file) for file in files)
        new = [delivery for delivery in offered if not is_among(delivery, loaded.get(delivery.path, []))]
        self._record({}, new)
        return f"Marked {counted(len(new), 'file')} as loaded."

    def _record(self, state: Mapping[str, object], deliveries: Sequence[Delivery] = ()) -> None:
        """As a load of no rows, so that it follows the table through restores like any other."""
        ledger, target = self.destination.ledger, self.destination.target
        if target.state is None:
            raise DataError(
                "The table does not exist, and state belongs to a table.",
                where=target.name,
                cure="Create it first. To start a first load part-way, give the watermark column a `value`.",
            )
        last = ledger.last_load()
        ledger.record_intent(target, last.source_columns if last else (), deliveries, state)
        ledger.confirm(target)
