"""Fixed-width text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from guzzle_connectors.formats.text import empty_as_null, matching_lines, read_lines
from guzzle_magic.config.model import AnyCase, KeyPath, ListOrMap
from guzzle_magic.plugins.formats import Batch, Expectations, Format, OpenedFile, SourceFile
from guzzle_magic.sql.types import STRING, Column

_TRIMS = {"leading": "ascii_ltrim", "trailing": "ascii_rtrim", "both": "ascii_trim"}
_PLACE = re.compile(r"(?:([1-9]\d{0,6}) *- *)?([1-9]\d{0,6})")


class FixedWidth(Format):
    """Text whose columns stand at fixed places, counted in characters."""

    columns: Annotated[dict[str, str], ListOrMap] = Field(
        min_length=1, description="Each column's width, or its `start-length` counted from 1."
    )
    contains_header: bool = Field(False, description="The first line holds no data.")
    skip_lines: int = Field(0, ge=0, description="Lines above the header, or above the data.")
    trim_whitespace: Annotated[Literal["none", "leading", "trailing", "both"], AnyCase] = Field(
        "both", description="Which padding to remove."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        for name, place in self.columns.items():
            if "${" not in place and not _PLACE.fullmatch(place):
                yield ("columns",), f"'{name}' has '{place}'. Give a width such as 8, or start-length such as 11-8."

    def header_lines(self, file: SourceFile, expected: Expectations) -> int:
        return self.skip_lines + self.contains_header

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        schema = tuple(Column(name, STRING) for name in self.columns)
        return OpenedFile(file, schema, partial(self._batches, file, expected.charset))

    def _spans(self) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for start, length in (_PLACE.findall(place)[0] for place in self.columns.values()):
            first = int(start) - 1 if start else spans[-1][1] if spans else 0
            spans.append((first, first + int(length)))
        return spans

    def _batches(self, file: SourceFile, charset: str) -> Iterator[Batch]:
        import pyarrow as pa
        import pyarrow.compute as pc

        spans = self._spans()
        last_start, end = max(start for start, _ in spans), max(stop for _, stop in spans)
        # Widths describe the whole line. Places may pick from a longer one.
        is_whole_line = not any("-" in place for place in self.columns.values())
        for lines, numbers in read_lines(file, charset, self.skip_lines + self.contains_header):
            is_ascii = (lengths := pc.utf8_length(lines)).equals(pc.binary_length(lines))
            # Editors strip trailing spaces, so the last column may be short or missing.
            fits = pc.greater_equal(lengths, last_start)
            if is_whole_line and (pc.max(lengths).as_py() or 0) > end:
                fits = pc.and_(fits, pc.less_equal(pc.utf8_length(pc.ascii_rtrim_whitespace(lines)), end))
            lines, numbers, malformed = matching_lines(lines, numbers, fits, f"the line is not {end} characters long")
            if is_ascii:
                cells = [pc.binary_slice(lines.view(pa.binary()), *span).view(pa.string()) for span in spans]
            else:
                cells = [pc.utf8_slice_codeunits(lines, *span) for span in spans]
            if trim := _TRIMS.get(self.trim_whitespace):  # Here too, since padding would defeat the fast casts.
                cells = [pc.call_function(trim, [column], pc.TrimOptions(" ")) for column in cells]
            yield Batch(list(map(empty_as_null, cells)), numbers, malformed, lines.nbytes)
