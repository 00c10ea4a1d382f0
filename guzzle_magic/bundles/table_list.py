"""Reads a table list, from a file, a DataFrame or a Delta table, into rows of text."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guzzle_magic.bundles.errors import ConfigurationError, InputNotFound, TableListProblems
from guzzle_magic.bundles.settings import BundleSettings
from guzzle_magic.errors import DataError, NoSuchSheet, WrongEncoding, listing
from guzzle_magic.plugins.formats import Expectations, SourceFile, column_key
from guzzle_magic.plugins.registry import FORMATS

MAX_ROWS = 500_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HEAD_ROWS = 30
_RAGGED_HINT = " Put quotes around a cell that holds the separator, and keep the separators of empty cells."


@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, str]
    """Trimmed text. A blank cell is absent; one that the settings emptied on purpose is ''."""
    values: dict[str, Any] = field(default_factory=dict)
    """The parsed values of the valid cells."""


@dataclass
class TableList:
    findings: TableListProblems
    known: Collection[str]
    """The columns whose headers may be written in any case and spacing."""
    given_columns: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """The given columns, followed by those that the settings add."""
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


def read_table_list(source: Any, known: Collection[str], settings: BundleSettings, spark: Any = None) -> TableList:
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source, TableList(TableListProblems("The DataFrame", "row"), known))
    name = os.fspath(source)
    path = Path(name).expanduser()
    if path.suffix.lower() not in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES) and not path.is_file():
        return _from_frame(_delta_table(name, spark), TableList(TableListProblems(name, "row"), known))
    if not path.is_file():
        raise InputNotFound("There is no such file.", where=name)
    try:
        unit = "row" if path.suffix.lower() in WORKBOOK_SUFFIXES else "line"
        return _from_file(path, settings, TableList(TableListProblems(name, unit), known))
    except OSError as error:
        raise ConfigurationError(f"The file cannot be read: {error.strerror}.", where=name) from error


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
    except LookupError as error:
        raise ConfigurationError(f"There is no encoding '{encoding}'.", cure="Try cp1252 or utf-16.") from error


def _from_file(path: Path, settings: BundleSettings, table_list: TableList) -> TableList:
    import pyarrow as pa

    findings = table_list.findings
    file = SourceFile(findings.origin, findings.origin, path.stat().st_size, 0, lambda: pa.OSFile(str(path)))
    with path.open("rb") as stream:
        is_utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    charset = "utf-16" if is_utf16 else _charset(settings.encoding)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheet = settings.sheet or _sheet_with_list(path, table_list.known)
        format_ = FORMATS.load("excel").model_construct(sheet_name=sheet)
    else:
        format_ = FORMATS.load("delimited").model_construct()
    try:
        opened = format_.open(file, Expectations(charset, dict.fromkeys(table_list.known)))
        table_list.set_header(column.name for column in opened.schema)
        for batch in opened.read():
            table_list.add(batch.positions.tolist(), zip(*(c.to_pylist() for c in batch.columns), strict=True))
            for record in batch.malformed:
                hint = _RAGGED_HINT * (findings.unit == "line")
                findings.reject(record.position, table_list.columns[-1], f"{record.reason.capitalize()}.{hint}")
    except DataError as error:
        # A format's cures name the keys of a job, which a table list does not have.
        cure = error.cure if isinstance(error, NoSuchSheet) else "Check that it is a table list."
        cure = "Name its encoding, as in --encoding cp1252." if isinstance(error, WrongEncoding) else cure
        raise ConfigurationError(error.what, where=error.where, cure=cure) from error
    table_list.rows.sort(key=lambda row: row.line)
    if path.suffix.lower() in set(WORKBOOK_SUFFIXES) - {".ods"} and sheet and table_list.rows:
        _refuse_merged_rows(path, sheet, table_list.rows[0].line)
    return table_list


def _refuse_merged_rows(path: Path, sheet: str, first_line: int) -> None:
    """Refuses cells merged across rows, since only the first row has the value. calamine cannot detect them in .ods."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as workbook:
        name = next((name for name in workbook.sheet_names if column_key(name) == column_key(sheet)), None)
        areas = workbook.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges if name else None
    for (top, left), (bottom, _) in areas or ():
        if first_line <= top + 1 <= bottom:
            what = f"Rows {top + 1} to {bottom + 1} are merged in column {left + 1}, so only the first has its value."
            raise ConfigurationError(what, where=str(path), cure="Unmerge the cells, and fill in each row.")


def _sheet_with_list(path: Path, known: Collection[str]) -> str | None:
    from python_calamine import CalamineError, CalamineWorkbook

    def holds_list(name: str) -> bool:
        head = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD_ROWS)
        return any(sum(column_key(str(cell)) in known for cell in row) > 1 for row in head)

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            lists = list(filter(holds_list, names)) if len(names) > 1 else []
    except CalamineError:
        return None  # The format says what is wrong with the file.
    if len(lists) > 1:
        raise ConfigurationError(
            f"The sheets {listing(lists)} all hold a table list.", where=str(path), cure="Choose one with --sheet."
        )
    return next(iter(lists or names), None)


def _from_frame(frame: Any, table_list: TableList) -> TableList:
    """Rows are numbered from 1 in their order, whatever the index says."""
    if hasattr(frame, "itertuples"):
        names, records = frame.columns, frame.itertuples(index=False, name=None)
    elif hasattr(frame, "sparkSession"):
        names = frame.columns
        records = (row.asDict(recursive=True).values() for row in frame.limit(MAX_ROWS + 1).collect())
    elif hasattr(frame, "column_names"):
        from guzzle_magic.sql.arrow import tuples_of

        names, records = frame.column_names, tuples_of(frame)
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
            raise InputNotFound(str(error).splitlines()[0], where=name) from error
        return frame
    if not is_path:
        raise ConfigurationError(
            "This is no file or folder, and a catalog's table needs a Spark session.",
            where=name,
            cure="Give the table's path, or add --endpoint for a table of this home.",
        )
    import duckdb

    from guzzle_magic.engines.embedded.snapshot import Snapshot
    from guzzle_magic.plugins.targets import TableLocation

    if (snapshot := Snapshot.open(TableLocation((name,), location))) is None:
        raise InputNotFound("There is no such file or Delta table.", where=name)
    # deltalake gives string views, which pyarrow 15 cannot read. DuckDB turns them into plain strings.
    with duckdb.connect() as connection:
        return connection.from_arrow(snapshot.handle.scan()).to_arrow_table()
