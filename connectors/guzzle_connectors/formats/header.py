"""Finds the header among a table's first rows, below any title."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from guzzle_magic.plugins.formats import column_key

Row = Sequence[str]
MOST_TITLE_ROWS = 30
_NUMBER_OR_DATE = re.compile(r"[-+]?[\d.,:/ -]*\d")
_NAME = re.compile(r"[^\W\d]")
_NO_VALUE = ("na", "n/a", "nan", "none", "null", "unknown")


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
    """None where the rows are all blank."""
    present = [index for index, row in enumerate(rows) if filled(row)]
    if not present:
        return None
    candidates = present[:MOST_TITLE_ROWS]
    matches, most = {}, min(len(known), max(len(rows[index]) for index in candidates))
    for index in candidates:
        matches[index] = sum(key in known for key in set(map(column_key, rows[index])))
        if matches[index] == most:
            break
    best = max(matches, key=lambda index: matches[index])
    is_doubtful = False
    # One known name proves little further down, where it could be a value.
    is_chance = matches[best] == 1 and best != present[0] and (len(known) > 1 or not _reads_as_header(rows[best]))
    if not matches[best] or is_chance:
        best, is_doubtful = _below_titles(rows, present)
        is_doubtful |= _may_be_a_title(rows, [index for index in present if index >= best], best == present[0])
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


def _may_be_a_title(rows: Sequence[Row], present: Sequence[int], is_first: bool) -> bool:
    """Whether another header follows the one at the first of these: at once, or after more words and a gap."""
    starts = [1] * is_first
    for number, (earlier, index) in enumerate(pairwise(present[:MOST_TITLE_ROWS]), 1):
        if not _reads_as_header(rows[earlier][:1]):
            break
        starts += [number] * (index > earlier + 1)
    return any(_has_second_header([rows[index] for index in (present[0], *present[start:])]) for start in starts)


def _has_second_header(rows: Sequence[Row]) -> bool:
    """Whether the second row names every column, among them one that holds only numbers or dates below it."""
    if len(rows) < 4 or not 1 < filled(rows[1]) == used_width(rows[1]) >= used_width(rows[0]):
        return False
    names = [cell.strip().lower() for cell in rows[1][: used_width(rows[1])]]
    if len(set(names)) < len(names) or not all(_NAME.match(name) and name not in _NO_VALUE for name in names):
        return False
    columns = ([row[n] for row in rows[2:] if filled(row[n : n + 1])] for n in range(len(names)))
    return any(len(cells) > 1 and all(_NUMBER_OR_DATE.fullmatch(cell.strip()) for cell in cells) for cells in columns)


def _reads_as_header(row: Row) -> bool:
    return not any(_NUMBER_OR_DATE.fullmatch(cell.strip()) for cell in row)
