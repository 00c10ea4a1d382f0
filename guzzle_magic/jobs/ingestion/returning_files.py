"""Refuses a loaded file that comes back looking new: moved, copied, touched or corrected.

Its name, size and time raise the suspicion, and the table's rows settle it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from guzzle_magic.config.parameters import parse_date
from guzzle_magic.errors import DataError, listing
from guzzle_magic.jobs.ingestion.computed_columns import spells_date, steady_columns, stores_date, untransformed_columns
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.unrecorded_rows import (
    files_held_whole,
    holds_any_of,
    is_first_append,
    is_tracked_append,
    refuse_first_append_of_stored_rows,
)
from guzzle_magic.loading.deliveries import Selection, loaded_versions
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.shaping import with_job_columns
from guzzle_magic.plugins.engines import FILE, KEEP, Relation
from guzzle_magic.plugins.file_names import without_copy_marks, without_packing
from guzzle_magic.repository.records import Delivery

_ZIP_MEMBER = re.compile(r"(?<=\.zip)\[.*", re.IGNORECASE)
_AGAIN = "If its rows are to be added again, set source.on_changed_file: append."


@dataclass(frozen=True)
class ReturningFiles:
    job: IngestionJob
    destination: Destination
    selection: Selection
    checked: Relation
    loaded_columns: Collection[str]

    def refuse(self) -> None:
        if is_first_append(self.destination):
            refuse_first_append_of_stored_rows(self.destination, self._kept(), self._compared)
        elif is_tracked_append(self.destination):
            if self.job.source.properties.processed_file_path is None:
                self._refuse_moved()
            if self.job.source.on_changed_file is None:
                self._refuse_same_content(earlier := self._earlier_versions())
                self._refuse_corrections(earlier)

    @property
    def _compared(self) -> set[str]:
        return untransformed_columns(self.job, self.loaded_columns)

    def _kept(self, *files: int) -> Relation:
        condition = f"{FILE.name} IN ({', '.join(map(str, files))})" if files else "true"
        return self.destination.context.engine.view(f"SELECT * FROM {self.checked} WHERE {KEEP.name} AND {condition}")

    def _refuse_moved(self) -> None:
        move = next(self._moves(), None)
        if move and holds_any_of(self.destination, self._kept(), self._compared):
            raise self._refusal(
                f"It seems to be {move[0]}, which this job has loaded, under another name.",
                move[1],
                "If it is a new delivery, give it a new name and modification time.",
            )

    def _moves(self) -> Iterator[tuple[str, str]]:
        """The old and the new path of each file that may be a loaded one that is gone: moved, packed or unpacked."""
        # An object store gives a moved file a new time.
        context, local = self.destination.context, [new for new in self.selection.deliveries if "://" not in new.path]
        paths = context.repository.paths_resembling(local) - {new.path for new in local}
        root = context.home.root
        if gone := {path for path in paths if not os.path.exists(os.path.join(root, _ZIP_MEMBER.sub("", path)))}:
            by_trait = {trait: new.path for new in local for trait in _traits(new, new.path.rpartition("/")[2])}
            for *_, old in loaded_versions(self.destination.ledger.deliveries(gone)).values():
                member = found[0][1:-1].rpartition("/")[2] if (found := _ZIP_MEMBER.search(old.path)) else None
                yield from ((old.path, by_trait[trait]) for trait in by_trait.keys() & _traits(old, member))

    def _earlier_versions(self) -> dict[int, list[Delivery]]:
        """By file. A new date makes a new delivery of a loaded path, and a browser's `(1)` makes a new path."""
        deliveries = self.selection.deliveries
        paths = {new.path for new in deliveries if new.business_date}
        paths |= {path for new in deliveries if (path := without_copy_marks(new.path)) != new.path}
        history = loaded_versions(self.destination.ledger.deliveries(paths) if paths else ())
        found = (history.get(new.path) or history.get(without_copy_marks(new.path)) for new in deliveries)
        return {number: versions for number, versions in enumerate(found) if versions}

    def _refuse_same_content(self, earlier: Mapping[int, Sequence[Delivery]]) -> None:
        destination, deliveries = self.destination, self.selection.deliveries
        alike = [number for number, versions in earlier.items() if versions[-1].size == deliveries[number].size]
        if not alike:
            return
        rows = with_job_columns(destination.context, destination.section, self._kept(*alike))
        compared = steady_columns(self.job, destination.context.run, self.loaded_columns)
        for number in files_held_whole(destination, rows, compared):
            old = earlier[number][-1].path
            how = (
                "has been written again at the same size" if old == deliveries[number].path else f"is as long as {old}"
            )
            raise self._refusal(f"It {how}, and the table has all its rows.", self.selection.files[number].name, _AGAIN)

    def _refuse_corrections(self, earlier: Mapping[int, Sequence[Delivery]]) -> None:
        """A file that is named for its date, or has a successor beside it, is not one that each day overwrites."""
        deliveries = self.selection.deliveries
        series = {_without_digits(new.path) for number, new in enumerate(deliveries) if number not in earlier}
        is_snapshot = bool(earlier) and stores_date(self.job, self.destination.context.run)
        past = [
            number
            for number, (old, *later) in earlier.items()
            if old.path == deliveries[number].path
            if _names_its_date(old) or (_without_digits(old.path) in series and not later and not is_snapshot)
        ]
        if past and holds_any_of(self.destination, self._kept(*past), self._compared):
            raise DataError(
                "It has changed since an earlier run loaded it, and the table has some of its rows."
                " Nothing was loaded.",
                where=listing((self.selection.files[number].name for number in past), most=3),
                cure="If it was corrected, `replay` its date, or `undo` that run and run again."
                f" To pass it over, say {self._marking}. {_AGAIN}",
            )

    def _refusal(self, what: str, name: str, otherwise: str) -> DataError:
        cure = f"If it is the same delivery, say {self._marking}. {otherwise}"
        return DataError(f"{what} Nothing was loaded.", where=name, cure=cure)

    @property
    def _marking(self) -> str:
        return f"`state mark-loaded {self.destination.context.run.name} PATTERN`"


def _without_digits(path: str) -> str:
    return re.sub(r"\d+", "#", path)


def _names_its_date(file: Delivery) -> bool:
    return bool(file.business_date and spells_date(file.path.rpartition("/")[2], parse_date(file.business_date)))


def _traits(file: Delivery, name_in_zip: str | None) -> set[tuple[object, ...]]:
    """What outlasts a move, gzip or gunzip, and unzip."""
    return {(file.modified_ns, file.size), (file.modified_ns, without_packing(file.path)), (name_in_zip, file.size)}
