"""The row that each load commits with its data. It gives a database's table an id and versions."""

from __future__ import annotations

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from guzzle_magic.errors import WriteConflict
from guzzle_magic.plugins.targets import Stamp, TableState

LEDGER = sa.Table(
    "guzzle_ledger",
    sa.MetaData(),
    sa.Column("table_name", sa.String(255), primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("table_id", sa.String(300), nullable=False),
    sa.Column("writer", sa.String(500)),
    sa.Column("load_id", sa.BigInteger),
)
_CREATION_LOCK = 0x6775_7A7A


def latest(connection: sa.Connection, table: str) -> TableState:
    """A table that no load has written is at version 0."""
    newest = sa.select(LEDGER.c.table_id, LEDGER.c.version).where(LEDGER.c.table_name == table)
    found = _exists(connection) and connection.execute(newest.order_by(LEDGER.c.version.desc()).limit(1)).first()
    return TableState(*found) if found else TableState(f"table {table}", 0)


def version_of(connection: sa.Connection, table: str, stamp: Stamp) -> int | None:
    found = _stamps(connection, LEDGER.c.table_name == table, LEDGER.c.load_id == stamp.load_id)
    return next((version for version, one in found.items() if one.writer == stamp.writer), None)


def stamps(connection: sa.Connection, table: str, after_version: int) -> dict[int, Stamp]:
    return _stamps(connection, LEDGER.c.table_name == table, LEDGER.c.version > after_version)


def _stamps(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> dict[int, Stamp]:
    query = sa.select(LEDGER.c.version, LEDGER.c.writer, LEDGER.c.load_id).where(LEDGER.c.writer.is_not(None))
    rows = connection.execute(query.where(*conditions)) if _exists(connection) else ()
    return {version: Stamp(text.partition("\n")[0], id_, text.partition("\n")[2]) for version, text, id_ in rows}


def claim(connection: sa.Connection, table: str, state: TableState, stamp: Stamp | None) -> None:
    """Takes the next version, which only one of two writers can."""
    if not _exists(connection):
        if connection.dialect.name == "postgresql":  # Two jobs may both find it missing.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            connection.execute(sa.schema.CreateTable(LEDGER, if_not_exists=True))
        else:
            LEDGER.create(connection)
    row = {"table_name": table, "version": state.version, "table_id": state.id}
    if stamp:  # The stage is the writer's second line.
        row |= {"writer": f"{stamp.writer}\n{stamp.stage}".rstrip("\n"), "load_id": stamp.load_id}
    try:
        connection.execute(LEDGER.insert(), row)
    except IntegrityError:
        raise WriteConflict(where=table) from None


def _exists(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(LEDGER.name)
