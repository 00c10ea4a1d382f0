"""What calamine does not report of an xlsx sheet, read from the sheet's own XML."""

from __future__ import annotations

import io
import re
import zipfile
from datetime import datetime, timedelta
from functools import cached_property

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile

# A formula that a program wrote and no spreadsheet has worked out. An empty text result has t="str".
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_NEGATIVE = re.compile(rb'<c [^>]*?r="([A-Z]+)(\d+)"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>(-[\d.Ee+-]+)</v>')


class SheetXml:
    """A workbook in another format has none, and so gives no findings."""

    def __init__(self, content: io.BytesIO, number: int) -> None:
        """`number` is the sheet's place in the workbook, counted from 0."""
        self._content, self._number = content, number

    def refuse_formulas_without_results(self, file: SourceFile) -> None:
        """Formulas without a stored result would be read as empty cells."""
        if "xl/calcChain.xml" in self._names:  # A spreadsheet has worked them out.
            return
        if b"</f>" in (cells := self._cells()) and (found := _NO_RESULT.search(cells)):
            raise DataError(
                f"The formula in {found[1].decode()} has no saved result.",
                where=file.name,
                cure="Open the workbook in a spreadsheet program and save it.",
            )

    @cached_property
    def early_times(self) -> dict[tuple[int, int], datetime | timedelta]:
        """What each negative number is as a date, by row and column number. calamine keeps only its time of day."""
        counts_from_1904 = re.search(rb'date1904="(1|true)"', self._part("xl/workbook.xml"))
        epoch = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 30)
        times: dict[tuple[int, int], datetime | timedelta] = {}
        for letters, row, number in _NEGATIVE.findall(self._cells()):
            if float(number) >= (datetime.min - epoch).days:
                span = timedelta(milliseconds=round(float(number) * 86_400_000))
                times[int(row), column_number(letters.decode())] = span if float(number) > -1 else epoch + span
        return times

    @cached_property
    def _names(self) -> list[str]:
        if not zipfile.is_zipfile(self._content):
            return []
        with zipfile.ZipFile(self._content) as parts:
            return parts.namelist()

    def _cells(self) -> bytes:
        ids = re.findall(rb'<(?:\w+:)?sheet [^>]*?\w+:id=("[^"]*")', self._part("xl/workbook.xml"))
        for link in re.findall(rb"<Relationship [^>]*>", self._part("xl/_rels/workbook.xml.rels")):
            target = re.search(rb'Target="(?:/xl/)?([^"]*)"', link)
            if target and any(b" Id=" + id_ in link for id_ in ids[self._number :][:1]):
                return self._part(f"xl/{target[1].decode()}")
        return b""

    def _part(self, name: str) -> bytes:
        if name not in self._names:
            return b""
        with zipfile.ZipFile(self._content) as parts:
            return parts.read(name)


def column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - ord("A") + 1) for place, letter in enumerate(reversed(letters.upper())))
