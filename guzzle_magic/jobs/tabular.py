"""What the job types that read and write tables have in common."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import KeyPath, Names, Sql
from guzzle_magic.errors import DataError, listing, nearest
from guzzle_magic.jobs.base import ColumnFlow, Dataset, SqlText, tables_named
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.sections import TableProperties, TableText, TargetSection
from guzzle_magic.plugins.datastores import ParallelRead, without_invalid_rows
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.temporary_views import views_in, with_views


class RelationProperties(TableProperties):
    """Rows named by a table or a query."""

    table: TableText | None = Field(None, description="The table to read.")
    filter: Sql | None = Field(None, description="A condition on the rows.")
    include_columns: Names = Field((), description="Read only these columns.")
    exclude_columns: Names = Field((), description="Leave these columns out.")
    parallel_read: ParallelRead | None = Field(None, description="On Spark, split a PostgreSQL table among executors.")

    asks: ClassVar = {
        "table": Ask(only="tables", picks="table"),
        "filter": rare("Only rows where", only="tables"),
        "include_columns": rare("Only these columns", picks="column"),
        "exclude_columns": rare("Leave out columns", picks="column"),
        "parallel_read": rare(only="database"),
    }

    def own_query(self) -> tuple[str, str | None]:
        """The key that holds a query in this kind of section, and its value."""
        raise NotImplementedError

    @property
    def plain_table(self) -> str | None:
        return None if self.own_query()[1] else self.table

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.parallel_read and not self.plain_table:
            yield ("parallel_read",), "This needs a `table`, since a query might give other rows each time it runs."

    def full_query(self) -> str:
        query = (self.own_query()[1] or "").strip().rstrip(";")
        if not self.filter:
            return query or f"SELECT * FROM {self.table}"
        return f"SELECT * FROM {f'({query}{chr(10)}) filtered' if query else self.table} WHERE {self.filter}\n"

    def column_flow(self, endpoint: str, **steps: Any) -> ColumnFlow:
        query = with_views(views_in(self.pre_sql), self.full_query()) if self.table or self.own_query()[1] else None
        return ColumnFlow(endpoint, query, self.include_columns, self.exclude_columns, **steps)

    def tables(self, endpoint: str) -> Iterator[Dataset]:
        names, query = list(self.table_dependency), self.own_query()[1]
        if views := views_in(self.pre_sql):
            names += tables_named(with_views(views, query or f"SELECT * FROM {self.table}"))
        else:
            names += [*([self.table] if self.table else []), *(tables_named(query) if query else [])]
        return (Dataset(endpoint, name) for name in dict.fromkeys(names))

    def sql_texts(self, section: str, endpoint: str) -> Iterator[SqlText]:
        key, query = self.own_query()
        if query or self.table:
            yield SqlText((section, "properties", key if query else "filter"), self.full_query(), endpoint)
        yield from scripts(section, endpoint, self)

    def wanted_columns(self, context: RunContext, names: list[str]) -> list[str]:
        keys = {column_key(name) for name in names}
        included = {column_key(name) for name in self.include_columns} or set(keys)
        included -= {column_key(name) for name in self.exclude_columns}
        for name in (name for name in self.include_columns if column_key(name) not in keys):
            context.report.warnings.append(f"The source has no '{name}' to include. {nearest(name, names)}")
        for name in (name for name in self.exclude_columns if column_key(name) not in keys):
            # A typing error here would load the very column that was to be kept out.
            for meant in get_close_matches(column_key(name), included & keys, 1, 0.9):
                what = f"exclude_columns names '{name}', but the source has '{meant}'. Nothing was loaded."
                raise DataError(what, cure="Correct the name, or take it off the list.")
            context.report.notes.append(f"The source has no '{name}' to exclude.")
        return [name for name in names if column_key(name) in included]

    def chosen_columns(self, context: RunContext, names: list[str]) -> list[str]:
        """The wanted columns of a table or a query. Raises if there are none, or if two have one name."""
        lowered = [name.lower() for name in names]
        if repeated := sorted({name for name in lowered if lowered.count(name) > 1}):
            what = f"The source has more than one column named {listing(repeated)}."
            raise DataError(what, cure="Rename one with AS.")
        if not (wanted := self.wanted_columns(context, names)):
            raise DataError("All the source's columns are excluded.", cure="Check include_columns and exclude_columns.")
        return wanted

    def read(self, context: RunContext, endpoint: str) -> Relation:
        return without_invalid_rows(context.engine, self.read_all(context, endpoint))

    def read_all(self, context: RunContext, endpoint: str) -> Relation:
        """The rows, including invalid ones, which have a PROBLEM."""
        store, choose = context.datastore(endpoint), partial(self.chosen_columns, context)
        return store.extract(context.engine, self.full_query(), self.plain_table, choose, self.parallel_read)


class SqlRelationProperties(RelationProperties):
    sql: Sql | None = Field(None, description="A query, in place of `table`.")

    asks: ClassVar = {"sql": Ask("Query", language="sql"), "table": Ask("Whole table", picks="table")}

    def own_query(self) -> tuple[str, str | None]:
        return "sql", self.sql

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        yield from super().mistakes()
        if not self.table and not self.sql:
            yield (), "Give a `table` or `sql`."


def scripts(section: str, endpoint: str, properties: TableProperties) -> Iterator[SqlText]:
    for key in ("pre_sql", "post_sql"):
        for number, sql in enumerate(getattr(properties, key)):
            yield SqlText((section, "properties", key, number), sql, endpoint, is_script=True)


def target_sql(target: TargetSection) -> Iterator[SqlText]:
    yield from scripts("target", target.endpoint, target.properties)
    if target.delete_when:
        yield SqlText(("target", "delete_when"), target.delete_when)


def target_tables(target: TargetSection) -> Iterator[Dataset]:
    properties = target.properties
    yield Dataset(target.endpoint, properties.place, "table" if properties.path is None else "files")
    yield from (Dataset(target.endpoint, child.table_of(target)) for child in target.child_tables)
    yield from (Dataset(target.endpoint, name) for name in properties.table_dependency)
