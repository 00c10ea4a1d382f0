"""Writes rejects to a file for people to correct, and reads the corrected file back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from guzzle_magic.errors import DataError, UsageError, listing, nearest
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.rejects import REJECT_ID
from guzzle_magic.plugins.engines import POSITION, PROBLEM, Engine, FileInput, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import Expectations, Format, SourceFile, column_key
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.sql.quoting import any_of, quote
from guzzle_magic.sql.types import STRING, Column
from guzzle_magic.storage.atomic_writes import write_files
from guzzle_magic.storage.spreadsheets import as_csv, as_xlsx

INFO_COLUMNS = ("_source_file", "_position", "_validation_error", "_raw_record")
"""Columns that inform the reader, and are not read back."""
_FORMATS = {".csv": "delimited", ".xlsx": "excel"}
_FORMULA_ESCAPE = r"^\'([=+@\\t\\r-])"
"""The apostrophe that keeps a spreadsheet from computing a CSV cell."""


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError("The name must end in .xlsx or .csv.", where=str(path))
    return _FORMATS[path.suffix.lower()]


def write_corrections(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    texts = [["" if value is None else str(value) for value in row] for row in rows]
    write_files({path: as_xlsx("rejects", header, texts) if format_of(path) == "excel" else as_csv(header, texts)})


def read_corrections(context: RunContext, path: Path, columns: Sequence[str], charset: str) -> Relation:
    """Reads REJECT_ID and the corrected columns, named as in the reject table."""
    engine = context.engine
    reader: Format = FORMATS.load(format_of(path)).model_validate({})
    if not path.is_file():
        raise UsageError("There is no such file.", where=str(path), cure="`rejects export` writes one.")
    known = {column_key(name): name for name in (*INFO_COLUMNS, REJECT_ID, *columns)}
    known = {column_key(f"'{name}"): name for name in columns} | known  # Headings are escaped too.
    opened = reader.open(SourceFile.local(path, str(path)), Expectations(charset, dict.fromkeys(known)))
    names = [known.get(column_key(column.name), column.name) for column in opened.schema]
    if REJECT_ID not in names:
        raise DataError(f"It has no column {REJECT_ID}.", where=str(path), cure="Start from `rejects export`.")
    for name in names:
        if names.count(name) > 1:
            raise DataError(f"It has two columns named '{name}'.", where=str(path), cure="Remove one.")
        # People add columns for remarks. But if a real column is missing, the unknown one may be its misspelling.
        if name not in known.values() and (missing := set(columns) - set(names)):
            raise DataError(f"The rejects have no column '{name}'.", where=str(path), cure=nearest(name, missing))
        if name not in known.values():
            context.report.notes.append(f"Not loaded: the file's column {name}.")
    request = FileRead([FileInput(opened, range(len(names)))], tuple(Column(name, STRING) for name in names))
    rows = engine.stage(engine.read(request))
    _refuse_broken_lines(engine, rows, path)
    unescaped = "{}" if format_of(path) == "excel" else f"regexp_replace({{}}, '{_FORMULA_ESCAPE}', '$1')"
    values = [f"{unescaped.format(quote(name))} AS {quote(name)}" for name in names if name in columns]
    return engine.view(f"SELECT {', '.join([f'lower(trim({REJECT_ID})) AS {REJECT_ID}', *values])} FROM {rows}")


def _refuse_broken_lines(engine: Engine, rows: Relation, path: Path) -> None:
    is_broken = any_of([f"{PROBLEM.name} IS NOT NULL", f"{REJECT_ID} IS NULL"])
    query = f"SELECT {POSITION.name}, {PROBLEM.name} FROM {rows} WHERE {is_broken} ORDER BY 1 LIMIT 1"
    for position, problem in fetch(engine, query):
        where = f"{path} line {position}" if position else str(path)
        raise DataError(f"{problem or f'The row has no {REJECT_ID}'}. Nothing was loaded.", where=where)
    if twice := fetch(engine, f"SELECT lower(trim({REJECT_ID})) FROM {rows} GROUP BY 1 HAVING count(*) > 1 LIMIT 3"):
        what = f"These rejects are there more than once: {listing(id_ for (id_,) in twice)}. Nothing was loaded."
        raise DataError(what, where=str(path), cure="Keep one row for each.")
