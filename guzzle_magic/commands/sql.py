"""Running SQL at an endpoint."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.config.asks import Ask
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError, counted, listing
from guzzle_magic.plugins.datastores import RunsStatements
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

    from guzzle_magic.plugins.engines import Engine
    from guzzle_magic.runtime.scope import Scope

SHOWN_ROWS = 50
FRAME = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


@dataclass(frozen=True, repr=False)
class QueryResult(Result):
    table: pa.Table
    engine: str
    message: str = ""
    affected: int | None = None
    """How many rows a lone change affected, where its engine or database tells."""
    spark_session: Callable[[], Any] = field(kw_only=True, compare=False)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def to_arrow(self) -> pa.Table:
        return self.table

    def to_pandas(self) -> Any:
        return self.table.to_pandas()

    def to_polars(self) -> Any:
        from guzzle_magic.loading.frames import as_polars

        return as_polars(self.table)

    def to_spark(self) -> Any:
        """In the notebook's own Spark session if it has one, and otherwise on the home's compute."""
        from guzzle_magic.engines.spark.schemas import frame_of

        return frame_of(self.spark_session(), self.table)

    def plot(self, x: str | None = None, y: str | list[str] | None = None, **options: Any) -> Any:
        """Gives matplotlib's axes. The options are those of pandas' `DataFrame.plot`, such as `kind`."""
        from guzzle_magic.display.plots import plot

        return plot(self.table, x, y, **options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def to_json(self) -> Any:
        from guzzle_magic.sql.arrow import tuples_of

        return [dict(zip(self.table.column_names, row, strict=True)) for row in tuples_of(self.table)]

    def grid(self, rows: int) -> Grid:
        from guzzle_magic.sql.arrow import tuples_of

        return Grid(self.table.column_names, tuples_of(self.table.slice(0, rows)), total=len(self))

    def blocks(self) -> Iterable[Block]:
        if self.table.num_columns:
            yield self.grid(SHOWN_ROWS)
        else:
            yield Paragraph("Done." if self.affected is None else f"{counted(self.affected, 'row')} affected.")
        if self.message:
            yield Paragraph(self.message)


class SqlArguments(WithParameters):
    positional = ("query",)
    cell = "query"

    query: str = Field(description="Spark SQL for a Delta endpoint, or a database's own dialect.")
    endpoint: str | None = Field(None, description="By default, `default_endpoint` or the only Delta endpoint.")

    asks: ClassVar = {"query": Ask(language="sql"), "endpoint": Ask()}


@command(SqlArguments, role="contributor")
def sql(session: Session, arguments: SqlArguments) -> QueryResult:
    """Run SQL, and show the rows of the last statement, or how many a lone UPDATE, DELETE or MERGE affected."""
    import pyarrow as pa

    from guzzle_magic.config.rendering import render_sql
    from guzzle_magic.loading.frames import relation_of
    from guzzle_magic.runtime.cancellation import interruptibly
    from guzzle_magic.runtime.engine_selection import EngineSelector
    from guzzle_magic.sql.parsing import split_statements
    from guzzle_magic.sql.scripts import changes_rows, tables_touched
    from guzzle_magic.sql.types import Relation

    scope = session.scope(arguments.parameters)
    home, (query, frames) = scope.home, _with_frames_as_views(arguments.query, session)
    datastore = scope.datastore(arguments.endpoint or only_delta_endpoint(scope))
    if frames and not datastore.speaks_spark_sql:
        raise UsageError("A database cannot read a DataFrame.", cure="Put it into a table there with `load`.")
    if datastore.speaks_spark_sql and home.function_files:
        query = home.functions.inline(query)
    script, compute = render_sql(query, scope.parameters, datastore.dialect), EngineSelector(scope)
    datastore.check_writable(tables_touched(script))
    has_started = False

    def run(engine: Engine) -> tuple[pa.Table, int | None]:
        nonlocal has_started
        views = (f"CREATE TEMPORARY VIEW {view} AS TABLE {relation_of(engine, rows)};" for view, rows in frames.items())
        statements = "".join(views) + script
        datastore.verify(engine, statements)
        # A statement that fails has changed nothing, but one before it may have.
        has_started = not datastore.speaks_spark_sql or any(map(tables_touched, split_statements(script)[:-1]))
        rows = datastore.require(RunsStatements).execute(engine, statements)
        if isinstance(rows, Relation):
            return engine.to_arrow(rows), None
        return pa.table({}), rows if changes_rows(script) else None

    table, affected = interruptibly(session, lambda _: compute.run(run, lambda: not has_started), compute.cancel)
    return QueryResult(
        table, compute.engine_name, " ".join(compute.notes), affected, spark_session=compute.spark_session
    )


def _with_frames_as_views(query: str, session: Session) -> tuple[str, dict[str, Any]]:
    """The query with a view's name for each `{{frame}}`, and the frames by those names."""
    from guzzle_magic.loading.frames import frame_named
    from guzzle_magic.sql.lexing import regions

    views: dict[str, str] = {}

    def view_of(found: re.Match[str]) -> str:
        # Not the variable's own name, which a table in the same query may have.
        return views.setdefault(found[1], f"_guzzle_frame_{len(views)}")

    query = "".join(FRAME.sub(view_of, text) if kind == "code" else text for kind, text in regions(query))
    return query, {view: frame_named(name, session.variables) for name, view in views.items()}


def only_delta_endpoint(scope: Scope) -> str:
    from guzzle_magic.config.home import Folder
    from guzzle_magic.plugins.registry import technology_of

    if named := scope.home.settings.default_endpoint:
        return named
    names = list(scope.environment.endpoint_mapping) or list(scope.home.files(Folder.PHYSICAL_ENDPOINT))
    documents = {name: scope.home.document(Folder.PHYSICAL_ENDPOINT, scope.physical_endpoint(name)) for name in names}
    lakes = [name for name, document in documents.items() if technology_of(document) == "delta"]
    if len(lakes) != 1:
        raise UsageError(
            "Say where to run the SQL.", cure=f"Add endpoint=NAME. This home has: {listing(names, most=20)}."
        )
    return lakes[0]
