"""Finds a job's source files, checks their control totals, tracks their failures, and archives them."""

from __future__ import annotations

import glob
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guzzle_magic.errors import DataError, counted, listing
from guzzle_magic.jobs.ingestion.settings import IngestionSource
from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.datastores import HoldsFiles, MovesFiles
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.local_files import is_being_written, is_meant, without_packing

MOST_FAILURES_SHOWN = 3
OUTCOME_FOLDERS = ("processed", "partial", "rejected")
CONTROL_FILE_BYTES = 4096
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""By the number of hexadecimal digits."""
_COUNT = re.compile(rb"(?im)^\W*count\W*?[,;:=\t ][ \"]*(\d+)[\",;\t ]*\r?$")
_NAMED_SUM = re.compile(rb"(?im)^\W*(?:checksum|md5|sha-?\d+)(?:sum)?(?: ?\(.*\))?\"?[,;:=\t ]+\"?([^\"\s]*)")
# As md5sum and sha256sum write it.
_BARE_SUM = re.compile(rb"(?im)^\W*([0-9a-f]{32,})(?:\s|$)")


class RefusedFiles(DataError):
    """Files that were read, and failed their checksum, control total or failure threshold."""

    def __init__(self, summary: DataError, errors: Mapping[SourceFile, DataError]) -> None:
        super().__init__(summary.what, where=summary.where, cure=summary.cure)
        self.errors = errors


def delivered(file: SourceFile) -> SourceFile:
    """The file as it lies at the endpoint, which for a member of a zip archive is that archive."""
    return file.archive or file


def is_open(file: SourceFile) -> bool:
    """Whether a process has the file open for writing. Only a local disk can tell."""
    return "://" not in file.location and is_being_written(delivered(file).location)


def without_ending(name: str) -> str:
    return re.sub(r"\.[^./]+$", "", without_packing(name))


def matching_files(source: IngestionSource, context: RunContext) -> list[SourceFile]:
    """The files that match the pattern, except control files, temporary files and archived ones."""
    properties = source.properties
    files = context.datastore(source.endpoint).require(HoldsFiles).files(str(properties.source_file_pattern))
    if properties.processed_file_path is not None:
        moved = tuple(f"{_joined(properties.processed_file_path, folder)}/" for folder in OUTCOME_FOLDERS)
        files = [file for file in files if not posixpath.normpath(file.name).startswith(moved)]
    if control := properties.control_file:
        files = [file for file in files if not file.name.endswith(control.ending)]
    return _without_files_of_later_dates(
        context, _without_temporary(files, str(properties.source_file_pattern), context)
    )


def _without_temporary(files: list[SourceFile], pattern: str, context: RunContext) -> list[SourceFile]:
    temporary = {file.name for file in files if not is_meant(file.name, pattern)}
    if not temporary:
        return files
    note = f"Passed over {counted(len(temporary), 'temporary file')}: {listing(sorted(temporary), most=3)}."
    if note not in context.report.notes:
        context.report.notes.append(note)
    return [file for file in files if file.name not in temporary]


@dataclass
class FileHandling:
    source: IngestionSource
    context: RunContext
    failed: dict[SourceFile, DataError] = field(default_factory=dict)
    refused: set[SourceFile] = field(default_factory=set)
    """Of the failed files, those whose rows are at fault. The others may load once the job is corrected."""
    with_rejects: set[SourceFile] = field(default_factory=set)

    def control_totals(self, files: Sequence[SourceFile]) -> dict[SourceFile, int]:
        """Refuses the files that fail their checksums."""
        if self.source.properties.control_file is None:
            return {}
        controls = {file: self._control(file) for file in dict.fromkeys(map(delivered, files))}
        damaged = {file: error for file, control in controls.items() if (error := control.checksum_error(file))}
        if errors := {file: damaged[delivered(file)] for file in files if delivered(file) in damaged}:
            raise RefusedFiles(next(iter(errors.values())), errors)
        return {file: control.count for file, control in controls.items() if control.count is not None}

    def compare_totals(self, totals: Mapping[SourceFile, int], rows_read: Mapping[SourceFile, int]) -> None:
        found: Counter[SourceFile] = Counter()
        for file, rows in rows_read.items():
            found[delivered(file)] += rows
        errors = {
            file: DataError(
                f"The file has {counted(found[whole], 'record')},"
                f" but {self.control_name(whole)} says {totals[whole]:,}.",
                where=whole.name,
                cure="Have it sent again.",
            )
            for file in rows_read
            if (whole := delivered(file)) in totals and totals[whole] != found[whole]
        }
        if errors:
            raise RefusedFiles(next(iter(errors.values())), errors)

    def control_name(self, file: SourceFile) -> str:
        control = self.source.properties.control_file
        assert control
        folder, name = posixpath.split(without_ending(delivered(file).name) + control.ending)
        return _joined(folder if control.path is None else control.path, name)

    def blame(self, error: DataError, files: Sequence[SourceFile]) -> bool:
        """Marks the files that the error is about as failed, and returns whether there are any."""
        if isinstance(error, RefusedFiles):
            self.refused.update(error.errors)
            errors = dict(error.errors)
        else:
            errors = {file: error for file in files if error.file in (file.name, delivered(file).name)}
        self.failed |= errors
        return bool(errors)

    def report_failures(self) -> None:
        reasons = [
            f"{file.name} was left out: {error.reason} {error.cure}".strip() for file, error in self.failed.items()
        ]
        more = len(reasons) - MOST_FAILURES_SHOWN
        self.context.report.warnings += reasons[:MOST_FAILURES_SHOWN] + [f"So were {more:,} more."] * (more > 0)

    def move(self, files: Collection[SourceFile]) -> str:
        """Archives the files by their outcome, and returns a note that says where."""
        folder, context = self.source.properties.processed_file_path, self.context
        if folder is None or context.is_preview or not files:
            return ""
        if owner := context.datastore(self.source.endpoint).deferred_owner(folder):
            return f"No file was moved, since the folder is also that of '{owner}'."
        outcomes: dict[SourceFile, str | None] = {delivered(file): "processed" for file in files}
        for group, outcome in ((self.with_rejects, "partial"), (self.failed, None), (self.refused, "rejected")):
            outcomes |= {delivered(file): outcome for file in group if delivered(file) in outcomes}
        # A file that has changed since it was read, or that is still open and may grow, is left for the next run.
        unchanged = {delivered(file) for file in matching_files(self.source, context) if not is_open(file)}
        moves = {file: _joined(folder, outcome) for file, outcome in outcomes.items() if outcome and file in unchanged}
        for file, destination in moves.items():
            self._move(file.name, destination)
        for name, destination in {
            control.name: to for file, to in moves.items() for control in self._controls(file)
        }.items():
            self._move(name, destination)
        return " ".join(f"Moved {counted(n, 'file')} to {to}." for to, n in Counter(moves.values()).items())

    def _move(self, name: str, folder: str) -> None:
        stem = without_ending(name)
        stamped = f"{stem}_{self.context.run.job_instance_id}{name.removeprefix(stem)}"
        self.context.datastore(self.source.endpoint).require(MovesFiles).move(name, _joined(folder, stamped))

    def _controls(self, file: SourceFile) -> list[SourceFile]:
        if self.source.properties.control_file is None:
            return []
        return (
            self.context.datastore(self.source.endpoint).require(HoldsFiles).files(glob.escape(self.control_name(file)))
        )

    def _control(self, file: SourceFile) -> Control:
        for control in self._controls(file):
            return Control.read(control, file)
        what = f"Its control file {self.control_name(file)} is missing."
        raise DataError(what, where=file.name, cure="Run again when it is there.")


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name)).lstrip("/")


def _without_files_of_later_dates(context: RunContext, files: list[SourceFile]) -> list[SourceFile]:
    """In a replay, each date gets the files that it had the first time, however many match by now."""
    if context.run.batch_id < 0 or not files:
        return files
    paths = {file: context.home.relative(file.location) for file in files}
    early = context.repository.files_of_later_batches(context.state_name, context.run, set(paths.values()))
    return [file for file, path in paths.items() if path not in early]


@dataclass(frozen=True)
class Control:
    """What a control file says about its data file: the number of records, and checksums."""

    name: str
    count: int | None
    checksums: tuple[str, ...]

    @classmethod
    def read(cls, control: SourceFile, data: SourceFile) -> Control:
        with control.open() as stream:
            # Digits are the same bytes in every usual charset, but for the zeros of UTF-16.
            text = stream.read(CONTROL_FILE_BYTES).replace(b"\0", b"")
        count = _COUNT.search(text)
        sums = [found.decode("latin-1").lower() for found in (*_NAMED_SUM.findall(text), *_BARE_SUM.findall(text))]
        if not count and not sums:
            cure = "It needs a line such as `count, 42` or `checksum, HEX`."
            raise DataError(f"{control.name} gives no count.", where=data.name, cure=cure)
        for unknown in (given for given in sums if len(given) not in _ALGORITHMS):
            what = f"{control.name} gives the checksum '{unknown}', which cannot be checked."
            raise DataError(what, where=data.name, cure="Use MD5, SHA-1, SHA-256 or SHA-512, in hexadecimal.")
        return cls(control.name, int(count[1]) if count else None, tuple(sums))

    def checksum_error(self, file: SourceFile) -> DataError | None:
        for given in self.checksums:
            digest = hashlib.new(_ALGORITHMS[len(given)], usedforsecurity=False)
            with (file.open_packed or file.open)() as stream:
                while chunk := stream.read(2**20):
                    digest.update(chunk)
            if (found := digest.hexdigest()) != given:
                what = f"The file's {digest.name} is {found}, but {self.name} says {given}."
                return DataError(what, where=file.name, cure="Have it sent again.")
        return None
