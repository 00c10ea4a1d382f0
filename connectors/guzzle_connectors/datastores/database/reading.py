"""Runs a query once, keeps its rows on disk, and offers them to the engine."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from guzzle_connectors.datastores.database import postgresql
from guzzle_connectors.datastores.database.column_types import spark_type_of
from guzzle_connectors.datastores.database.exact_numbers import with_exact_numbers
from guzzle_connectors.datastores.database.server import Server, reflect
from guzzle_connectors.formats.numbering import numbered
from guzzle_connectors.loose_values import as_text
from guzzle_connectors.spool import Spool
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.datastores import Cluster, ParallelRead
from guzzle_magic.plugins.engines import Engine, FileInput, FileRead, Relation, fetch
from guzzle_magic.plugins.formats import OpenedFile, SourceFile
from guzzle_magic.sql import types
from guzzle_magic.sql.arrow import arrow_type, spark_type
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import quote
from guzzle_magic.sql.translation.coercion import holding_both
from guzzle_magic.sql.types import VOID, Column, Schema, Type

BATCH_ROWS = 50_000
_ARROW_TAKES = (int, float, str, bytes, bool, Decimal, date, datetime)

Columns = Sequence[pa.Array]


def read_query(
    engine: Engine,
    server: Server,
    sql: str,
    table: TableName | None,
    choose: Callable[[list[str]], list[str]],
    parallel: ParallelRead | None = None,
) -> Relation:
    if server.is_missing:
        raise DataError("The database file does not exist.", where=server.address, cure="Check the endpoint's url.")
    sql = sql.strip().rstrip(";")
    with server.connection() as connection:
        if server.is_psycopg:
            return _copied(engine, server, postgresql.Extract(connection, server, sql, choose), parallel)
        stored = reflect(connection, table) if table else None
        declared = {} if stored is None else {c.name: spark_type_of(c.type, server.kind) for c in stored.columns}
        result = connection.execution_options(stream_results=True, no_parameters=True).exec_driver_sql(sql)
        names = list(result.keys())
        return _from_rows(engine, server, names, result.partitions(BATCH_ROWS), choose(names), declared)


def run_script(engine: Engine, server: Server, script: str) -> Relation | None:
    """The rows of the last statement, if it has any."""
    with server.connection() as connection:
        if server.kind != "sqlite":
            connection.execution_options(isolation_level="AUTOCOMMIT")
        with closing(connection.connection.cursor()) as cursor:
            for statement in _sqlite_statements(script) if server.kind == "sqlite" else [script]:
                cursor.execute(statement)
            while server.is_psycopg and cursor.nextset():
                pass
            if not cursor.description:
                return None
            names = [column[0] for column in cursor.description]
            return _from_rows(engine, server, names, iter(lambda: list(cursor.fetchmany(BATCH_ROWS)), []), names, {})


def _copied(engine: Engine, server: Server, extract: postgresql.Extract, parallel: ParallelRead | None) -> Relation:
    whole = extract.whole
    if parallel and isinstance(engine, Cluster):
        rows = engine.gather(whole.schema, extract.split(parallel))
    else:
        rows = _offered(engine, server, whole.schema, (batch.columns for batch in whole()))
    return with_exact_numbers(engine, rows, whole.unbounded_numbers)


def _sqlite_statements(script: str) -> Iterator[str]:
    """Its driver takes one at a time."""
    statement = ""
    for piece in script.strip().rstrip(";").split(";"):
        if sqlite3.complete_statement(statement := f"{statement}{piece};"):
            yield statement
            statement = ""
    if statement:
        yield statement


def _from_rows(
    engine: Engine,
    server: Server,
    names: list[str],
    chunks: Iterable[Sequence[Any]],
    chosen: list[str],
    declared: Mapping[str, Type],
) -> Relation:
    def columns(chunk: Sequence[Any]) -> Columns:
        cells = zip(names, zip(*chunk, strict=True), strict=True)
        return [_array(values, declared.get(name)) for name, values in cells if name in chosen]

    schema = tuple(Column(name, declared.get(name, VOID)) for name in names if name in chosen)
    return _offered(engine, server, schema, map(columns, chunks))


def _array(values: Sequence[Any], declared: Type | None) -> pa.Array:
    """In SQLite a declared type is only a wish. Values that do not fit it keep their own, or become text."""
    array = None
    if type(next((value for value in values if value is not None), "")) in _ARROW_TAKES:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            array = pa.array(values)
    if array is None:
        array = pa.array(list(map(as_text, values)), pa.string())
    if declared and array.type != arrow_type(declared):
        with suppress(pa.ArrowException):
            return array.cast(pa.string()).cast(arrow_type(declared))  # Through text, which never rounds.
    if pa.types.is_decimal(array.type) and array.type.precision <= types.MAX_PRECISION:
        return array.cast(pa.decimal128(types.MAX_PRECISION, array.type.scale))  # Later rows may be larger.
    return array


def _offered(engine: Engine, server: Server, expected: Schema, chunks: Iterable[Columns]) -> Relation:
    """A column has the type of its values, or the expected one where it has none."""
    found = [VOID] * len(expected)

    def noted(columns: Columns) -> Columns:
        fetch(engine, "SELECT 1")  # Raises if the run has been stopped.
        found[:] = [holding_both(t, spark_type(column.type)) for t, column in zip(found, columns, strict=True)]
        return columns

    spool = Spool(numbered(map(noted, chunks)))
    schema = tuple(
        Column(f"c{n}", c.type if t == VOID else t) for n, (c, t) in enumerate(zip(expected, found, strict=True))
    )
    source = OpenedFile(SourceFile(server.address, server.address, spool.size, 0, lambda: None), schema, spool.__iter__)
    rows = engine.read(FileRead([FileInput(source, range(len(schema)))], schema))
    return engine.view(f"SELECT {', '.join(f'c{n} AS {quote(c.name)}' for n, c in enumerate(expected))} FROM {rows}")
