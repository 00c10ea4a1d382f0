"""Reads the start of a file that has no job yet."""

from __future__ import annotations

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.validation import validate
from guzzle_magic.errors import DataError, UsageError
from guzzle_magic.ingest.file_columns import align_columns, with_folder_columns
from guzzle_magic.jobs.ingestion.settings import SourceProperties
from guzzle_magic.plugins.datastores import Datastore, HoldsFiles
from guzzle_magic.plugins.engines import POSITION, PROBLEM, Engine, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import Expectations, format_of
from guzzle_magic.storage.file_names import is_meant

SAMPLED_ROWS = 1000
MOST_TYPED_COLUMNS = 500


def head_of_file(
    engine: Engine, datastore: Datastore, pattern: str, format_: str | None, charset: str, options: str
) -> tuple[SourceProperties, Relation, str]:
    """The settings that read it, its first whole rows, and a note on any others."""
    if not (files := [file for file in datastore.require(HoldsFiles).files(pattern) if is_meant(file.name, pattern)]):
        raise UsageError(f"No file matches '{pattern}'.", cure="`browse ENDPOINT` lists them.")
    file = files[0]
    given = parse_document("{}", "sample")
    given.update(source_file_pattern=pattern, format=format_ or format_of(file.name) or "delimited")
    given.update(charset=charset, format_properties=parse_document(options, "options"))
    source = validate(SourceProperties, given, ReadContext())
    opened = source.format_properties.open(file, Expectations(source.charset))
    (opened,) = with_folder_columns([opened], Expectations())
    if not opened.schema:
        raise DataError("The file is empty.", where=file.name, cure="Choose another.")
    if len(opened.schema) > MOST_TYPED_COLUMNS:
        raise DataError(f"The file has more than {MOST_TYPED_COLUMNS} columns to type.", where=file.name)
    schema, inputs = align_columns([opened], {}, clean_names=source.format_properties.clean_column_name)
    rows = engine.read(FileRead(inputs, schema, most_rows=SAMPLED_ROWS))
    whole_rows = f"SELECT * FROM {rows} WHERE {PROBLEM.name} IS NULL LIMIT {SAMPLED_ROWS}"
    broken = f"SELECT {POSITION.name}, {PROBLEM.name} FROM {rows} WHERE {PROBLEM.name} IS NOT NULL ORDER BY 1 LIMIT 1"
    unit = source.format_properties.position_unit
    note = "".join(f"A job would reject {unit} {position}: {problem}." for position, problem in fetch(engine, broken))
    return source, engine.stage(engine.view(whole_rows)), note
