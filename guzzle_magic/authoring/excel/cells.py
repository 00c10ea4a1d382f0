"""Reads a workbook into sheets of text cells. Each cell knows its address, for error messages."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter, quote_sheetname

from guzzle_magic.errors import ConfigError, UsageError

BLANK_ROWS_THAT_END_A_SHEET = 10
MOST_UNPACKED_BYTES = 200_000_000

_NO_RESULT = "(a formula)"
_ODD_SPACES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2007": " ", "\u200b": "", "\ufeff": ""})
_SQL_PIECES = re.compile(
    r"""(?P<kept>--[^\n]* | /\*.*?\*/ | `[^`]*` | '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*")
      | ['\u2018\u2019] (?P<single>.*?) ['\u2018\u2019] (?!\w)
      | ["\u201c\u201d] (?P<double>.*?) ["\u201c\u201d]
      | [\u00a0\u202f\u2007\u200b\ufeff]""",
    re.VERBOSE | re.DOTALL,
)


class Cell(NamedTuple):
    sheet: str
    row: int
    column: int
    raw: str
    is_error: bool = False

    @property
    def place(self) -> str:
        sheet = self.sheet if self.sheet.isidentifier() else quote_sheetname(self.sheet)
        return f"{sheet}!{get_column_letter(self.column)}{self.row}"

    @property
    def text(self) -> str:
        return self._checked().translate(_ODD_SPACES).strip()

    @property
    def sql(self) -> str:
        """The text as SQL: curly quotes and odd spaces are made plain, except inside straight quotes."""
        text = self._checked()
        if re.fullmatch(r"\d{4}-\d\d-\d\d( [\d:.]+)?", text):  # A bare date would be read as a subtraction.
            return f"{'TIMESTAMP' if ' ' in text else 'DATE'} '{text}'"
        return text if text.isascii() else _SQL_PIECES.sub(_straightened, text).strip()

    def mistake(self, what: str, cure: str = "") -> ConfigError:
        return ConfigError(what, where=self.place, cure=cure)

    def _checked(self) -> str:
        if self.is_error and self.raw == _NO_RESULT:
            raise self.mistake("The formula has no saved result.", "Open the workbook in a spreadsheet and save it.")
        if self.is_error:
            raise self.mistake(f"The cell shows the error {self.raw}.", "Correct its formula, or type the text.")
        return self.raw


def _straightened(piece: re.Match[str]) -> str:
    if piece["kept"]:
        return piece["kept"]
    mark = {"single": "'", "double": '"'}.get(str(piece.lastgroup), "")
    return mark + piece[piece.lastgroup or 0].translate(_ODD_SPACES) + mark


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: dict[int, dict[int, Cell]]
    """The cells that hold something, by row and column, in order."""
    merged_until: dict[tuple[int, int], tuple[int, int]]
    """The last row and column of each merged range, by its first."""
    unread: list[Cell]
    """The cells after the blank rows that end the sheet."""

    def column_after(self, cell: Cell) -> int:
        return self._end_of(cell)[1] + 1

    def covers(self, cell: Cell, row: int) -> bool:
        """Whether the cell is merged down to that row."""
        return row <= self._end_of(cell)[0]

    def _end_of(self, cell: Cell) -> tuple[int, int]:
        return self.merged_until.get(start := (cell.row, cell.column), start)


def read_workbook(path: Path) -> list[Sheet]:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns of features that saving would lose.
            parts = ZipFile(file)
            if sum(part.file_size for part in parts.infolist()) > MOST_UNPACKED_BYTES:
                raise UsageError("The workbook unpacks to more than 200 MB.", where=str(path), cure="Split it.")
            workbook = load_workbook(file, data_only=True, keep_links=False)
            if any(b"</f>" in parts.read(name) for name in parts.namelist() if name.startswith("xl/worksheets/")):
                _mark_formulas_without_results(workbook, load_workbook(file, keep_links=False))
    except UsageError:
        raise
    except Exception as error:  # A damaged file fails in zipfile, the XML parser or openpyxl, each in its own way.
        if isinstance(error, OSError) and error.strerror:
            raise UsageError(f"The file cannot be read: {error.strerror}.", where=str(path)) from error
        cure = "Save it from Excel as .xlsx, without a password."
        raise UsageError("This is not a readable Excel workbook.", where=str(path), cure=cure) from error
    return [_sheet(worksheet) for worksheet in workbook.worksheets]


def _mark_formulas_without_results(values: Any, formulas: Any) -> None:
    """Marks formulas that have no saved result as errors. Read as empty, they would silently drop a filter."""
    for sheet in formulas.worksheets:
        for place in (place for place, cell in sheet._cells.items() if cell.data_type == "f"):
            result = values[sheet.title].cell(*place)
            if result.value is None and result.data_type == "n":
                result.value, result.data_type = _NO_RESULT, "e"


def _sheet(worksheet: Any) -> Sheet:
    name, unread, last_row = worksheet.title, list[Cell](), 0
    rows: dict[int, dict[int, Cell]] = {}
    # iter_rows would make a cell for every gap, and one stray format can leave billions of them.
    for (row, column), stored in sorted(worksheet._cells.items()):
        if stored.value is not None and (text := _text(stored)):
            cell = Cell(name, row, column, text, stored.data_type == "e")
            if rows and row - last_row > BLANK_ROWS_THAT_END_A_SHEET:
                unread.append(cell)
            else:
                rows.setdefault(last_row := row, {})[column] = cell
    worksheet._cells.clear()  # The cells form reference cycles, which are slow to collect.
    merged = {(area.min_row, area.min_col): (area.max_row, area.max_col) for area in worksheet.merged_cells.ranges}
    return Sheet(name, rows, merged, unread)


def _text(cell: Any) -> str:
    match value := cell.value:
        case str():
            text = value.replace("_x000D_", "").replace("\r\n", "\n").strip()
            # Excel takes the first apostrophe of 'ALL' as its text prefix, and drops it.
            is_clipped = text.count("'") % 2 and not text.startswith("'") and cell.quotePrefix
            return f"'{text}" if is_clipped else text if text.translate(_ODD_SPACES).strip() else ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case int() if re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
