"""Lets a query read the table that it fills: before the first run, that table counts as empty."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlglot import exp

from guzzle_magic.errors import GuzzleError, SqlError
from guzzle_magic.jobs.base import Dataset
from guzzle_magic.jobs.tabular import SqlRelationProperties, target_tables
from guzzle_magic.loading.context import RunContext, address_of
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.schema_evolution import with_job_columns
from guzzle_magic.plugins.datastores import RunsQueries
from guzzle_magic.sql.column_origins import Tracer
from guzzle_magic.sql.grammar import SPARK
from guzzle_magic.sql.parsing import parse, table_references, tables_in, text_of, with_tables
from guzzle_magic.sql.quoting import quote, table_text
from guzzle_magic.sql.types import VOID, Type

_FILTERS = (exp.Where, exp.Having, exp.Qualify)


def is_same_table(context: RunContext, one: Dataset, other: Dataset) -> bool:
    return address_of(context, one.endpoint, one.name) == address_of(context, other.endpoint, other.name)


def with_empty_own_table(
    destination: Destination, endpoint: str, source: SqlRelationProperties
) -> SqlRelationProperties:
    """The source, with an empty relation in place of a target that does not exist yet.

    That relation needs the columns that the query itself will give the table. So the query is first tried on one
    whose columns have their names but no types.
    """
    context, section, query = destination.context, destination.section, source.full_query()
    if destination.target.state or not (own := _own_names(destination, endpoint, query)):
        return source

    def reading(query: str, types: Mapping[str, Type]) -> SqlRelationProperties:
        items = (f"{_null_of(type_)} AS {quote(name)}" for name, type_ in types.items())
        empty = context.engine.view(f"SELECT {', '.join(items)} LIMIT 0")
        sql = with_tables(query, lambda parts: empty.name if parts in own else None)
        return source.model_copy(update={"sql": sql, "filter": None})

    names = _output_names(context, endpoint, query, own) + [column.name for column in section.additional_columns]
    names += (pair.name for pair in section.truncate_partition_columns)
    columns = {name.lower(): name for name in names}
    untyped = reading(_unfiltered(query, own), dict.fromkeys(columns.values(), VOID)).read(context, endpoint)
    types = {column.name: column.type for column in with_job_columns(context, section, untyped).data}
    return reading(query, {name: types.get(name, VOID) for name in columns.values()})


def _unfiltered(query: str, own: set[tuple[str, ...]]) -> str:
    """Without the conditions that read the job's own table. They need its types, and decide none."""
    for table in table_references(parse(query)):
        if tuple(part.name for part in table.parts) in own and (clause := table.find_ancestor(*_FILTERS)):
            query = query.replace(text_of(clause.this), "true")
    return query


def _null_of(type_: Type) -> str:
    return "NULL" if type_ == VOID else f"CAST(NULL AS {type_})"


def _own_names(destination: Destination, endpoint: str, query: str) -> set[tuple[str, ...]]:
    """The ways in which the query names the job's target."""
    context, target = destination.context, next(target_tables(destination.section))
    if target.kind == "table" and context.datastore(endpoint).speaks_spark_sql:
        with suppress(GuzzleError):  # Spark may know syntax that our parser does not.
            named = (name.parts for name in tables_in(query))
            return {parts for parts in named if is_same_table(context, Dataset(endpoint, table_text(parts)), target)}
    return set()


def _output_names(context: RunContext, endpoint: str, query: str, own: set[tuple[str, ...]]) -> list[str]:
    def columns_of(table: str) -> list[str] | None:
        if (parts := tuple(table.split("."))) in own:
            return None
        read = partial(context.datastore(endpoint).require(RunsQueries).query, context.engine)
        return read(f"SELECT * FROM {table_text(parts)}").names

    tracer, tree = Tracer(columns_of), parse(query).copy()
    while not (output := tracer.expanded(tracer.query(query))).is_complete:
        # A union takes its names from its first branch. If that is the job's own table, the next must give them.
        if (union := tree.find(exp.Union)) is None:
            what = "The query takes its columns from its own table, which does not exist yet."
            raise SqlError(what, cure="Name the columns in place of *.")
        union.right.set("with_", union.args.get("with_"))
        branch = union.replace(union.right)
        tree = branch if union is tree else tree
        query = tree.sql(dialect=SPARK)
    return [column.name for column in output.columns]
