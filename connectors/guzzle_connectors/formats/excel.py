"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field

from guzzle_connectors.extras import from_extra
from guzzle_connectors.formats.excel_parts import SheetXml, column_number
from guzzle_connectors.formats.header_detection import HeadedFormat, Header, filled, find_header, used_width
from guzzle_connectors.formats.unpacking import refuse_bomb, whole
from guzzle_connectors.spool import Spool
from guzzle_magic.config.model import ignored
from guzzle_magic.config.secret_fields import Secret
from guzzle_magic.errors import DataError, NoSuchSheet, listing, nearest
from guzzle_magic.plugins.formats import Expectations, OpenedFile, SourceFile
from guzzle_magic.sql.types import STRING, Column

if TYPE_CHECKING:
    import pyarrow as pa

HEAD_ROWS = 100
_ADDRESS = r"(?:'?(.+?)'?!)?\$?([A-Za-z]{1,3})\$?([1-9]\d*)(?::\$?([A-Za-z]{1,3})\$?([1-9]\d*)?)?"


class _Sheet(NamedTuple):
    book: Any
    cells: Any
    xml: SheetXml


class Excel(HeadedFormat):
    """One sheet of a workbook. Cells are read as text, whatever their display format, and typed by the job."""

    position_unit: ClassVar[str] = "row"
    file_ending: ClassVar[str] = "xlsx"
    writes_nested: ClassVar[bool] = False

    sheet_name: str | None = Field(None, description="Needed where several visible sheets hold data.")
    data_address: str | None = Field(
        None, pattern=f"^{_ADDRESS}$", description="The table's first cell or its range: B3, B3:F90, 'Q1'!B3."
    )
    empty_as_null: bool = ignored(True, "an empty cell is always NULL.")
    workbook_password: Secret | None = Field(None, description="Opens an encrypted workbook. Use a secret reference.")

    @property
    def part(self) -> str:
        return " ".join(filter(None, (self.sheet_name, self.data_address)))

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        from guzzle_connectors.formats.excel_cells import LocalNumbers

        try:
            return self._opened(file, expected, in_exponents=self.decimal_separator == ",")
        except LocalNumbers:
            return self._opened(file, expected, in_exponents=True)

    def _opened(self, file: SourceFile, expected: Expectations, *, in_exponents: bool) -> OpenedFile:
        from guzzle_connectors.formats.excel_cells import CellWriting, SheetLayout, read_rows

        sheet, (first_row, first_column), rows = self._rows(file)
        head = list(islice(rows, HEAD_ROWS))
        texts = [[CellWriting().text(cell) or "" for cell in row] for row in head]
        if sheet is None or (header := find_header(texts, expected.columns)) is None:
            return OpenedFile(file, (), lambda: iter(()))
        is_placed = self.skip_lines is not None or not self.contains_header or first_row > 1
        if is_placed:
            header = Header(next(index for index, row in enumerate(texts) if filled(row)), 0, 1)
        # Finding the merged cells takes a second pass, and they leave a gap in a header.
        if self.contains_header and filled(texts[header.index]) < max(map(used_width, texts[header.index :])):
            place = (first_row + header.index, first_column)
            texts[header.index] = _unmerged(file, sheet, texts[header.index], place, is_placed=is_placed)
        names = self.column_names(file, texts, header)
        columns, start = self.selected(file, names), header.index + self.contains_header
        layout = SheetLayout(
            {index: CellWriting.of(self, expected.type_of(name), in_exponents=in_exponents) for name, index in columns},
            [index for _, index in columns],
            named={index for index, name in enumerate(names) if name},
            first_column=first_column,
            xml=sheet.xml,
        )
        batches = Spool(read_rows([head[start:], rows], first_row + start, layout))
        return OpenedFile(file, tuple(Column(name, STRING) for name, _ in columns), batches.__iter__)

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        from guzzle_connectors.formats.excel_writer import write_sheet

        if self.workbook_password:
            raise DataError("Workbooks are written without encryption.", cure="Remove workbook_password.")
        write_sheet(rows, path, self.sheet_name or "Sheet1", with_header=self.contains_header)

    def _rows(self, file: SourceFile) -> tuple[_Sheet | None, tuple[int, int], Iterator[list[Any]]]:
        """The sheet, the row and column numbers of the first cell to read, and the cells from there on."""
        address = re.fullmatch(_ADDRESS, self.data_address or "A1")
        assert address
        sheet_name, left, top, right, bottom = address.groups()
        sheet = self._sheet(file, self.sheet_name or sheet_name)
        first = int(top) + (self.skip_lines or 0)
        if sheet is None or sheet.cells.start is None:
            return None, (first, 1), iter(())
        rows = islice(
            sheet.cells.iter_rows(preserve_errors=True, empty_as_none=True), first - 1, int(bottom) if bottom else None
        )
        if self.data_address is None and not self.columns:
            return sheet, (first, sheet.cells.start[1] + 1), rows
        # calamine leaves out the empty columns on the left, which addresses and positions count.
        margin, wanted = [None] * sheet.cells.start[1], slice(column_number(left) - 1, right and column_number(right))
        return sheet, (first, column_number(left)), ((margin + row)[wanted] for row in rows)

    def _sheet(self, file: SourceFile, name: str | None) -> _Sheet | None:
        from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

        content = self._content(file)
        try:
            book = CalamineWorkbook.from_filelike(content)
            if name:
                chosen = [known for known in book.sheet_names if known.strip().lower() == name.strip().lower()][:1]
            else:
                usual = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
                chosen = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen]
            sheets = [sheet for sheet in sheets if name or sheet.start]
        except CalamineError as error:
            if isinstance(error, PasswordError) or "EncryptedPackage".encode("utf-16-le") in content.getvalue():
                cure = "Set workbook_password in format_properties."
                raise DataError("The workbook is encrypted.", where=file.name, cure=cure) from error
            what = f"The file cannot be read as a workbook: {error}."
            raise DataError(what, where=file.name, cure="Check `format`, and that the file is complete.") from error
        if name and not sheets:
            raise NoSuchSheet(f"There is no sheet '{name}'.", where=file.name, cure=nearest(name, book.sheet_names))
        if len(sheets) > 1:
            what = f"Several sheets hold data: {listing(sheet.name for sheet in sheets)}."
            raise DataError(what, where=file.name, cure="Set sheet_name in format_properties.")
        if not sheets:
            return None
        xml = SheetXml(content, book.sheet_names.index(sheets[0].name))
        xml.refuse_formulas_without_results(file)
        return _Sheet(book, sheets[0], xml)

    def _content(self, file: SourceFile) -> io.BytesIO:
        content = io.BytesIO(whole(file))
        if self.workbook_password and not zipfile.is_zipfile(content):
            crypto, locked, content = from_extra("formats", "msoffcrypto"), content, io.BytesIO()
            try:
                book = crypto.OfficeFile(locked)
                book.load_key(password=self.workbook_password)
                book.decrypt(content)
            except (crypto.exceptions.DecryptionError, crypto.exceptions.FileFormatError, OSError) as error:
                raise DataError("workbook_password does not open the workbook.", where=file.name) from error
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(content) as parts:
            refuse_bomb(file, sum(part.file_size for part in parts.infolist()))
        content.seek(0)
        return content


def _unmerged(
    file: SourceFile, sheet: _Sheet, names: list[str], place: tuple[int, int], *, is_placed: bool
) -> list[str]:
    """The header's names, with those of cells that are merged down into it. `place` is its first cell."""
    from python_calamine import CalamineError

    try:
        merged = sheet.book.get_sheet_by_name(sheet.cells.name, load_merged_cells=True).merged_cell_ranges
    except CalamineError:  # Of an ods file, it cannot tell.
        return names
    row, names = place[0] - 1, list(names)
    for (top, left), (bottom, _) in merged:
        if not (top <= row <= bottom and 0 <= (index := left + 1 - place[1]) < len(names)):
            continue
        if top < row:
            names[index] = str(sheet.cells.to_python(skip_empty_area=False, nrows=top + 1)[top][left])
        elif not is_placed or bottom > row:
            raise DataError(
                f"The header in row {place[0]} has merged cells, so it may go on in the next row.",
                where=file.name,
                cure="In format_properties, set skip_lines to the number of rows above the header's last row."
                " If names then repeat, name the columns by position with `columns`.",
            )
    return names
