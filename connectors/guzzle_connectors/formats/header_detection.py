"""Header rows in delimited text and workbooks: finding the header below any title, and the options about it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Annotated, ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import KeyPath, ListOrMap
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Format, SourceFile, column_key

Row = Sequence[str]
MOST_TITLE_ROWS = 30
_COMMENT_MARKS = ("#", "//", "-- ")
_NUMBER_OR_DATE = re.compile(r"[-+]?[\d.,:/ -]*\d")
_NAME = re.compile(r"[^\W\d]")
_NO_VALUE = ("", "na", "n/a", "nan", "none", "null", "unknown")
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Header:
    index: int
    known_names: int
    """How many of its cells the job or its table expects."""
    agreement: float
    """The share of the rows below that are as wide as it is."""
    is_doubtful: bool = False
    may_be_a_row: bool = False


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def used_width(row: Row) -> int:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def find_header(rows: Sequence[Row], known: Collection[str]) -> Header | None:
    """The row with the most known names, or else the first that is no title. None where the rows are all blank."""
    present = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not present:
        return None
    comments = list(takewhile(lambda index: rows[index][0].startswith(_COMMENT_MARKS), present))
    if len(comments) == 1 and not any(_reads_as_header(rows[index][:1]) for index in present[1:2]):
        comments = []  # As in `#,name` above `1,Ann`.
    table = present[len(comments) :] or present
    candidates = [*table[:MOST_TITLE_ROWS], *comments[-1:]]
    matches, most = {}, min(len(known), max(len(rows[index]) for index in candidates))
    for index in candidates:
        matches[index] = sum(key in known for key in set(map(column_key, rows[index])))
        if matches[index] == most:
            break
    best = max(matches, key=lambda index: matches[index])
    is_doubtful = False
    # One known name proves little further down, where it could be a value.
    is_chance = matches[best] == 1 and best > table[0] and (len(known) > 1 or not _reads_as_header(rows[best]))
    if not matches[best] or is_chance:
        best, is_doubtful = _below_titles(rows, table)
        is_doubtful |= any(map(_has_second_header, _bodies(rows, [index for index in table if index >= best])))
        # Some programs write the header as a comment.
        is_doubtful |= any(len(rows[index]) == len(rows[best]) for index in comments[-1:])
    width = used_width(rows[best])
    below = [used_width(rows[index]) <= width <= len(rows[index]) for index in present if index > best]
    # Years and dates do name columns, but hardly the first.
    may_be_a_row = not known and not _reads_as_header(rows[best][:1])
    return Header(best, matches.get(best, 0), sum(below) / len(below) if below else 1, is_doubtful, may_be_a_row)


def _below_titles(rows: Sequence[Row], present: Sequence[int]) -> tuple[int, bool]:
    widths = Counter(used_width(rows[index]) for index in present)
    width = max(widths, key=lambda width: (widths[width], width))
    for index in present[:MOST_TITLE_ROWS]:
        row, is_set_apart = rows[index], index + 1 < len(rows) and not filled(rows[index + 1])
        if filled(row) * 2 <= width or (is_set_apart and used_width(row) < width):
            continue
        # Below a gap, a row may be a header although it names years.
        follows_gap = index > 0 and not filled(rows[index - 1])
        if index == present[0] or not _reads_as_header(row[:1] if follows_gap else row):
            break
        # A few words straight above rows of words may as well be a header that has too few names.
        is_bare = index == 1 and all(len(cell.split()) == 1 for cell in rows[0])
        return index, is_bare and all(_reads_as_header(rows[other]) for other in present)
    return present[0], False


def _bodies(rows: Sequence[Row], present: Sequence[int]) -> Iterator[list[Row]]:
    """The rows below the first of these, and those below each gap that only labelled rows stand above."""
    for number, above in enumerate(takewhile(lambda n: _reads_as_header(rows[n][:1]), present[:MOST_TITLE_ROWS]), 1):
        if number == 1 or above + 1 not in present:
            yield [rows[index] for index in present[number:]]


def _has_second_header(body: Sequence[Row]) -> bool:
    """Whether the body starts with rows of words, the last of which names columns of numbers or dates."""
    words = list(takewhile(_reads_as_header, body))
    if not words:
        return False
    row, rest = words[-1], body[len(words) :]
    names = {n: name for n, cell in enumerate(row) if (name := cell.strip().lower()) not in _NO_VALUE}
    columns = ([other[n] for other in rest if filled(other[n : n + 1])] for n in names if _NAME.match(names[n]))
    above_numbers = sum(len(cells) > 1 and all(map(_is_number_or_date, cells)) for cells in columns)
    names_every_column = len(set(names.values())) == used_width(row) > 1
    return above_numbers > 1 or (above_numbers == 1 and names_every_column)


def _is_number_or_date(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell.strip()))


def _reads_as_header(row: Row) -> bool:
    return not any(map(_is_number_or_date, row))


class HeadedFormat(Format):
    contains_header: bool = Field(True, description="Without a header, the columns are col1, col2 and so on.")
    skip_lines: int | None = Field(None, ge=0, description="Lines above the header. Found per file if unset.")
    columns: Annotated[dict[str, int], ListOrMap] = Field(
        {}, description="Selects and names columns by position, counted from 1."
    )

    asks: ClassVar = {"contains_header": Ask("Has a header"), "columns": rare("Columns by position")}

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if any(position < 1 for position in self.columns.values()):
            yield ("columns",), "Positions are counted from 1."

    def column_names(self, file: SourceFile, rows: Sequence[Row], header: Header) -> list[str]:
        """A column with neither a name nor a value is padding, and stays nameless."""
        if header.is_doubtful:
            raise DataError(
                "Its start may be a title or the header, or the header may have several rows.",
                where=file.name,
                cure="In format_properties, set skip_lines to the number of lines above the header, which may be 0.",
            )
        if header.may_be_a_row and "contains_header" not in self.model_fields_set:
            raise DataError(
                f"Its first line starts with {rows[header.index][0].strip()}, so it may be a row and not a header.",
                where=file.name,
                cure="In format_properties, set contains_header: false for a row, or true for a header.",
            )
        body = [row for row in rows[header.index + self.contains_header :] if filled(row)]
        if self.contains_header:
            names = [
                " ".join(cell.split()) or (f"col{n + 1}" if any(filled(row[n : n + 1]) for row in body) else "")
                for n, cell in enumerate(rows[header.index])
            ]
            names = names[: used_width(names)]
        else:
            width = max({len(row) for row in body}, key=lambda width: (sum(len(row) == width for row in body), width))
            names = [f"col{number}" for number in range(1, width + 1)]
        if len(names) > MAX_COLUMNS:
            what = f"The file has more than {MAX_COLUMNS:,} columns."
            raise DataError(what, where=file.name, cure="Check its format.")
        return names

    def selected(self, file: SourceFile, names: Sequence[str]) -> list[tuple[str, int]]:
        """The name and index of each column to read."""
        if self.columns and (last := max(self.columns.values())) > len(names):
            raise DataError(f"`columns` asks for position {last} of {len(names)}.", where=file.name)
        by_position = [(name, position - 1) for name, position in self.columns.items()]
        return by_position or [(name, index) for index, name in enumerate(names) if name]
