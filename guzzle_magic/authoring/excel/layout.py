"""Finds a sheet's fields, clauses and mapping rows by their labels, wherever they stand."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from guzzle_magic.authoring.excel.cells import Cell, Sheet
from guzzle_magic.authoring.excel.labels import ClauseLabels, Configuration, label_key
from guzzle_magic.errors import ConfigError

SCRIPTS = ("s_pre_sql", "s_post_sql", "t_pre_sql", "t_post_sql")
CLAUSES = tuple(ClauseLabels.model_fields)
_SPANNING_ROWS = (*SCRIPTS, *CLAUSES, "sql_query", "filter")
_LONGEST_LABEL = 80
_CONDITION = re.compile(
    r"""\w\s*(=|<>|[!<>]=?)\s*[\w'(-] | \bis\s(not\s)?null\b | \bjoin\b.*\b(on|using)\b | ^using\s*\(
      | \bin\s*\(\s*(['\d]|select\b) | \blike\s+' | \bbetween\s+['\d]""",
    re.I | re.S | re.X,
)
_CONTINUATION = re.compile(r"(on|using|and|or)\b", re.I)

Record = dict[str, Cell]


@dataclass
class MappingLayout:
    sheet: Sheet
    labels: dict[str, Cell] = field(default_factory=dict)
    values: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    header: Record = field(default_factory=dict)
    span: range = range(0)
    """The mapping table's columns."""
    mappings: list[Record] = field(default_factory=list)
    mistakes: list[ConfigError] = field(default_factory=list)
    unknown_labels: list[tuple[Cell, Cell]] = field(default_factory=list)
    """Pairs of cells: unrecognised text in a column of labels, and the value beside it."""

    def value(self, name: str) -> Cell | None:
        return next(iter(self.values[name]), None)

    def place_of(self, name: str) -> Cell:
        return self.value(name) or self.labels.get(name) or Cell(self.sheet.name, 1, 1, "")


def header_in(cells: Mapping[int, Cell], names: Mapping[str, str]) -> Record:
    """The row's cells that are known headings, by field name."""
    keyed = ((label_key(cell.raw[:_LONGEST_LABEL]), cell) for cell in reversed(list(cells.values())))
    return {names[key]: cell for key, cell in keyed if key in names}


def record_in(cells: Mapping[int, Cell], header: Record) -> Record:
    return {name: cells[title.column] for name, title in header.items() if title.column in cells}


class LayoutFinder:
    def __init__(self, configuration: Configuration) -> None:
        self._columns = {label_key("Source Column"): "source_column", **configuration.sttm_columns.by_label()}
        self._names: dict[str, list[str]] = defaultdict(list)
        for name, label in (*configuration.fields, *configuration.clause):
            self._names[label_key(label)].append(name)
        also = {"Where": "where", "Having": "having"}
        also |= {f"{'Source' if name[0] == 's' else 'Target'} {name[2:]}": name for name in SCRIPTS}
        self._names = {label_key(label): [name] for label, name in also.items()} | self._names

    def find(self, sheet: Sheet) -> MappingLayout:
        layout = MappingLayout(sheet)
        rows = {number: dict(cells) for number, cells in sheet.rows.items()}
        self._take_mappings(layout, rows)
        labels = list(self._labels(sheet, rows))
        value_columns = self._value_columns(rows, labels)
        for label in labels:
            column = max(sheet.column_after(label), value_columns.get(label.column, 0))
            if name := self._name_of(label, labels, layout):
                self._take_values(layout, rows, name, label, column)
        for cells in rows.values():
            for start, column in value_columns.items():
                if start in cells and column in cells and cells[start] not in labels:
                    layout.unknown_labels.append((cells[start], cells[column]))
        layout.mistakes += _misplaced_sql(layout, rows)
        return layout

    def is_part_of_job(self, cell: Cell) -> bool:
        """Whether a cell past the sheet's end is a label or a heading, and so was meant to be read."""
        return bool(self._meanings(cell) or header_in({cell.column: cell}, self._columns))

    def _meanings(self, cell: Cell) -> list[str]:
        could_be_label = len(cell.raw) <= _LONGEST_LABEL and cell.raw[0] not in "'\"`("
        return self._names.get(label_key(cell.raw), []) if could_be_label else []

    def _take_mappings(self, layout: MappingLayout, rows: dict[int, dict[int, Cell]]) -> None:
        """Moves the mapping table out of `rows`, so that a column called `description` is not taken for a label."""
        span = range(0)
        above: Record = {}
        for number, cells in rows.items():
            if span:
                # A label just left of the table has its value under the table.
                near = [cell for cell in cells.values() if span.start - 1 <= cell.column < span.stop]
                record = record_in(cells, layout.header)
                if any(
                    self._ends_table(cell, record, span)
                    for cell in near[:2]
                    if cell is near[0] or near[0].column not in span
                ):
                    return
                above |= record
                if "target_column" in record:
                    record = {name: cell for name, cell in above.items() if layout.sheet.covers(cell, number)}
                layout.mappings += [record] if record else []
            elif len(cells) > 1 and len(header := header_in(cells, self._columns)) > 1:
                layout.header, layout.span = header, (span := self._span(cells, header))
            for column in span:
                cells.pop(column, None)

    def _span(self, cells: Mapping[int, Cell], header: Record) -> range:
        """The table's columns, with those that users have added beside them, such as row numbers and remarks."""
        first, last = (extreme(cell.column for cell in header.values()) for extreme in (min, max))
        while last + 1 in cells and not self._meanings(cells[last + 1]):
            last += 1
        if not any(self._meanings(cell) for cell in cells.values() if cell.column < first):
            while first - 1 in cells:
                first -= 1
        return range(first, last + 1)

    def _ends_table(self, first: Cell, record: Record, span: range) -> bool:
        if not (meanings := self._meanings(first)):
            return False
        is_under_sources = record.get("source_column") is first
        is_clause = meanings[0] in (("from_", "join") if is_under_sources else CLAUSES) and first.column <= span.start
        could_be_a_mapping = "target_column" in record or (is_under_sources and len(record) == 1)
        return is_clause or " " in first.raw or not could_be_a_mapping

    def _labels(self, sheet: Sheet, rows: Mapping[int, Mapping[int, Cell]]) -> Iterator[Cell]:
        for cells in rows.values():
            value_column = 0
            for cell in cells.values():
                if cell.column != value_column and self._meanings(cell):
                    value_column = sheet.column_after(cell)
                    yield cell

    def _value_columns(self, rows: Mapping[int, Mapping[int, Cell]], labels: list[Cell]) -> dict[int, int]:
        """For each column of labels, the nearest column that holds a value. Cells further right are comments."""
        nearest: dict[int, int] = {}
        for label in labels:
            following = next((cell for cell in rows[label.row].values() if cell.column > label.column), None)
            if following and following not in labels:
                nearest[label.column] = min(following.column, nearest.get(label.column, following.column))
        return nearest

    def _name_of(self, label: Cell, labels: list[Cell], layout: MappingLayout) -> str | None:
        if len(meanings := self._meanings(label)) == 1:
            return meanings[0]
        # Source and target share this label: it belongs to the endpoint above it, or else before it.
        earlier = [other for other in labels[: labels.index(label)] if self._meanings(other)[0].endswith("_endpoint")]
        for endpoint in [*(other for other in earlier[::-1] if other.column == label.column), *earlier[::-1]]:
            for name in meanings:
                if name[:2] == self._meanings(endpoint)[0][:2]:
                    return name
        cure = "Move it below the label of its endpoint."
        layout.mistakes.append(label.mistake(f"'{label.raw}' could be the source's or the target's.", cure))
        return None

    def _take_values(
        self, layout: MappingLayout, rows: dict[int, dict[int, Cell]], name: str, label: Cell, column: int
    ) -> None:
        layout.labels.setdefault(name, label)
        values = layout.values[name]
        header_row = next((cell.row for cell in layout.header.values() if column in layout.span), 0)
        for number, cells in rows.items():
            if number > label.row and (name not in _SPANNING_ROWS or label.column in cells or number == header_row):
                break
            if number >= label.row and column in cells:
                values.append(cells[column])
        if len(values) > 1 and name not in _SPANNING_ROWS:
            what = f"'{label.raw}' already has a value, at {values[0].place}."
            layout.mistakes.append(values.pop().mistake(what, "Keep one."))


def _misplaced_sql(layout: MappingLayout, rows: Mapping[int, Mapping[int, Cell]]) -> Iterator[ConfigError]:
    """Reports SQL conditions that stand just outside the cells that are read. Ignoring one would change the rows."""
    rows_read = {cell.row for cells in layout.values.values() for cell in cells}
    for name, label in layout.labels.items():
        last_row = max([label.row, *(cell.row for cell in layout.values[name])])
        for number in range(label.row, last_row + 2) if name in _SPANNING_ROWS else ():
            own = [cell for cell in layout.values[name] if cell.row == number]
            for cell in rows.get(number, {}).values():
                if number in rows_read:  # Beside a value, only text that continues it counts.
                    is_meant = bool(own and cell.column > own[0].column and _CONTINUATION.match(cell.raw))
                else:
                    is_meant = number in (label.row, last_row + 1) and cell.column >= label.column
                if is_meant and _CONDITION.search(cell.raw):
                    cure = "Put it in the column beside the labels."
                    yield cell.mistake("This SQL is not read where it stands.", cure)
