"""Reads from the table which loaded files the target's pre SQL has taken out of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from guzzle_magic.errors import DataError, SqlError, counted
from guzzle_magic.ingest.file_tracking import Decision
from guzzle_magic.jobs.ingestion.file_selection import TABLE_ROWS, JobFiles
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.ingestion.unrecorded_rows import comparable_values
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.engines import FILE, Relation, fetch
from guzzle_magic.plugins.formats import SourceFile, column_key
from guzzle_magic.repository.records import Delivery
from guzzle_magic.sql.quoting import all_of


class PreSqlEffect:
    """Finds the files whose rows pre SQL has deleted. Create it before that SQL runs, since it counts the rows."""

    def __init__(self, job: IngestionSettings, destination: Destination) -> None:
        self._job, self._destination, self._engine = job, destination, destination.context.engine
        self._last = last = destination.ledger.last_load()
        self._before = max(self._destination.count_rows(), int(str(last.state.get(TABLE_ROWS, 0)))) if last else 0
        self.rows_left = 0

    def deleted(
        self, tracked: JobFiles, decisions: Sequence[Decision], rows_of: Callable[[Sequence[SourceFile]], Relation]
    ) -> list[Delivery]:
        """`rows_of` gives the files' valid rows, each with its FILE."""
        self.rows_left = self._destination.count_rows()
        if not self.rows_left:
            return tracked.loaded()
        if (removed := self._before - self.rows_left) <= 0:
            return []
        candidates = {one.file: old for one in decisions if (old := tracked.rows_from(one)) and _rows(old) <= removed}
        absent = self._absent(list(candidates), rows_of(list(candidates))) if candidates else []
        deleted: list[Delivery] = []
        # Files may share rows. This date's file is then the one that was meant, or else the latest.
        for file in sorted(absent, key=lambda file: _priority(candidates[file][-1], tracked.date), reverse=True):
            if _rows([*deleted, *candidates[file]]) <= removed:
                deleted += candidates[file]
        if others := removed - _rows(deleted):
            note = f"The table has lost {counted(others, 'row')} that no file brings back."
            self._destination.context.report.notes += [note] * any(one.earlier for one in decisions)
        return deleted

    def _absent(self, files: Sequence[SourceFile], rows: Relation) -> list[SourceFile]:
        """The files each of whose rows the table lacks, or has lost as often as the file holds it."""
        stored = self._destination.target.rows()
        if self._last and self._last.version is not None:
            with suppress(DataError, SqlError):  # Without earlier versions, only rows that the table lacks count.
                return self._compared(files, rows, stored, self._destination.rows_at(self._last.version))
        return self._compared(files, rows, stored, stored)

    def _compared(self, files: Sequence[SourceFile], rows: Relation, now: Relation, then: Relation) -> list[SourceFile]:
        names = [column.name for column in rows.data]
        compared = self._job.untransformed(names) or set(map(column_key, names))
        given, stored = comparable_values(self._destination, rows, compared)
        keys = [f"c{number}" for number in range(len(given))]

        def tally(values: Sequence[str], relation: Relation, *more: str) -> str:
            groups = ", ".join([*more, *keys])
            selected = f"SELECT {', '.join([*more, *values])} FROM {relation}"
            return f"(SELECT {groups}, count(*) AS n FROM ({selected}) GROUP BY {groups})"

        query = f"""SELECT DISTINCT {FILE.name} FROM {tally(given, rows, FILE.name)} f
                    JOIN {tally(stored, now)} a ON {all_of(f"f.{key} <=> a.{key}" for key in keys)}
                    LEFT JOIN {tally(stored, then)} b ON {all_of(f"f.{key} <=> b.{key}" for key in keys)}
                    WHERE coalesce(b.n, 0) - a.n < f.n"""
        present = {number for (number,) in fetch(self._engine, query)}
        return [file for number, file in enumerate(files) if number not in present]


def _rows(deliveries: Sequence[Delivery]) -> int:
    return sum(delivery.rows for delivery in deliveries)


def _priority(delivery: Delivery, date: str | None) -> tuple[bool, int]:
    return delivery.business_date == date, delivery.load_id
