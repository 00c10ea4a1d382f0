"""The row that each load commits with its data. It gives a database's table an id and versions."""

from __future__ import annotations

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from guzzle_connectors.datastores.database.vendors.base import Vendor
from guzzle_magic.errors import WriteConflict
from guzzle_magic.plugins.targets import Stamp, TableState


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.NVARCHAR(length), "mssql", "oracle")


LEDGER = sa.Table(
    "guzzle_ledger",
    sa.MetaData(),
    sa.Column("table_name", _text(255), primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("table_id", _text(300), nullable=False),
    sa.Column("writer", _text(500)),
    sa.Column("load_id", sa.BigInteger),
)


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


def create(connection: sa.Connection, vendor: Vendor) -> None:
    """If it is missing. Two jobs may both find it so."""
    if not _exists(connection):
        vendor.create_ledger(connection, LEDGER)


def claim(connection: sa.Connection, table: str, state: TableState, stamp: Stamp | None) -> None:
    """Inserts the table's next version. The primary key lets only one of two concurrent writers do so."""
    row = {"table_name": table, "version": state.version, "table_id": state.id}
    if stamp:  # The stage is the writer's second line.
        row |= {"writer": f"{stamp.writer}\n{stamp.stage}".rstrip("\n"), "load_id": stamp.load_id}
    try:
        connection.execute(LEDGER.insert(), row)
    except IntegrityError as error:
        raise WriteConflict(where=table) from error


def _exists(connection: sa.Connection) -> bool:
    """A MySQL URL may name no database, and so no place for it."""
    is_nowhere = connection.dialect.name in ("mysql", "mariadb") and connection.dialect.default_schema_name is None
    return not is_nowhere and sa.inspect(connection).has_table(LEDGER.name)
