"""The two sheets whose rows a job picks by key: additional columns and truncated partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from guzzle_magic.authoring.excel.cells import Cell, Sheet
from guzzle_magic.authoring.excel.labels import Configuration, label_key
from guzzle_magic.authoring.excel.layout import Record, header_in, record_in
from guzzle_magic.errors import ConfigError, nearest


class Lookup:
    def __init__(self, field: str, sheets: Sequence[Sheet], configuration: Configuration) -> None:
        self._configuration = configuration
        self._detail, self._header = configuration.lookup_sheets[field]
        self.sheet = next((s for s in sheets if label_key(s.name) == label_key(self._detail.sheet_name)), None)
        self._records: dict[str, list[Record]] = {}
        self._has_header = False
        for record in self._rows() if self.sheet else ():
            if key := record.pop("column_id", None):
                self._records.setdefault(key.raw.casefold(), []).append({**record, "": key})

    def pick(self, cell: Cell) -> Iterator[tuple[Cell, Record]]:
        """The rows that a cell such as `2..4,9` lists, each with the cell of its key."""
        name = self._detail.sheet_name
        if self.sheet is None:
            raise cell.mistake(f"The workbook has no sheet '{name}'.", "Add it, or clear this cell.")
        if not self._has_header:
            labels = dict(self._header)
            what = f"No row has the headings '{labels['column_id']}' and '{labels['name']}'."
            raise ConfigError(what, where=self.sheet.name)
        for key in self._keys(cell):
            if not (records := self._records.get(key.casefold())):
                raise cell.mistake(f"The sheet '{name}' has no key '{key}'.", nearest(key, self._records))
            first, *others = records
            if others:
                raise others[0][""].mistake(f"The key '{key}' is also at {first[''].place}.", "Keep one.")
            yield first[""], {column: value for column, value in first.items() if column}

    def _rows(self) -> Iterator[Record]:
        assert self.sheet
        header: Record = {}
        names = self._header.by_label()
        for number, cells in self.sheet.rows.items():
            if self._has_header:
                yield record_in(cells, header)
            elif number > self._detail.header_row_index:
                header = header_in(cells, names)
                self._has_header = {"column_id", "name"} <= header.keys()

    def _keys(self, cell: Cell) -> Iterator[str]:
        for item in self._configuration.items(cell.text):
            # Excel's AutoCorrect makes one character of three dots.
            ends = item.replace("\u2026", "..").split(self._configuration.general.range_delimiter)
            first, last = ends[0].strip(), ends[-1].strip()
            if len(ends) != 2 or item.casefold() in self._records:
                yield item
            elif first.isdecimal() and last.isdecimal() and int(first) <= int(last):
                yield from map(str, range(int(first), int(last) + 1))
            else:
                raise cell.mistake(f"'{item}' is not a range of keys.", "Write two whole numbers, the lower first.")
