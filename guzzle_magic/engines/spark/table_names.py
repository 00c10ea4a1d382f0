"""Points a statement's table names at their folders or catalog entries, and leaves the rest as written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

from sqlglot import exp

from guzzle_magic.errors import GuzzleError, SqlError
from guzzle_magic.plugins.engines import Catalog
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.lexing import TABLE, masked
from guzzle_magic.sql.parsing import Node, TableName, first_word, parse, table_references, text_of
from guzzle_magic.sql.quoting import quote

_AFTER_KEYWORD = re.compile(
    r"\b(?:TABLE|FROM|JOIN|INTO|UPDATE|USING|OPTIMIZE|VACUUM|RESTORE|HISTORY|DETAIL|DESCRIBE|DESC|EXTENDED|FORMATTED"
    rf"|TBLPROPERTIES|PARTITIONS)\s+(?={TABLE})",
    re.IGNORECASE,
)
_POSSIBLE_TABLE = re.compile(
    rf"(?:\b(?:TABLE|FROM|JOIN)\b|,)\s*(?={TABLE}(?P<as_of>\s+(?:FOR\s+)?\w+\s+AS\s+OF\b)?)", re.IGNORECASE
)

Replacement = tuple[int, int, str]


class SparkTables(Protocol):
    def temporary_name(self, parts: Sequence[str]) -> str | None:
        """Spark's name for a relation or a temporary view, if the name is one."""

    def exists(self, location: TableLocation) -> bool: ...

    def to_read(self, location: TableLocation, catalog: Catalog, as_of: str) -> str:
        """What a query reads for a table: the table, a view's rows, or the table that it defers to."""

    def timestamp_literal(self, expression: str) -> str: ...


def spark_name(location: TableLocation) -> str:
    return f"delta.{quote(location.path)}" if location.path else ".".join(map(quote, location.parts))


def with_located_tables(sql: str, catalog: Catalog, tables: SparkTables) -> str:
    try:
        tree = parse(sql)
    except GuzzleError:
        tree = None  # Spark knows more syntax than our parser, and reports real mistakes itself.
    if tree is None and first_word(sql) in ("SELECT", "WITH", "FROM", "VALUES", "TABLE"):
        return _with_definitions(sql, catalog, tables)
    if tree is None or isinstance(tree, exp.Command | exp.Alias):
        return _replaced(sql, _by_keyword(sql, catalog, tables))
    named = [table for table in table_references(tree) if not _is_database(table)]
    return _replaced(sql, [*(_of_table(table, catalog, tables) for table in named), *_databases(tree, named, catalog)])


def _replaced(sql: str, replacements: Iterable[Replacement]) -> str:
    for start, end, text in sorted(replacements, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


def _is_database(table: exp.Table) -> bool:
    return str(table.parent and table.parent.args.get("kind")).upper() in ("DATABASE", "SCHEMA")


def _of_table(table: exp.Table, catalog: Catalog, tables: SparkTables) -> Replacement:
    parts, version = [part.name for part in table.parts], table.args.get("version")
    start, end = table.parts[0].meta["start"], (version or table.parts[-1]).meta["end"] + 1
    as_of = f" {text_of(version)}" if version else ""
    if name := tables.temporary_name(parts):
        name, is_renamed = f"{name}{as_of}", name != table.name
    else:
        location = catalog.locate(parts)
        if version and version.name == "TIMESTAMP" and location.path:  # Spark takes only a literal beside a folder.
            as_of = f" TIMESTAMP AS OF {tables.timestamp_literal(text_of(version.expression))}"
        # The table that a statement changes is never deferred.
        is_read = isinstance(table.parent, exp.From | exp.Join | exp.Subquery) or table.arg_key == "using"
        name = tables.to_read(location, catalog, as_of) if is_read else f"{spark_name(location)}{as_of}"
        is_renamed = bool(location.path)
    # A folder has no name of its own for columns to be qualified by.
    takes_alias = isinstance(table.parent, exp.From | exp.Join | exp.Merge | exp.Update | exp.Delete | exp.Subquery)
    has_suffix = any(table.args.get(part) for part in ("alias", "sample")) or table.meta.get("is_query")
    return start, end, f"{name} AS {quote(table.name)}" if is_renamed and takes_alias and not has_suffix else name


def _databases(tree: Node, named: Sequence[exp.Table], catalog: Catalog) -> Iterator[Replacement]:
    """`shop.orders.id` loses its database, since the folder goes by the alias `orders`."""
    locations = (catalog.locate([part.name for part in table.parts]) for table in named if not table.alias)
    in_folders = {str(location).lower() for location in locations if location.path}
    for column in tree.find_all(exp.Column):
        if len(parts := column.parts) > 2 and f"{parts[0].name}.{parts[1].name}".lower() in in_folders:
            yield parts[0].meta["start"], parts[1].meta["start"], ""


def _with_definitions(query: str, catalog: Catalog, tables: SparkTables) -> str:
    """For a query that we cannot parse. Each word that may be a table is defined in front of it, by WITH.

    So Spark's own rules decide where the word means the table, and where a column or the query's own definition.
    """
    definitions: dict[str, str] = {}
    replacements = []
    for match in _POSSIBLE_TABLE.finditer(masked(query)):
        parts = TableName.parse(match["table"]).parts
        with suppress(SqlError):  # It is no table's name.
            if not (source := tables.temporary_name(parts)):
                if (location := catalog.locate(parts)).is_vacant and not location.deferred:
                    continue
                source = spark_name(location) if match["as_of"] else tables.to_read(location, catalog, "")
                if source == spark_name(location) and not tables.exists(location):
                    continue
            if len(parts) > 1 or match["as_of"]:
                replacements.append((*match.span("table"), source))
            else:
                definitions[parts[0].lower()] = f"{quote(parts[0])} AS (SELECT * FROM {source})"
    query = _replaced(query, replacements).rstrip("; \t\r\n")
    return f"WITH {', '.join(definitions.values())} ({query}\n)" if definitions else query


def _by_keyword(sql: str, catalog: Catalog, tables: SparkTables) -> Iterator[Replacement]:
    for match in _AFTER_KEYWORD.finditer(masked(sql)):
        parts = TableName.parse(match[1]).parts
        if name := tables.temporary_name(parts):
            yield *match.span(1), name
        elif tables.exists(location := catalog.locate(parts)):
            yield *match.span(1), spark_name(location)
