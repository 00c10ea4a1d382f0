"""Reads a table list, from a file, a DataFrame or a Delta table, into rows of text."""

from __future__ import annotations

import codecs
import csv
import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guzzle_magic.bundles.problems import ConfigurationError, Findings, InputNotFound
from guzzle_magic.bundles.settings import Settings
from guzzle_magic.errors import DataError, listing, nearest
from guzzle_magic.plugins.formats import Expectations, SourceFile, column_key, undecodable
from guzzle_magic.plugins.registry import FORMATS

MAX_ROWS = 500_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, str]
    """Trimmed text. A blank cell is absent; one that the settings emptied on purpose is ''."""
    values: dict[str, Any] = field(default_factory=dict)
    """The cells that were understood."""


@dataclass
class TableList:
    findings: Findings
    known: Collection[str]
    """The columns whose headers may be written in any case and spacing."""
    given_columns: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """The given ones, and then those that the settings add."""
    rows: list[Row] = field(default_factory=list)

    def set_header(self, names: Iterable[object]) -> None:
        texts = (str(name).strip() for name in names)
        self.columns = [column_key(text) if column_key(text) in self.known else text for text in texts]
        self.given_columns = self.columns
        if twice := {name for name in self.columns if name in self.known and self.columns.count(name) > 1}:
            raise ConfigurationError(f"The column {listing(sorted(twice))} appears twice.", where=self.findings.origin)

    def add(self, lines: Iterable[int], records: Iterable[Sequence[str | None]]) -> None:
        for line, record in zip(lines, records, strict=False):
            pairs = zip(self.columns, record, strict=False)
            if cells := {name: text for name, cell in pairs if cell and (text := cell.strip())}:
                self.rows.append(Row(line, cells))
        if len(self.rows) > MAX_ROWS:
            raise ConfigurationError(f"The list has more than {MAX_ROWS:,} rows.", where=self.findings.origin)


def read_table_list(source: Any, known: Collection[str], settings: Settings, spark: Any = None) -> TableList:
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source, TableList(Findings("The DataFrame", "row"), known))
    name = os.fspath(source)
    path = Path(name).expanduser()
    if path.suffix.lower() not in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".xls") and not path.is_file():
        return _from_frame(_delta_table(name, spark), TableList(Findings(name, "row"), known))
    if not path.is_file():
        raise InputNotFound("There is no such file.", where=name)
    try:
        if path.suffix.lower() in (*WORKBOOK_SUFFIXES, ".xls"):
            return _from_workbook(path, settings.sheet, TableList(Findings(name, "row"), known))
        return _from_text(lambda: path.open("rb"), _charset(settings.encoding), TableList(Findings(name), known))
    except OSError as error:
        raise ConfigurationError(f"The file cannot be read: {error.strerror}.", where=name) from None


def cell_text(value: Any) -> str:
    """A typed value as someone would have written it in a CSV file."""
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        is_map = all(isinstance(item, tuple) and len(item) == 2 for item in value)  # As Arrow gives one.
        return cell_text(dict(value)) if is_map else ",".join(map(cell_text, value))
    if isinstance(value, Mapping):
        return json.dumps({str(k): cell_text(v) for k, v in value.items() if v is not None}) if value else ""
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def _charset(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise ConfigurationError(f"There is no encoding '{encoding}'.", cure="Try cp1252 or utf-16.") from None


def _from_text(open_file: Callable[[], Any], charset: str, table_list: TableList, **options: Any) -> TableList:
    findings = table_list.findings
    with open_file() as stream:
        if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            charset = "utf-16"
    file = SourceFile(findings.origin, findings.origin, 0, 0, open_file)
    expected = Expectations(charset, dict.fromkeys(table_list.known))
    try:
        opened = FORMATS.load("delimited").model_construct(**options).open(file, expected)
        table_list.set_header(column.name for column in opened.schema)
        for batch in opened.read():
            table_list.add(batch.positions.tolist(), zip(*(c.to_pylist() for c in batch.columns), strict=True))
            for record in batch.malformed:
                hint = "Put quotes around a cell that holds the separator, and keep the separators of empty cells."
                findings.reject(record.position, table_list.columns[-1], f"{record.reason.capitalize()}. {hint}")
    except DataError as error:
        is_encoding = error.what == undecodable(file, charset).what
        cure = "Name its encoding, as in --encoding cp1252." if is_encoding else "Check that it is a table list."
        raise ConfigurationError(error.what, where=error.where, cure=cure) from None
    table_list.rows.sort(key=lambda row: row.line)
    return table_list


def _from_workbook(path: Path, sheet: str | None, table_list: TableList) -> TableList:
    """Reads the sheet as CSV, one line per row, so that the header is found in the same way."""
    text = io.StringIO()
    rows = _sheet_rows(path, sheet, table_list.known)
    width = max(map(len, rows), default=0)
    csv.writer(text).writerows([*row, *[""] * (width - len(row))] for row in rows)
    return _from_text(lambda: io.BytesIO(text.getvalue().encode()), "utf-8", table_list, column_delimiter=",")


def _sheet_rows(path: Path, sheet: str | None, known: Collection[str]) -> list[list[str]]:
    import openpyxl

    try:
        with path.open("rb") as stream:
            sheets = {}
            for each in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                each.reset_dimensions()  # Some programs record a size that leaves rows out.
                sheets[each.title] = [[" ".join(cell_text(c).splitlines()) for c in row] for row in each.values]
    except Exception as error:  # A damaged workbook raises whatever its ZIP or XML reader does.
        raise ConfigurationError(
            f"This is not a workbook: {error}.", where=str(path), cure="Save it as .xlsx."
        ) from None
    if sheet is not None:
        if sheet not in sheets:
            raise ConfigurationError(f"There is no sheet '{sheet}'.", where=str(path), cure=nearest(sheet, sheets))
        return sheets[sheet]
    lists = [
        title
        for title, rows in sheets.items()
        if any(sum(column_key(cell) in known for cell in row) > 1 for row in rows[:30])
    ]
    if len(lists) > 1:
        raise ConfigurationError(
            f"The sheets {listing(lists)} all hold a table list.", where=str(path), cure="Choose one with --sheet."
        )
    return sheets[lists[0] if lists else next(iter(sheets))]


def _from_frame(frame: Any, table_list: TableList) -> TableList:
    """Rows are numbered from 1 in their order, whatever the index says."""
    if hasattr(frame, "itertuples"):
        names, records = frame.columns, frame.itertuples(index=False, name=None)
    elif hasattr(frame, "sparkSession"):
        names = frame.columns
        records = (row.asDict(recursive=True).values() for row in frame.limit(MAX_ROWS + 1).collect())
    elif hasattr(frame, "column_names"):
        names, records = frame.column_names, zip(*(column.to_pylist() for column in frame.columns), strict=True)
    else:
        raise ConfigurationError(
            f"A table list cannot be a {type(frame).__name__}.",
            cure="Pass a CSV or Excel file, a Delta table's name or path, or a pandas or Spark DataFrame.",
        )
    table_list.set_header(names)
    table_list.add(range(1, MAX_ROWS + 2), ([*map(cell_text, record)] for record in records))
    return table_list


def _delta_table(name: str, spark: Any) -> Any:
    from guzzle_magic.engines.spark.sessions import active_session

    path = Path(name).expanduser()
    is_path = "/" in name or os.sep in name or path.is_dir()
    location = str(path.resolve()) if path.is_dir() else name
    if (spark := spark or active_session()) is not None:
        from pyspark.errors import AnalysisException

        try:
            frame = spark.read.format("delta").load(location) if is_path else spark.read.table(name)
            frame.columns  # noqa: B018  Spark Connect resolves the name only now.
        except AnalysisException as error:
            raise InputNotFound(str(error).splitlines()[0], where=name) from None
        return frame
    if not is_path:
        raise ConfigurationError(
            "This is no file or folder, and a catalog's table needs a Spark session.",
            where=name,
            cure="Give the table's path, or add --endpoint for a table of this home.",
        )
    import pyarrow as pa

    from guzzle_magic.engines.embedded.snapshot import Snapshot
    from guzzle_magic.plugins.targets import TableLocation

    if (snapshot := Snapshot.open(TableLocation((name,), location))) is None:
        raise InputNotFound("There is no such file or Delta table.", where=name)
    return pa.RecordBatchReader.from_stream(snapshot.handle.scan()).read_all()
