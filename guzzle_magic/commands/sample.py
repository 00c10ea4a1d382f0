"""Looking at what an endpoint holds, before there is a job for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.commands.engine_work import contents, with_engine
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.results import Listing, Result
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.datastores import HoldsTables, visible_rows
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.authoring.editing.file_samples import ProposedType
    from guzzle_magic.plugins.engines import Engine

SHOWN_ROWS = 6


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
    columns: Sequence[ProposedType]
    rows: Sequence[Sequence[object]]
    note: str = ""
    """Notes about the records that could not be read."""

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
    from guzzle_magic.authoring.editing.file_samples import ProposedType, head_of_file, propose_types
    from guzzle_magic.config.rendering import render_path
    from guzzle_magic.plugins.engines import fetch
    from guzzle_magic.sql.quoting import quote_all

    scope = session.scope(arguments.parameters)
    datastore, name = scope.datastore(arguments.endpoint), render_path(arguments.name, scope.parameters)

    def look(engine: Engine) -> Sample:
        if datastore.holds_files:
            source, rows, note = head_of_file(
                engine, datastore, name, arguments.format, arguments.charset, arguments.options
            )
            format_name, columns = source.format, propose_types(engine, rows, source.format_properties)
        else:
            format_name, rows, note = (
                None,
                visible_rows(engine, datastore, name, datastore.require(HoldsTables).table(engine, name)),
                "",
            )
            columns = [ProposedType(column.name, str(column.type)) for column in rows.data]
        if not columns:
            raise DataError("There is no such table.", where=name, cure=f"`browse {arguments.endpoint}` lists them.")
        query = f"SELECT {quote_all(column.name for column in columns)} FROM {rows} LIMIT {SHOWN_ROWS}"
        return Sample(format_name, columns, fetch(engine, query), note)

    return with_engine(session, scope, look)
