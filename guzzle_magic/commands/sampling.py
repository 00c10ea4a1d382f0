"""Looking at what an endpoint holds, before there is a job for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.engine_work import contents, with_engine
from guzzle_magic.errors import DataError, UsageError
from guzzle_magic.jobs.session import Session
from guzzle_magic.plugins.results import Block, Grid, Listing, Paragraph, Result

if TYPE_CHECKING:
    from guzzle_magic.editing.proposing import Proposal
    from guzzle_magic.jobs.ingestion.sections import SourceProperties
    from guzzle_magic.plugins.datastores import Datastore
    from guzzle_magic.plugins.engines import Engine, Relation

SAMPLED_ROWS = 1000
SHOWN_ROWS = 6
MOST_TYPED_COLUMNS = 500


class BrowseArguments(WithParameters):
    positional = ("endpoint", "pattern")

    endpoint: str = Field(description="The endpoint.")
    pattern: str = Field("**", description="Only the files that match this glob.")
    limit: int = Field(500, ge=1)


@command(BrowseArguments, role="contributor")
def browse(session: Session, arguments: BrowseArguments) -> Result:
    """List an endpoint's files or tables."""
    scope = session.scope(arguments.parameters)
    datastore = scope.datastore(arguments.endpoint)
    names = contents(session, scope, datastore, arguments.pattern)[: arguments.limit]
    kind = "file" if datastore.holds_files else "table"
    return Listing([{"name": name, "kind": kind} for name in names], f"There are no {kind}s.")


@dataclass(frozen=True, repr=False)
class Sample(Result):
    format: str | None
    """None for a table."""
    columns: Sequence[Proposal]
    rows: Sequence[Sequence[object]]
    note: str = ""
    """On the records that could not be read."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def blocks(self) -> Iterable[Block]:
        yield Grid([f"{column.name}: {column.data_type}" for column in self.columns], self.rows)
        yield from (Paragraph(f"{column.name}: {column.note}") for column in self.columns if column.note)
        if self.note:
            yield Paragraph(self.note)


class SampleArguments(WithParameters):
    positional = ("endpoint", "name")

    endpoint: str = Field(description="The endpoint.")
    name: str = Field(description="A table, a file, or a pattern whose first file is read.")
    format: str | None = Field(None, description="By default, the one that the file's ending suggests.")
    charset: str = Field("utf-8", description="The file's encoding.")
    options: str = Field("{}", description="The format_properties, as YAML: '{skip_lines: 2}'.")


@command(SampleArguments, role="contributor")
def sample(session: Session, arguments: SampleArguments) -> Result:
    """Show the first rows of a file or table, and propose a type for each column."""
    from guzzle_magic.config.rendering import render_path
    from guzzle_magic.editing.proposing import Proposal, propose_types
    from guzzle_magic.plugins.engines import fetch
    from guzzle_magic.sql.quoting import quote_all

    scope = session.scope(arguments.parameters)
    datastore, name = scope.datastore(arguments.endpoint), render_path(arguments.name, scope.parameters)

    def look(engine: Engine) -> Sample:
        if datastore.holds_files:
            source, rows, note = _head_of_file(engine, datastore, name, arguments)
            format_name, columns = source.format, propose_types(engine, rows, source.format_properties)
        else:
            format_name, rows, note = None, datastore.table(engine, name).rows(), ""
            columns = [Proposal(column.name, str(column.type)) for column in rows.data]
        if not columns:
            raise DataError("There is no such table.", where=name, cure=f"`browse {arguments.endpoint}` lists them.")
        query = f"SELECT {quote_all(column.name for column in columns)} FROM {rows} LIMIT {SHOWN_ROWS}"
        return Sample(format_name, columns, fetch(engine, query), note)

    return with_engine(session, scope, look)


def _head_of_file(
    engine: Engine, datastore: Datastore, pattern: str, arguments: SampleArguments
) -> tuple[SourceProperties, Relation, str]:
    from guzzle_magic.config.documents import parse_document
    from guzzle_magic.config.model import Reading
    from guzzle_magic.config.validation import validate
    from guzzle_magic.jobs.ingestion.file_columns import line_up
    from guzzle_magic.jobs.ingestion.sections import SourceProperties
    from guzzle_magic.plugins.engines import POSITION, PROBLEM, FileRead, fetch
    from guzzle_magic.plugins.file_names import is_meant
    from guzzle_magic.plugins.formats import Expectations, format_of

    if not (files := [file for file in datastore.files(pattern) if is_meant(file.name, pattern)]):
        raise UsageError(f"No file matches '{pattern}'.", cure=f"`browse {arguments.endpoint}` lists them.")
    file = files[0]
    given = parse_document("{}", "sample")
    given.update(source_file_pattern=pattern, format=arguments.format or format_of(file.name) or "delimited")
    given.update(charset=arguments.charset, format_properties=parse_document(arguments.options, "options"))
    source = validate(SourceProperties, given, Reading())
    opened = source.format_properties.open(file, Expectations(source.charset))
    if not opened.schema:
        raise DataError("The file is empty.", where=file.name, cure="Choose another.")
    if len(opened.schema) > MOST_TYPED_COLUMNS:
        raise DataError(f"The file has more than {MOST_TYPED_COLUMNS} columns to type.", where=file.name)
    schema, inputs = line_up([opened], {}, (), clean_names=source.format_properties.clean_column_name)
    rows = engine.read(FileRead(inputs, schema, most_rows=SAMPLED_ROWS))
    whole_rows = f"SELECT * FROM {rows} WHERE {PROBLEM.name} IS NULL LIMIT {SAMPLED_ROWS}"
    broken = f"SELECT {POSITION.name}, {PROBLEM.name} FROM {rows} WHERE {PROBLEM.name} IS NOT NULL ORDER BY 1 LIMIT 1"
    unit = source.format_properties.position_unit
    note = "".join(f"A job would reject {unit} {position}: {problem}." for position, problem in fetch(engine, broken))
    return source, engine.stage(engine.view(whole_rows)), note
