"""Makes files that people open in a spreadsheet. Text stays text."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from guzzle_magic.errors import GuzzleError
from guzzle_magic.secret_masking import redact

MOST_CHARACTERS_IN_CELL = 32_767
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def put_text(sheet: Any, row: int, column: int, text: str) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    cell = sheet.cell(row, column)
    if len(text) > MOST_CHARACTERS_IN_CELL or ILLEGAL_CHARACTERS_RE.search(text):
        raise GuzzleError(
            f"Excel cannot hold the text that starts {text[:40]!r}: it is too long, or has control characters.",
            where=f"{sheet.title}!{cell.coordinate}",
        )
    if text:
        cell.value = text
        cell.data_type = "s"  # Or else "=1" would become a formula, and "#N/A" an error.
    return cell


def workbook_bytes(workbook: Any) -> bytes:
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def as_xlsx(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Font

    sheet = (workbook := Workbook()).active
    sheet.title, sheet.freeze_panes = title, "A2"
    lines = [header, *rows]
    for number, line in enumerate(lines, 1):
        for column, text in enumerate(line, 1):
            put_text(sheet, number, column, redact(text))
    for cell, texts in zip(sheet[1], zip(*lines, strict=True), strict=True):
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = min(max(map(len, texts)) + 4, 60)
    sheet.auto_filter.ref = sheet.dimensions
    return workbook_bytes(workbook)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    """With a byte order mark, by which Excel knows UTF-8, and an apostrophe before what it would compute."""
    lines = (map(redact, row) for row in (header, *rows))
    guarded = ([f"'{text}" if text.startswith(_FORMULA_STARTS) else text for text in line] for line in lines)
    csv.writer(buffer := io.StringIO()).writerows(guarded)
    return buffer.getvalue().encode("utf-8-sig")
