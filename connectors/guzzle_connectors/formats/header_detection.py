"""Finds the header among a table's first rows, below any title."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from guzzle_magic.plugins.formats import column_key

Row = Sequence[str]
MOST_TITLE_ROWS = 30
_COMMENT_MARKS = ("#", "//", "-- ")
_NUMBER_OR_DATE = re.compile(r"[-+]?[\d.,:/ -]*\d")
_NAME = re.compile(r"[^\W\d]")
_NO_VALUE = ("", "na", "n/a", "nan", "none", "null", "unknown")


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


def used_width(row: Row) -> int:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def find_header(rows: Sequence[Row], known: Collection[str]) -> Header | None:
    """The row with the most known names, or else the first that is no title. None where the rows are all blank."""
    present = [index for index, row in enumerate(rows) if filled(row)]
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
