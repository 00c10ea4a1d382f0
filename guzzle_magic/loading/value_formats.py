"""Detects each file's date and number formats from the shapes of its values.

A shape is a value with each digit turned into 9 and each letter into a, so that the engine reduces a column of millions
of values to a few rows.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guzzle_magic.plugins.engines import FILE, Engine, fetch
from guzzle_magic.sql.conversions import GROUPING_MARKS, STANDARD, ValueFormat
from guzzle_magic.sql.quoting import literal
from guzzle_magic.sql.types import Column

_TIME = r"(?:(?P<gap>[ a])(?P<hour>99?):99(?P<seconds>:99(?P<fraction>\.9{1,6})?)?(?P<half> ?aa)?)?"
# TableShape, and its patterns. {s} is the separator; {a} and {b} are day and month in the file's order.
_DATES = (
    (r"9999(?P<s>[/.])99?(?P=s)99?", ("yyyy{s}M{s}d",)),
    (r"9{8}(?P<s>)", ("yyyyMMdd",)),
    (r"99?(?P<s>[-/.])99?(?P=s)9999", ("{a}{s}{b}{s}yyyy",)),
    (r"99?(?P<s>[-/. ])a{3,9}(?P=s)9999", ("d{s}MMM{s}yyyy", "d{s}MMMM{s}yyyy")),
    (r"a{3,9} 99?(?P<s>,?) 9999", ("MMM d{s} yyyy", "MMMM d{s} yyyy")),
    (r"99?(?P<s>[-/.])(99?|aaa)(?P=s)99", ()),
)


@dataclass(frozen=True)
class ValueShape:
    text: str
    count: int
    example: str
    day_first: int
    """How many of the values can only be read with the day first."""
    month_first: int
    symmetric: int
    """How many read the same either way."""


@dataclass(frozen=True)
class Ambiguous:
    example: str
    doubt: str
    option: str


FileColumn = tuple[int, str]
"""A file's index and a column's name."""
ValueShapes = Mapping[FileColumn, Sequence[ValueShape]]


def tally(engine: Engine, rows: str, texts: Mapping[str, str]) -> ValueShapes:
    """The shapes of each named expression over the rows, file by file."""
    cells = ", ".join(f"named_struct('name', {literal(name)}, 'text', trim({x}))" for name, x in texts.items())
    number = "try_cast(regexp_extract(text, '^([0-9][0-9]?)[-/.]([0-9][0-9]?)[-/.]', {}) AS int)"
    bare = "regexp_replace(text, '^[-+]?0([.,])|^[-+]', '$1')"  # A lone zero cannot start a group.
    found = fetch(
        engine,
        f"""SELECT file, name, shape, sum(copies), min(text), count_if(a BETWEEN 13 AND 31 AND b <= 12),
                   count_if(b BETWEEN 13 AND 31 AND a <= 12), sum(if(a = b, copies, 0))
            FROM (SELECT *, {number.format(1)} AS a, {number.format(2)} AS b,
                         regexp_replace(regexp_replace({bare}, '[0-9]', '9'), '[A-Za-z]', 'a') AS shape
                  FROM (SELECT {FILE.name} AS file, cell.name, cell.text, count(*) AS copies
                        FROM {rows} LATERAL VIEW explode(array({cells})) cells AS cell
                        WHERE length(cell.text) BETWEEN 1 AND 50 GROUP BY 1, 2, 3))
            GROUP BY 1, 2, 3 ORDER BY 4 DESC, 3 LIMIT 100000""",
    )
    shapes: dict[FileColumn, list[ValueShape]] = defaultdict(list)
    for file, name, *shape in found:
        shapes[file, name].append(ValueShape(*shape))
    return shapes


def decide(shapes: ValueShapes, columns: Sequence[Column]) -> dict[FileColumn, ValueFormat | Ambiguous]:
    types = {column.name: column.type for column in columns}
    numbers_of_file: dict[int, list[ValueShape]] = defaultdict(list)
    for (file, name), found in shapes.items():
        if types[name].is_numeric:
            numbers_of_file[file].extend(found)
    of_file = {file: _separators(numbers_of_file[file]) for file in {file for file, _ in shapes}}
    return {
        (file, name): _date_format(found) if types[name].is_temporal else _number_format(found, of_file[file])
        for (file, name), found in shapes.items()
    }


def is_unusual(shape: ValueShape, column: Column) -> bool:
    """Whether a value looks like a date or number in a format other than the standard one."""
    if column.type.is_temporal:
        return _date_form(shape) is not None
    return bool(re.fullmatch(f"[9.,{GROUPING_MARKS}]*9", shape.text)) and not re.fullmatch(r"9*\.?9*", shape.text)


def _date_form(shape: ValueShape) -> tuple[tuple[str, ...], str] | None:
    """The patterns of the date, and the pattern of the time after it."""
    for date, patterns in _DATES:
        if match := re.fullmatch(date + _TIME, shape.text):
            return tuple(pattern.replace("{s}", match["s"]) for pattern in patterns), _time_pattern(match)
    return None


def _time_pattern(match: re.Match[str]) -> str:
    if not match["hour"]:
        return ""
    seconds = (":ss" if match["seconds"] else "") + (".SSSSSS" if match["fraction"] else "")
    gap = " " if match["gap"] == " " else "'T'"
    return f"{gap}h:mm{seconds}{match['half'][:-1]}" if match["half"] else f"{gap}H:mm{seconds}"


def _date_format(shapes: Sequence[ValueShape]) -> ValueFormat | Ambiguous:
    families: dict[tuple[str, ...], list[tuple[ValueShape, str]]] = defaultdict(list)
    for shape in shapes:
        if form := _date_form(shape):
            families[form[0]].append((shape, form[1]))
    if not families:
        return STANDARD
    dates, members = max(families.items(), key=lambda family: sum(shape.count for shape, _ in family[1]))
    found, times = [shape for shape, _ in members], sorted({time for _, time in members})
    total, example = sum(shape.count for shape in found), found[0].example
    if total <= sum(shape.count for shape in shapes if shape.text.startswith("9999-")):
        return STANDARD
    option = "timestamp_format" if any(times) else "date_format"
    if not dates:
        return Ambiguous(example, "has a two-digit year", option)
    day_first, month_first = any(s.day_first for s in found), any(s.month_first for s in found)
    if "{a}" in dates[0] and day_first == month_first and sum(s.symmetric for s in found) < total:
        return Ambiguous(example, "could have the day or the month first", option)
    a, b = "Md" if month_first else "dM"
    return ValueFormat(tuple(date.format(a=a, b=b) + time for date in dates for time in times))


def _evidence(shapes: Sequence[ValueShape], separator: str) -> int:
    """How many values make sense only with this decimal separator."""
    other = "," if separator == "." else "."
    grouped = f"9{{1,3}}([{other}{GROUPING_MARKS}]999)+"
    decisive = rf"(?!9{{1,3}}[.,]999$)((9*|{grouped})[{separator}]9+|9{{1,3}}([{other}]999){{2,}})"
    return sum(shape.count for shape in shapes if re.fullmatch(decisive, shape.text))


def _separators(shapes: Sequence[ValueShape]) -> tuple[int, int]:
    """The evidence for a decimal point, and for a decimal comma."""
    return _evidence(shapes, "."), _evidence(shapes, ",")


def _number_format(column: Sequence[ValueShape], of_file: tuple[int, int]) -> ValueFormat | Ambiguous:
    is_plain = all(re.fullmatch(r"9*\.?9*|.*a.*", shape.text) for shape in column)
    for point, comma in (_separators(column), of_file):
        if point or comma:
            return (
                ValueFormat(decimal_separator=",") if comma > point else STANDARD if is_plain else ValueFormat((), ".")
            )
    doubtful = [shape for shape in column if re.fullmatch("9{1,3},999", shape.text)]
    if not doubtful:
        return STANDARD if is_plain else ValueFormat(decimal_separator=".")
    if 2 * sum(shape.count for shape in doubtful) > sum(shape.count for shape in column):
        return Ambiguous(
            doubtful[0].example, "could have a decimal comma or a thousands separator", "decimal_separator"
        )
    return STANDARD
