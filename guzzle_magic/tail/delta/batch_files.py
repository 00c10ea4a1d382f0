"""Opens a batch's files, and refuses those whose columns do not fit the table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from guzzle_magic.errors import DataError, listing
from guzzle_magic.ingest.file_columns import align_columns
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile, column_key
from guzzle_magic.sql.types import STRING, Schema
from guzzle_magic.storage.joined_files import Joined, join
from guzzle_magic.tail.batches import Fault
from guzzle_magic.tail.delta.formats import charset
from guzzle_magic.tail.delta.local_copies import LocalCopies
from guzzle_magic.tail.destinations import BatchLoad, TailContext
from guzzle_magic.tail.files import CSV, JSON, SMALL_FILE_BYTES

LINES_PER_FILE = 2**40
"""A row's position is its file's number times this, plus its line."""


class WrongColumns(DataError):
    pass


@dataclass(frozen=True)
class OpenedPart:
    opened: OpenedFile
    lines: Mapping[int, int | None]
    """Its files by number. For joined files, the number of rows that each must give."""


class BatchOpener:
    def __init__(
        self,
        tail: TailContext,
        work: BatchLoad,
        format_: Format,
        known: Schema,
        made: Collection[str],
        copies: LocalCopies,
    ) -> None:
        """`known` are the columns that files may have. `made` are computed by the rule, so files may lack them."""
        self._tail, self._dest, self._batch = tail, work.rule.dest, work.batch
        self._format, self._known, self._made, self._copies = format_, known, made, copies
        self._types = {column_key(column.name): column.type for column in known}
        self._expected = Expectations(charset(self._dest), self._types)
        self._usual: frozenset[str] = frozenset()
        self._header_lines = 0
        if self._batch.format == CSV:
            self._header_lines = getattr(format_, "contains_header", 0) + (getattr(format_, "skip_lines", 0) or 0)

    def refuse(self, number: int, error: DataError) -> None:
        fault: Fault = "invalid_schema" if isinstance(error, WrongColumns) else "corrupted"
        line = f"line {error.line}: " if error.line and error.file == self._batch.files[number].path else ""
        reason = f"{line}{error.reason} {error.cure}".strip()
        reason = reason.replace("source.properties.charset", "Dest.Encoding")
        self._batch.refused[self._batch.files[number].url] = (
            fault,
            reason.replace("format_properties", "FormatProperties"),
        )

    def open(self, numbers: Iterable[int]) -> Iterator[OpenedPart]:
        can_join = self._batch.format in (CSV, JSON) and self._expected.charset == "utf-8"
        small = []
        for number in numbers:
            file = self._batch.files[number]
            if can_join and file.size < SMALL_FILE_BYTES and not file.ending[1] and not self._copies.has_grown(number):
                small.append(number)
            else:
                yield from self.open_alone(number)
        contents = ((number, self._copies.content(number)) for number in small)
        for part in join(contents, self._header_lines, self._copies.folder):
            yield from self._open_joined(part) if isinstance(part, Joined) else self.open_alone(part)

    def open_alone(self, number: int) -> Iterator[OpenedPart]:
        self._tail.pause()
        try:
            has_grown = self._copies.has_grown(number)
            opened = self._open_new_lines(number) if has_grown else self._fitted(self._copies.source_file(number))
        except DataError as error:
            self.refuse(number, error)
        else:
            if opened.schema:
                yield OpenedPart(_placed(opened, lambda lines: lines + number * LINES_PER_FILE), {number: None})

    def with_commonest_header(self, inputs: list[OpenedPart]) -> list[OpenedPart]:
        """For a new table, the commonest header is the right one."""
        if self._known or self._batch.format != CSV or self._dest.adds_fields or not inputs:
            return inputs
        headers: Counter[frozenset[str]] = Counter()
        for one in inputs:
            headers[_keys(one.opened)] += len(one.lines)
        self._usual = max(headers, key=lambda keys: (headers[keys], len(keys)))
        others = [number for one in inputs if _keys(one.opened) != self._usual for number in one.lines]
        return [*(one for one in inputs if _keys(one.opened) == self._usual), *self.open(others)]

    def _open_joined(self, joined: Joined) -> Iterator[OpenedPart]:
        first = next(iter(joined.lines))
        try:
            opened = self._fitted(SourceFile.local(joined.path, str(joined.path)))
            # The header must be where the join took it to be.
            alone = self._fitted(self._copies.source_file(first))
            is_sound = _count_records(alone) == joined.lines[first]
            is_sound &= self._batch.format == JSON or alone.schema == opened.schema
        except DataError:
            is_sound = False
        if not is_sound:
            for half in in_halves(joined.lines):
                yield from self.open(half)
            return
        numbers, counts = np.array(list(joined.lines)), np.array(list(joined.lines.values()))
        lines_before = counts.cumsum() - counts

        def place(lines: np.ndarray) -> np.ndarray:
            member = (lines_before.searchsorted(lines - self._header_lines) - 1).clip(0)
            return numbers[member] * LINES_PER_FILE + lines - lines_before[member]

        yield OpenedPart(_placed(opened, place), joined.lines)

    def _fitted(self, file: SourceFile) -> OpenedFile:
        opened, dest = self._format.open(file, self._expected), self._dest
        if self._batch.format == CSV and self._known and opened.schema and not _keys(opened) & self._types.keys():
            opened = self._by_position(file, opened)
        align_columns([opened], {}, clean_names=False)
        if self._usual and opened.schema and _keys(opened) != self._usual:
            raise WrongColumns(f"Its columns are not the other files' {listing(sorted(self._usual))}.")
        if not (self._known and opened.schema):
            return opened
        unknown = [repr(column.name) for column in opened.schema if column_key(column.name) not in self._types]
        if unknown and not (dest.adds_fields or dest.ignore_unknown_values):
            cure = "To add such columns, set AllowFieldAddition; to leave them out, IgnoreUnknownValues."
            raise WrongColumns(f"The table has no column {listing(unknown)}.", cure=cure)
        lacking = sorted(self._types.keys() - _keys(opened) - set(self._made))
        if lacking and self._batch.format == CSV and not (dest.adds_fields or dest.allow_jagged_rows):
            raise WrongColumns(f"It lacks the column {listing(lacking)}.", cure="If it may, set AllowJaggedRows.")
        return opened

    def _by_position(self, file: SourceFile, opened: OpenedFile) -> OpenedFile:
        """Matches columns by position, as BigQuery always does. Here it is only for a file with no known header."""
        if self._dest.skip_leading_rows is None:
            if all(column.type == STRING for column in self._known):  # A header would pass for a row.
                cure = "Set SkipLeadingRows to load by position: 0 without a header, 1 with one."
                raise WrongColumns("Its first line names none of the table's columns.", cure=cure)
            opened = self._format.model_copy(update={"contains_header": False}).open(file, self._expected)
        supplied = [column for column in self._known if column_key(column.name) not in self._made]
        columns = supplied if len(supplied) == len(opened.schema) else self._known
        surplus = len(opened.schema) - len(columns)
        if (surplus > 0 and not self._dest.ignore_unknown_values) or (surplus < 0 and not self._dest.allow_jagged_rows):
            what = (
                f"It has no header that the table knows, and {len(opened.schema)} columns in place of {len(columns)}."
            )
            raise DataError(what)
        renamed = [replace(given, name=known.name) for given, known in zip(opened.schema, columns, strict=False)]
        return replace(opened, schema=(*renamed, *opened.schema[len(renamed) :]))

    def _open_new_lines(self, number: int) -> OpenedFile:
        if (header_lines := self._format.header_lines(self._copies.source_file(number), self._expected)) is None:
            raise DataError("It has grown, and is not one record after another, so its new records cannot be told.")
        new = self._copies.new_lines(number, header_lines)
        return new.numbered(self._fitted(new.file))


def in_halves(numbers: Collection[int]) -> list[list[int]]:
    return [list(numbers)[: len(numbers) // 2], list(numbers)[len(numbers) // 2 :]]


def _keys(opened: OpenedFile) -> frozenset[str]:
    return frozenset(column_key(column.name) for column in opened.schema)


def _count_records(opened: OpenedFile) -> int:
    try:
        return sum(len(batch.positions) + len(batch.malformed) for batch in opened.read())
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"The file cannot be read: {error}") from error


def _placed(opened: OpenedFile, place: Callable[[np.ndarray], np.ndarray]) -> OpenedFile:
    def read() -> Iterator[Batch]:
        for batch in opened.read():
            places = place(np.array([record.position for record in batch.malformed], np.int64)).tolist()
            malformed = [replace(record, position=at) for record, at in zip(batch.malformed, places, strict=True)]
            yield replace(batch, positions=place(batch.positions.astype(np.int64)), malformed=malformed)

    return replace(opened, read=read, native=None)
