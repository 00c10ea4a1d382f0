"""Samples a file that has no job yet, and proposes a type for each column."""

from __future__ import annotations

from dataclasses import dataclass

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.validation import validate
from guzzle_magic.errors import DataError, UsageError
from guzzle_magic.ingest.file_columns import align_columns, with_folder_columns
from guzzle_magic.ingest.rule_planning import cleaned, configured_format
from guzzle_magic.ingest.type_inference import Inferred, infer_types
from guzzle_magic.jobs.ingestion.settings import SourceProperties
from guzzle_magic.plugins.datastores import Datastore, HoldsFiles
from guzzle_magic.plugins.engines import POSITION, PROBLEM, Engine, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import Expectations, Format, format_of
from guzzle_magic.sql.types import STRING, TIMESTAMP, TIMESTAMP_NTZ
from guzzle_magic.storage.local_files import is_meant

LEAST_SHARE = 0.75
"""A note names a type that nearly fits if at least this share of the values has it."""
SAMPLED_ROWS = 1000
MOST_TYPED_COLUMNS = 500


def head_of_file(
    engine: Engine, datastore: Datastore, pattern: str, format_: str | None, charset: str, options: str
) -> tuple[SourceProperties, Relation, str]:
    """Returns the settings that read the file, its first valid rows, and a note on the first malformed one."""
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


@dataclass(frozen=True)
class ProposedType:
    name: str
    data_type: str
    note: str = ""


def propose_types(engine: Engine, rows: Relation, options: Format) -> list[ProposedType]:
    """The types that `infer_schema` would give. Columns that the format types keep that type."""
    texts = {column.name: cleaned(column, options) for column in rows.data if column.type == STRING}
    found = infer_types(engine, rows, texts, lambda type_: configured_format(type_, options))
    types = {c.name: TIMESTAMP if c.type == TIMESTAMP_NTZ else c.type for c in rows.data} | found.types
    return [
        ProposedType(name, str(type_), "" if name in found.types else _note(name, found))
        for name, type_ in types.items()
    ]


def _note(name: str, found: Inferred) -> str:
    """Why a column stays text, if it nearly has another type."""
    if doubt := found.doubts.get(name):
        return f"'{doubt.example}' {doubt.doubt}. To give it a type, set {doubt.option}."
    fit = found.closest.get(name)
    if fit and fit.misfits <= (1 - LEAST_SHARE) * fit.values:
        share = f"{fit.values - fit.misfits:,} of {fit.values:,}"
        return f"It stays text, since {fit.type} fits only {share} values. If the others mean NULL, set null_values."
    return ""
