"""Streams a delimited file through Arrow's parser, accounting for every line."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from guzzle_connectors.formats.text import MAX_RECORD_BYTES, has_text, open_text, too_long
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Malformed, SourceFile, undecodable

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

PIECE_BYTES = 2**17

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


@dataclass(frozen=True)
class Layout:
    charset: str
    delimiter: str
    quote: str
    escape: str
    is_spaced: bool = False
    """Whether a space follows each delimiter, as when a file is typed by hand."""
    skip_lines: int = 0
    width: int = 0
    """The usual number of fields in a line, padding included."""
    named: tuple[int, ...] = ()
    selected: tuple[int, ...] = ()
    header: tuple[str, ...] = ()
    """The header's cells, to skip where concatenated exports repeat it. Empty if a row could look the same."""

    @property
    def dialect(self) -> dict[str, Any]:
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        return {"delimiter": self.delimiter, **quoting}

    @property
    def needs_rewriting(self) -> bool:
        return bool(self.escape) or self.is_spaced

    def as_rfc_4180(self, text: str) -> str:
        return self._with_doubled_quotes(self._without_spaces(text) if self.is_spaced else text)

    def _without_spaces(self, text: str) -> str:
        d, q, e = (re.escape(character or "\0") for character in (self.delimiter, self.quote, self.escape))
        quoted = rf"{q}(?:[^{q}{e}]|{e}.|{q}{q})*+{q}"
        return re.sub(rf"(?:({d}) ?|(?<![^\r\n])(?={q}))({quoted})?", r"\1\2", text, flags=re.DOTALL)

    def _with_doubled_quotes(self, text: str) -> str:
        """Parsers would drop the escape character everywhere, so that C:\\data became C:data."""
        if not self.escape or not self.quote or self.escape not in text:
            return text
        d, q, e = map(re.escape, (self.delimiter, self.quote, self.escape))
        escaped = re.compile(f"{e}([{q}{e}])")

        def doubled(field: re.Match[str]) -> str:
            return escaped.sub(lambda pair: pair[1] * (2 if pair[1] == self.quote else 1), field[0])

        return re.sub(rf"(?<![^{d}\r\n]){q}(?:[^{q}{e}]|{e}.|{q}{q})*+{q}", doubled, text, flags=re.DOTALL)


def read_batches(file: SourceFile, layout: Layout) -> Iterator[Batch]:
    import pyarrow as pa

    try:
        yield from _DelimitedFile(file, layout).batches()
    except UnicodeError as error:
        raise undecodable(file, layout.charset) from error
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise too_long(file) from error
        if "UTF8" in str(error) or "Expected" in str(error):  # A ragged line fails only if it cannot be decoded.
            raise undecodable(file, layout.charset) from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise


class _DelimitedFile:
    def __init__(self, file: SourceFile, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self._ragged: list[tuple[int, str]] = []
        self._next_record = layout.skip_lines + 1
        self._start_lines: np.ndarray | None = None

    def batches(self) -> Iterator[Batch]:
        import numpy as np

        with self._open() as reader:
            for batch in reader:
                numbers = np.arange(self._next_record, self._next_record + batch.num_rows + len(self._ragged))
                if self._ragged:
                    numbers = np.setdiff1d(numbers, [n for n, _ in self._ragged], assume_unique=True)[: batch.num_rows]
                self._next_record = int(numbers[-1]) + 1 if batch.num_rows else self._next_record
                if self._start_lines is None and any(map(self._may_be_misquoted, batch.columns)):
                    self._read_strictly()
                yield from self._whole_rows(batch, self._lines(numbers))
                yield from self._ragged_rows(before=self._next_record)
        yield from self._ragged_rows(before=None)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        layout, names = self._layout, [str(index) for index in range(self._layout.width)]

        def set_aside(row: Any) -> str:
            self._ragged.append((row.number, row.text))
            return "skip"

        with self._rewritten() if layout.needs_rewriting else self._file.open() as stream:
            # A stream starts a thread, which takes longer than parsing a small file.
            is_small = not layout.needs_rewriting and stream.seekable() and stream.size() <= PIECE_BYTES
            rows = (arrow_csv.read_csv if is_small else arrow_csv.open_csv)(
                stream,
                # Arrow numbers the ragged lines only when one thread parses.
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=MAX_RECORD_BYTES,
                    skip_rows=layout.skip_lines,
                    column_names=names,
                    encoding="utf8" if layout.needs_rewriting else layout.charset,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter,
                    quote_char=layout.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            yield rows.to_batches() if is_small else rows

    def _rewritten(self) -> Any:
        """The file in UTF-8 with RFC 4180 quoting."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with open_text(self._file, self._layout.charset) as text:
            pending = ""
            while lines := text.readlines(MAX_RECORD_BYTES):
                pending += "".join(lines)
                rewritten = self._layout.as_rfc_4180(pending)
                # An odd number of quotes means that a quoted field goes on in the next lines.
                if rewritten.count(self._layout.quote) % 2 == 0 or len(pending) > 2 * MAX_RECORD_BYTES:
                    copy.write(rewritten.encode())
                    pending = ""
            copy.write(self._layout.as_rfc_4180(pending).encode())
        copy.seek(0)
        return copy

    def _may_be_misquoted(self, values: pa.Array) -> bool:
        """Whether a value shows signs of quoting that went wrong, which Arrow would not complain of."""
        quote = self._layout.quote.encode()
        found: set[bytes] = set()
        for piece in _pieces(values):
            if b"\n" in piece or b"\r" in piece:
                return True
            found.update(mark for mark in (b"\\", quote) if mark and mark in piece)
        if quote not in found or b"\\" in found:
            return quote in found
        import pyarrow.compute as pc

        return bool(pc.any(pc.ends_with(values, self._layout.quote)).as_py())  # As `"a "b" c"` is read.

    def _read_strictly(self) -> None:
        """Checks all the quoting, and notes the line on which each record starts."""
        import numpy as np

        if self._start_lines is not None:
            return
        layout = self._layout
        opened = (
            io.TextIOWrapper(self._rewritten(), "utf-8", newline="")
            if layout.needs_rewriting
            else open_text(self._file, layout.charset)
        )
        with opened as text:
            reader = csv.reader(islice(text, layout.skip_lines, None), strict=True, **layout.dialect)
            ends = [0]
            try:
                ends.extend(reader.line_num for _ in reader)
            except csv.Error as error:
                raise DataError(
                    "A quoted value is not closed properly, so the lines after it cannot be told apart.",
                    where=self._file.name,
                    line=layout.skip_lines + ends[-1] + 1,
                    cure="Correct the quotes. If the file writes \\\" for a quote, set escape_char: '\\' in"
                    " format_properties; if it has no quoting, set quote_delimiter: ''.",
                ) from error
        self._start_lines = np.array(ends) + layout.skip_lines + 1

    def _lines(self, records: np.ndarray) -> np.ndarray:
        return records if self._start_lines is None else self._start_lines[records - self._layout.skip_lines - 1]

    def _whole_rows(self, batch: pa.RecordBatch, lines: np.ndarray) -> Iterator[Batch]:
        import pyarrow as pa

        layout, size, malformed = self._layout, batch.nbytes - 3 * batch.num_rows * batch.num_columns, []
        padding = [column for index, column in enumerate(batch.columns) if index not in layout.named]
        may_be_blank = all(column.null_count or _starts_with_space(column) for column in batch.columns)
        if may_be_blank or any(column.null_count < len(column) for column in padding):
            has_value, has_surplus = has_text(batch.columns), has_text(padding, batch.num_rows)
            for row, line in zip(batch.filter(pa.array(has_surplus)).to_pylist(), lines[has_surplus], strict=True):
                text = layout.delimiter.join(cell or "" for cell in row.values())
                malformed.append(Malformed(int(line), text, "a value stands in a column that has no header"))
            is_row = has_value & ~has_surplus
            batch, lines = batch.filter(pa.array(is_row)), lines[is_row]
        if layout.header and any(
            layout.header[0].encode() in piece for piece in _pieces(batch.column(0), overlap=2**8)
        ):
            is_row = ~_repeats(layout.header, batch)
            batch, lines = batch.filter(pa.array(is_row)), lines[is_row]
        yield Batch([batch.column(index) for index in layout.selected], lines, malformed, size)

    def _ragged_rows(self, before: int | None) -> Iterator[Batch]:
        """Lines with another number of fields. Those that differ only in trailing separators are fine."""
        import numpy as np
        import pyarrow as pa

        ready = [(number, text) for number, text in self._ragged if before is None or number < before]
        if not ready:
            return
        del self._ragged[: len(ready)]
        if self._may_be_misquoted(pa.array([text for _, text in ready])):
            self._read_strictly()
        layout, rows, lines, malformed = self._layout, [], [], []
        for line, (_, text) in zip(self._lines(np.array([number for number, _ in ready])).tolist(), ready, strict=True):
            cells = next(csv.reader([text], **layout.dialect))
            used = {index for index, cell in enumerate(cells) if cell.strip()}
            if used and len(cells) > layout.named[-1] and used <= set(layout.named):
                rows.append(cells)
                lines.append(line)
            elif used:
                malformed.append(Malformed(line, text, f"expected {layout.named[-1] + 1} fields, found {len(cells)}"))
        columns = (
            [pa.array([row[index] or None for row in rows], pa.string()) for index in layout.selected] if rows else []
        )
        yield Batch(columns, np.array(lines), malformed)


def _pieces(values: pa.Array, overlap: int = 0) -> Iterator[bytes]:
    """Only bytes can be searched fast, and small copies stay in the processor's cache."""
    view = memoryview(values.buffers()[2])
    return (bytes(view[start : start + PIECE_BYTES + overlap]) for start in range(0, len(view), PIECE_BYTES))


def _repeats(header: tuple[str, ...], batch: pa.RecordBatch) -> np.ndarray:
    import numpy as np
    import pyarrow.compute as pc

    columns = [pc.utf8_ltrim(batch.column(0), "\ufeff"), *batch.columns[1:]]
    same = (pc.equal(values.fill_null(""), name) for name, values in zip(header, columns, strict=False))
    return np.logical_and.reduce([one.to_numpy(zero_copy_only=False) for one in same])


def _starts_with_space(column: pa.Array) -> bool:
    """Whether any value might. Cheap, so that clean batches skip the search for blank rows."""
    import numpy as np

    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32, len(column))
    return bool(data.size and (np.frombuffer(data, np.uint8).take(starts, mode="clip") <= ord(" ")).any())
