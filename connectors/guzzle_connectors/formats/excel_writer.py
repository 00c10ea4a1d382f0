"""Writes rows to a sheet."""

from __future__ import annotations

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from guzzle_magic.errors import DataError

MOST_ROWS = 1_048_576
MOST_CHARACTERS = 32_767
EXACT_DIGITS = 15


def write_sheet(rows: pa.RecordBatchReader, path: Path, title: str, *, with_header: bool) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(title) > 31 or re.search(r"[\\*?:/\[\]]", title):
        raise DataError(f"'{title}' cannot name a sheet.", cure="Use up to 31 characters, and none of \\*?:/[].")
    book = Workbook(write_only=True)
    sheet, room = book.create_sheet(title), MOST_ROWS - with_header

    def cell(name: str, value: Any) -> Any:
        if not _fits_a_cell(value):
            typed = WriteOnlyCell(sheet, _as_text(name, value))
            typed.data_type = "s"  # Never a formula or an error value.
            return typed
        if isinstance(value, float) and float(f"{value:.16g}") != value:  # As openpyxl would write it.
            typed = WriteOnlyCell(sheet, repr(value))
            typed.data_type = "n"
            return typed
        return value.replace(tzinfo=None) if isinstance(value, datetime) else value

    names = rows.schema.names
    try:
        if with_header:
            sheet.append(list(map(cell, names, names)))
        for batch in rows:
            if (room := room - batch.num_rows) < 0:
                raise DataError(f"A sheet holds {MOST_ROWS:,} rows.", cure="Filter the rows, or write another format.")
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append(list(map(cell, names, row)))
    finally:
        book.save(path)


def _as_text(name: str, value: Any) -> str:
    text = f"\\x{value.hex().upper()}" if isinstance(value, bytes) else str(value)
    if len(text) > MOST_CHARACTERS or re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", text):
        what = f"A cell of '{name}' cannot hold {text[:40]!r}: it is too long, or has a control character."
        raise DataError(what, cure="Clean the column with transform_sql, or write another format.")
    # A workbook spells a character as _x000D_, so text that looks like that needs an escape itself.
    return re.sub(r"\r|_(?=x[0-9A-Fa-f]{4}_)", lambda found: f"_x{ord(found[0]):04X}_", text)


def _fits_a_cell(value: Any) -> bool:
    """Whether Excel holds it exactly. Anything else is written as text."""
    match value:
        case float():
            return value - value == 0
        case int() | Decimal():
            return len("".join(map(str, Decimal(value).as_tuple().digits)).rstrip("0")) <= EXACT_DIGITS
        case datetime():
            is_repeated_hour = value.replace(fold=0).utcoffset() != value.replace(fold=1).utcoffset()
            return value.year >= 1900 and not value.microsecond % 1000 and not is_repeated_hour
        case date():
            return value.year >= 1900
    return value is None
