"""Runs a query once, keeps its rows on disk, and offers them to the engine."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import count

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from guzzle_connectors.datastores.database.catalog import DatabaseCatalog
from guzzle_connectors.datastores.database.column_types import ANY_NUMBER
from guzzle_connectors.datastores.database.rows import Choose, Columns, ResultSet
from guzzle_connectors.datastores.database.server import DatabaseServer
from guzzle_connectors.datastores.database.vendors.base import ROW_KEY, first_line, run
from guzzle_connectors.formats.row_numbers import numbered
from guzzle_connectors.spool import Spool
from guzzle_magic.errors import DataError, SqlError, nearest
from guzzle_magic.plugins.datastores import Cluster, ParallelRead
from guzzle_magic.plugins.engines import PROBLEM, RECORD, Engine, FileInput, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import OpenedFile, SourceFile
from guzzle_magic.sql.arrow import spark_type
from guzzle_magic.sql.coercion import holding_both
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import quote, table_text
from guzzle_magic.sql.types import MAX_PRECISION, VOID, Column, Type, decimal


def read_query(
    engine: Engine, server: DatabaseServer, sql: str, choose: Choose = list, table: TableName | None = None
) -> Relation:
    """`table` is given, as the catalog spells it, where the query's columns are that table's."""
    with connect_to_read(engine, server) as connection:
        return as_relation(engine, server, server.vendor.select(connection, sql.strip().rstrip(";"), table, choose))


def read_table(
    engine: Engine, server: DatabaseServer, name: TableName, where: str, choose: Choose, parallel: ParallelRead | None
) -> Relation:
    """`where` is a WHERE clause, or empty."""
    with connect_to_read(engine, server) as connection:
        table = _resolved(connection, server, name)
        sql = f"SELECT * FROM {server.vendor.table_sql(table)} {where}".strip().rstrip(";")
        rows = server.vendor.select(connection, sql, table, lambda names: choose([n for n in names if n != ROW_KEY]))
        if parallel and rows.split and isinstance(engine, Cluster):
            gathered = engine.gather(rows.schema, rows.split(parallel))
            return with_exact_numbers(engine, gathered, rows.unbounded_numbers)
        return as_relation(engine, server, rows)


def run_script(engine: Engine, server: DatabaseServer, script: str) -> Relation | int | None:
    """The rows of the last statement that gives any, or else the driver's count of affected rows."""
    vendor, last, affected = server.vendor, None, None
    with server.connection(engine.timezone) as connection:
        with closing(vendor.script_cursor(connection, script)) as cursor:
            for statement in vendor.statements(script):
                cursor.execute(statement)
                affected = cursor.rowcount if cursor.rowcount >= 0 else None
                for rows in vendor.results(cursor):
                    last = replace(rows, chunks=Spool(rows.chunks))
        return as_relation(engine, server, last) if last else affected


def as_relation(engine: Engine, server: DatabaseServer, rows: ResultSet) -> Relation:
    """Spools the rows for the engine. A column has its declared type, unless its values do not fit it."""
    found = [VOID] * len(rows.schema)

    def noted(number: int, columns: Columns) -> Columns:
        if number:
            fetch(engine, "SELECT 1")  # Raises if the run has been stopped.
        found[:] = [holding_both(t, spark_type(column.type)) for t, column in zip(found, columns, strict=True)]
        return columns

    spool = Spool(numbered(map(noted, count(), rows.chunks)))
    typed = list(enumerate(zip(rows.schema, found, strict=True)))
    schema = tuple(Column(f"c{n}", column.type if type_ == VOID else type_) for n, (column, type_) in typed)
    kept = [n for n, (column, type_) in typed if column not in (PROBLEM, RECORD) or type_ != VOID]
    source = OpenedFile(SourceFile(server.address, server.address, spool.size, 0, lambda: None), schema, spool.__iter__)
    read = engine.read(FileRead([FileInput(source, kept)], tuple(schema[n] for n in kept)))
    named = engine.view(f"SELECT {', '.join(f'c{n} AS {quote(rows.schema[n].name)}' for n in kept)} FROM {read}")
    return with_exact_numbers(engine, named, rows.unbounded_numbers)


def connect_to_read(engine: Engine, server: DatabaseServer) -> AbstractContextManager[sa.Connection]:
    if server.is_missing:
        raise DataError("The database file does not exist.", where=server.address, cure="Check the endpoint's url.")
    return server.connection(engine.timezone)


def _resolved(connection: sa.Connection, server: DatabaseServer, name: TableName) -> TableName:
    catalog = DatabaseCatalog(connection, server.vendor)
    if found := catalog.find(name):
        return found
    # Synonyms, foreign tables and the database's own tables are not listed, and can be read all the same.
    for guess in dict.fromkeys([name, TableName(tuple(part.lower() for part in name.parts))]):
        try:
            run(connection, f"SELECT 1 FROM {server.vendor.table_sql(guess)} WHERE 1 = 0").close()
            return guess
        except SQLAlchemyError as error:
            reason = first_line(error)
            connection.rollback()
    known = [table_text(table.parts) for table in catalog.tables()]
    cure = nearest(table_text(name.parts), known, otherwise="`browse` lists the endpoint's tables.")
    raise SqlError(f"There is no table {name}: {reason}", where=server.address, cure=cure)


_CURE = "Round, cast or replace it in a `query`."


def with_exact_numbers(engine: Engine, rows: Relation, names: Sequence[str]) -> Relation:
    """Casts the named columns, which hold numbers of any precision as text, to decimals that lose no digit."""
    if not names:
        return rows
    (found,) = fetch(engine, f"SELECT {', '.join(_digits(quote(name)) for name in names)} FROM {rows}")
    typed = {
        name: f"CAST({quote(name)} AS {_holding(name, *digits)})" for name, digits in zip(names, found, strict=True)
    }
    columns = (f"{typed.get(name, quote(name))} AS {quote(name)}" for name in rows.names)
    return engine.view(f"SELECT {', '.join(columns)} FROM {rows}")


def _digits(x: str) -> str:
    point = f"instr({x}, '.')"
    whole = f"if({point} > 0, {point} - 1, length({x})) - length({x}) + length(ltrim('-0', {x}))"
    places = f"if({point} > 0, length(rtrim('0', {x})) - {point}, 0)"
    return f"array(count_if({x} IN ('NaN', 'Infinity', '-Infinity')), max({whole}), max({places}))"


def _holding(name: str, non_numbers: int, whole: int | None, places: int | None) -> Type:
    """ANY_NUMBER if the digits fit it, and otherwise the nearest decimal type that they fit."""
    whole, places = max(whole or 0, 0), places or 0
    if non_numbers:
        raise DataError(f"The column '{name}' has NaN or infinity, which a decimal cannot hold.", cure=_CURE)
    if whole + places > MAX_PRECISION:
        what = f"The column '{name}' needs {whole + places} digits, which a decimal cannot hold."
        raise DataError(what, cure=_CURE)
    return decimal(MAX_PRECISION, min(max(ANY_NUMBER.scale, places), MAX_PRECISION - whole))
