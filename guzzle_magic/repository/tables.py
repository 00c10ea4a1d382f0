"""The SQL stores' tables and their migrations. Run tables keep Guzzle's names, for users' queries."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    DateTime,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    inspect,
    select,
)

from guzzle_magic.errors import GuzzleError

metadata = MetaData()

schema_version = Table("guzzle_schema_version", metadata, Column("version", Integer, nullable=False))

job_info = Table(
    "job_info",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("parent_job_instance_id", BigInteger),
    Column("batch_id", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("name", "module", "environment", "status", "engine", "message")),
    Column("business_date", DateTime, nullable=False),
    Column("start_time", DateTime, nullable=False),
    Column("end_time", DateTime),
    *(
        Column(name, BigInteger, nullable=False)
        for name in ("rows_read", "rows_rejected", "inserted", "updated", "deleted")
    ),
    Index("job_info_by_time", "start_time"),
    Index("job_info_by_name", "name", "start_time"),
    Index("job_info_by_status", "status", "start_time"),
)

job_info_param = Table(
    "job_info_param",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("parameter_name", Text, primary_key=True),
    Column("parameter_value", Text, nullable=False),
)

load_info = Table(
    "load_info",
    metadata,
    Column("load_id", BigInteger, primary_key=True, autoincrement=False),
    Column("job_instance_id", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("job", "environment", "address", "status")),
    Column("table_id", Text),
    Column("stage_key", Text),
    Column("base_version", BigInteger, nullable=False),
    Column("version", BigInteger),
    Column("source_columns", JSON, nullable=False),
    Column("state", JSON, nullable=False),
    Index("load_info_by_stage", "stage_key"),
    Index("load_info_by_address", "address", "status"),
    Index("load_info_by_table", "table_id", "job", "version", "load_id"),
)

load_file = Table(
    "load_file",
    metadata,
    Column("load_id", BigInteger, primary_key=True, autoincrement=False),
    Column("path", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("size", "modified_ns", "rows")),
    Column("business_date", Text),
    Column("marker", Text),
    Index("load_file_by_path", "path"),
)

table_info = Table(
    "table_info",
    metadata,
    Column("table_id", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("seen_version", BigInteger, nullable=False),
    Column("restores", JSON, nullable=False),
)

MIGRATIONS: list[Callable[[Connection], None]] = []
"""Entry n takes a repository from version n + 1 to n + 2. None may drop history."""
VERSION = len(MIGRATIONS) + 1


def stored_version(connection: Connection) -> int:
    if not inspect(connection).has_table(schema_version.name):
        return 0
    return int(connection.scalar(select(schema_version.c.version)) or 0)


def bring_up_to_date(connection: Connection) -> None:
    stored = stored_version(connection)
    if stored > VERSION:
        raise GuzzleError(
            f"The repository has format {stored}, and this guzzle-magic knows only up to {VERSION}.",
            cure="Upgrade guzzle-magic.",
        )
    for migrate in MIGRATIONS[stored - 1 :] if stored else [metadata.create_all]:
        migrate(connection)
    connection.execute(schema_version.delete())
    connection.execute(schema_version.insert(), {"version": VERSION})
