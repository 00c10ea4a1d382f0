"""Points a statement's table names at their folders or catalog entries, and leaves the rest as written."""

from __future__ import annotations

import re
from collections.abc import Callable, Container

from sqlglot import exp

from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.engines import Catalog
from guzzle_magic.plugins.targets import TableLocation
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import TableName, parse, table_references
from guzzle_magic.sql.quoting import quote

_NAME = r"(?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`)){0,2}"
_AS_OF = re.compile(r"\s+(?:FOR\s+)?\w+\s+AS\s+OF\s+(?:\d+|'[^']*')|", re.IGNORECASE)
_AFTER_KEYWORD = re.compile(
    rf"\b(?:TABLE|FROM|JOIN|INTO|UPDATE|USING|OPTIMIZE|VACUUM|RESTORE|HISTORY|DETAIL|DESCRIBE|DESC)\s+(?=({_NAME}))",
    re.IGNORECASE,
)

Replacement = tuple[int, int, str]
ToRead = Callable[[TableLocation, Catalog, str], str]


def spark_name(location: TableLocation) -> str:
    return f"delta.{quote(location.path)}" if location.path else ".".join(map(quote, location.parts))


def with_located_tables(
    sql: str, catalog: Catalog, relations: Container[str], exists: Callable[[TableLocation], bool], to_read: ToRead
) -> str:
    try:
        tree = parse(sql)
    except GuzzleError:
        tree = None  # Spark knows more syntax than our parser, and reports real mistakes itself.
    if tree is None or isinstance(tree, exp.Command):
        replacements = _by_keyword(sql, catalog, exists)
    else:
        tables = (table for table in table_references(tree) if table.name not in relations)
        replacements = [_of_table(sql, table, catalog, to_read) for table in tables if not _is_database(table)]
    for start, end, text in sorted(replacements, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


def _is_database(table: exp.Table) -> bool:
    return str(table.parent and table.parent.args.get("kind")).upper() in ("DATABASE", "SCHEMA")


def _of_table(sql: str, table: exp.Table, catalog: Catalog, to_read: ToRead) -> Replacement:
    start, end = table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1
    location = catalog.locate([part.name for part in table.parts])
    as_of = next(_AS_OF.finditer(sql, end))[0]
    # A folder has no name of its own for columns to be qualified by.
    takes_alias = isinstance(table.parent, exp.From | exp.Join | exp.Merge | exp.Update | exp.Delete)
    has_suffix = any(table.args.get(part) for part in ("alias", "sample", "pivots"))
    alias = f" AS {quote(table.name)}" if location.path and takes_alias and not has_suffix else ""
    # The table that a statement changes is never deferred.
    is_read = isinstance(table.parent, exp.From | exp.Join | exp.Subquery) or table.arg_key == "using"
    name = to_read(location, catalog, as_of) if is_read else f"{spark_name(location)}{as_of}"
    return start, end + len(as_of), f"{name}{alias}"


def _by_keyword(sql: str, catalog: Catalog, exists: Callable[[TableLocation], bool]) -> list[Replacement]:
    code = "".join(text if kind in ("code", "identifier") else " " * len(text) for kind, text in regions(sql))
    replacements = []
    for match in _AFTER_KEYWORD.finditer(code):
        location = catalog.locate(TableName.parse(match[1]).parts)
        if exists(location):
            replacements.append((*match.span(1), spark_name(location)))
    return replacements
