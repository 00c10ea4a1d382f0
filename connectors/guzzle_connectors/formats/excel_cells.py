"""Turns a sheet's cells into columns of text, and columns into cells."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from guzzle_connectors.formats.text import empty_as_null, has_text
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Batch, Format, Malformed
from guzzle_magic.sql.patterns import split_pattern, strftime_format
from guzzle_magic.sql.types import DATE, Type

BATCH_ROWS = 30_000
MOST_ROWS = 1_048_576
MOST_CHARACTERS = 32_767
EXACT_DIGITS = 15
_LOCAL_NUMBER = r"\d,\d|\d\.\d{3}\.\d"


class LocalNumbers(Exception):
    """Text cells spell numbers in a local way, by which the number cell 1.234 could be taken for 1234."""


@dataclass(frozen=True)
class CellWriting:
    """Writes number and date cells the way that the column's text cells will be read."""

    is_numeric: bool | None = False
    """None where the type is yet to be inferred."""
    in_exponents: bool = False
    """1234e-3 means the same under either decimal separator."""
    date_pattern: str | None = None

    @classmethod
    def of(cls, options: Format, type_: Type | None, *, in_exponents: bool) -> CellWriting:
        if type_ is None and options.infer_schema:
            is_numeric, pattern = None, options.date_format or options.timestamp_format
        elif type_ and type_.is_temporal:
            is_numeric, pattern = False, options.date_format if type_ == DATE else options.timestamp_format
        else:
            is_numeric, pattern = bool(type_ and type_.is_numeric), None
        return cls(is_numeric, in_exponents, strftime_format(split_pattern(pattern)) if pattern else None)

    def column(self, cells: Sequence[Any]) -> pa.Array:
        kinds = set(map(type, cells)) - {type(None)}
        if str in kinds and self.is_numeric is not False:
            texts = pa.array(cells if len(kinds) == 1 else [c for c in cells if isinstance(c, str)], pa.string())
            if self.is_numeric is None and _any_match(texts, r"\pL"):
                return replace(self, is_numeric=False).column(cells)
            if not self.in_exponents and _any_match(texts, _LOCAL_NUMBER):
                raise LocalNumbers
        if kinds <= {str}:
            return empty_as_null(pa.array(cells, pa.string()))
        if kinds == {date} and not self.date_pattern:
            return pa.array(cells, pa.date32()).cast(pa.string())
        if kinds <= {date, datetime} and not self.date_pattern:
            return pa.array([cell and str(cell) for cell in cells], pa.string())
        if kinds == {float}:
            numbers = pa.array(cells, pa.float64())
            with suppress(pa.ArrowInvalid):
                return numbers.cast(pa.int64()).cast(pa.string())
            if self.is_numeric and not self.in_exponents:  # The column's type will drop any floating-point noise.
                return numbers.cast(pa.string())
        return pa.array(list(map(self.text, cells)), pa.string())

    def text(self, cell: Any) -> str | None:
        match cell:
            case float():
                text = f"{cell:.15g}" if abs(cell) < 1e15 else f"{Decimal(repr(cell)):f}".removesuffix(".0")
                if self.in_exponents and self.is_numeric is not False and "." in text:
                    sign, digits, exponent = Decimal(text).as_tuple()
                    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
                return text
            case None | "":
                return None
            case bool():
                return str(cell).lower()
            case date() if self.date_pattern:
                text = cell.strftime(self.date_pattern)
                loses_time = isinstance(cell, datetime) and datetime.strptime(text, self.date_pattern) != cell
                return str(cell) if loses_time else text
            case timedelta():
                seconds = round(abs(cell.total_seconds()))
                return f"{'-' * (cell.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            case CellError():
                return cell.value
        return str(cell)


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


@dataclass(frozen=True)
class SheetLayout:
    writings: Mapping[int, CellWriting]
    selected: Sequence[int]
    named: Collection[int]


def read_rows(parts: Iterable[Iterable[list[Any]]], first_row: int, layout: SheetLayout) -> Iterator[Batch]:
    rows = chain.from_iterable(parts)
    while chunk := list(islice(rows, BATCH_ROWS)):
        cells = enumerate(zip(*chunk, strict=True))
        columns = [layout.writings.get(index, CellWriting()).column(column) for index, column in cells]
        numbers = np.arange(first_row, first_row + len(chunk))
        has_surplus = has_text([column for n, column in enumerate(columns) if n not in layout.named], len(chunk))
        malformed = [
            Malformed(
                int(numbers[row]),
                ",".join(column[row].as_py() or "" for column in columns),
                "a value stands in a column that has no header",
            )
            for row in np.flatnonzero(has_surplus)
        ]
        is_row = has_text(columns) & ~has_surplus
        mask = pa.array(is_row)
        yield Batch([columns[index].filter(mask) for index in layout.selected], numbers[is_row], malformed)
        first_row += len(chunk)


def write_sheet(rows: pa.RecordBatchReader, path: Path, title: str, *, with_header: bool) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(title) > 31 or re.search(r"[\\*?:/\[\]]", title):
        raise DataError(f"'{title}' cannot name a sheet.", cure="Use up to 31 characters, and none of \\*?:/[].")
    book = Workbook(write_only=True)
    sheet, room = book.create_sheet(title), MOST_ROWS - with_header

    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            value = value.replace(tzinfo=None)
        if not isinstance(value, str) and _fits_a_cell(value):
            return value
        text = value.hex() if isinstance(value, bytes) else str(value)
        if len(text) > MOST_CHARACTERS or re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            what = f"A cell cannot hold {text[:40]!r}: it is too long, or has a control character."
            raise DataError(what, cure="Clean the column with transform_sql, or write another format.")
        typed = WriteOnlyCell(sheet, text)
        typed.data_type = "s"  # Never a formula or an error value.
        return typed

    try:
        if with_header:
            sheet.append(list(map(cell, rows.schema.names)))
        for batch in rows:
            if (room := room - batch.num_rows) < 0:
                raise DataError(f"A sheet holds {MOST_ROWS:,} rows.", cure="Filter the rows, or write another format.")
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append(list(map(cell, row)))
    finally:
        book.save(path)


def _fits_a_cell(value: Any) -> bool:
    """Whether Excel holds it exactly. Anything else is written as text."""
    match value:
        case float():
            return value - value == 0
        case int() | Decimal():
            return len(Decimal(value).normalize().as_tuple().digits) <= EXACT_DIGITS
        case date():
            return value.year >= 1900
    return value is None
