"""Turns a sheet's cells into columns of text."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from guzzle_connectors.formats.excel_parts import SheetXml
from guzzle_connectors.formats.text import empty_as_null, has_text
from guzzle_magic.plugins.formats import Batch, Format, Malformed
from guzzle_magic.sql.date_patterns import split_pattern, strftime_format
from guzzle_magic.sql.types import DATE, Type

BATCH_ROWS = 30_000
_LOCAL_NUMBER = r"\d,\d|\d\.\d{3}\.\d"


class LocalNumbers(Exception):
    """Text cells use a local number format, under which the number cell 1.234 could be read as 1234."""


@dataclass(frozen=True)
class CellWriting:
    """Writes number and date cells the way that the column's text cells will be read."""

    is_numeric: bool | None = False
    """None where the type is yet to be inferred."""
    in_exponents: bool = False
    """1234e-3 means the same under either decimal separator."""
    date_pattern: str | None = None
    keeps_every_digit: bool = False
    """A spreadsheet shows 15 digits, and a double has up to 17."""

    @classmethod
    def of(cls, options: Format, type_: Type | None, *, in_exponents: bool) -> CellWriting:
        if type_ is None and options.infer_schema:
            is_numeric, pattern = None, options.date_format or options.timestamp_format
        elif type_ and type_.is_temporal:
            is_numeric, pattern = False, options.date_format if type_ == DATE else options.timestamp_format
        else:
            is_numeric, pattern = bool(type_ and type_.is_numeric), None
        date_pattern = strftime_format(split_pattern(pattern)) if pattern else None
        return cls(is_numeric, in_exponents, date_pattern, bool(type_ and type_.is_floating))

    def column(self, cells: Sequence[Any], kinds: Set[type]) -> pa.Array:
        if str in kinds and self.is_numeric is not False:
            texts = pa.array(cells if len(kinds) == 1 else [c for c in cells if isinstance(c, str)], pa.string())
            if self.is_numeric is None and _any_match(texts, r"\pL"):
                return replace(self, is_numeric=False).column(cells, kinds)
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
                if self.keeps_every_digit:
                    text = repr(cell)
                if self.in_exponents and self.is_numeric is not False and "." in text:
                    sign, digits, exponent = Decimal(text).as_tuple()
                    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent:+}"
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
                seconds, fraction = divmod(abs(cell), timedelta(seconds=1))
                clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
                return f"{'-' * (cell.days < 0)}{clock}{f'.{fraction.microseconds:06}' if fraction else ''}"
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
    first_column: int
    xml: SheetXml

    def column(self, index: int, cells: Sequence[Any], first_row: int) -> pa.Array:
        kinds = set(map(type, cells)) - {type(None)}
        if time in kinds and (early := self.xml.early_times):
            cells = [
                _without_midnight(early.get((row, self.first_column + index), cell)) if type(cell) is time else cell
                for row, cell in enumerate(cells, first_row)
            ]
            kinds = set(map(type, cells)) - {type(None)}
        return self.writings.get(index, CellWriting()).column(cells, kinds)


def _without_midnight(cell: Any) -> Any:
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell


def read_rows(parts: Iterable[Iterable[list[Any]]], first_row: int, layout: SheetLayout) -> Iterator[Batch]:
    rows = chain.from_iterable(parts)
    while chunk := list(islice(rows, BATCH_ROWS)):
        cells = enumerate(zip(*chunk, strict=True))
        columns = [layout.column(index, column, first_row) for index, column in cells]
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
