"""The repository's tables and their migrations. Run tables keep Guzzle's names, for users' queries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    DateTime,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    func,
)
from sqlalchemy.dialects import sqlite

from guzzle_magic.repository.records import COUNTS, RunFilter

metadata = MetaData()

# SQLite compares dates as text, so a fraction would keep one from equalling '${business_date}'.
_BusinessDate = DateTime().with_variant(sqlite.DATETIME(truncate_microseconds=True), "sqlite")  # type: ignore[no-untyped-call]

schema_version = Table(
    "guzzle_schema_version", metadata, Column("version", Integer, primary_key=True, autoincrement=False)
)

job_info = Table(
    "job_info",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("parent_job_instance_id", BigInteger),
    Column("root_job_instance_id", BigInteger),
    Column("batch_id", BigInteger, nullable=False),
    *(
        Column(name, Text, nullable=False)
        for name in ("name", "module", "environment", "stage", "label", "status", "engine", "message")
    ),
    Column("resume_key", Text),
    Column("business_date", _BusinessDate, nullable=False),
    Column("start_time", DateTime, nullable=False),
    Column("end_time", DateTime),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
    *(Column(name, Text, nullable=False) for name in ("started_by", "config_commit")),
    Column("config_modified", Boolean, nullable=False),
    Column("is_served", Boolean, nullable=False),
    Index("job_info_by_time", "start_time"),
    *(Index(f"job_info_by_{field.name}", field.name, "start_time") for field in fields(RunFilter)),
)

job_info_detail = Table(
    "job_info_detail",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("detail", JSON, nullable=False),
)

stop_request = Table(
    "stop_request",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("batch_status", Text, nullable=False),
)

batch_info = Table(
    "batch_info",
    metadata,
    Column("batch_id", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, nullable=False) for name in ("environment", "context", "status")),
    Column("business_date", _BusinessDate, nullable=False),
    Column("stages", JSON, nullable=False),
    Index("batch_info_by_date", "business_date"),
    Index("batch_info_by_context", "environment", "context", "business_date"),
    Index("batch_info_by_status", "status", "environment", "context", "business_date"),
)

job_info_param = Table(
    "job_info_param",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("parameter_name", Text, primary_key=True),
    Column("parameter_value", Text, nullable=False),
    Column("is_trusted", Boolean, nullable=False),
)

load_info = Table(
    "load_info",
    metadata,
    Column("load_id", BigInteger, primary_key=True, autoincrement=False),
    Column("job_instance_id", BigInteger, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("job", "environment", "address", "status")),
    *(Column(name, Text, nullable=False) for name in ("endpoint", "table_name", "operation")),
    Column("table_id", Text),
    Column("stage_key", Text),
    Column("base_version", BigInteger, nullable=False),
    Column("version", BigInteger),
    Column("source_columns", JSON, nullable=False),
    Column("state", JSON, nullable=False),
    Index("load_info_by_stage", "table_id", "job", "stage_key", "version", "load_id"),
    Index("load_info_by_run", "job_instance_id"),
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

run_request = Table(
    "run_request",
    metadata,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, nullable=False) for name in ("command", "caller", "fingerprint")),
    *(Column(name, Text) for name in ("role", "idempotency_key")),
    Column("arguments", JSON, nullable=False),
    Column("accepted", DateTime, nullable=False),
    Column("starts", Integer, nullable=False),
    Column("is_open", Boolean, nullable=False),
    Index("run_request_by_state", "is_open", "accepted"),
    Index("run_request_by_key", "idempotency_key"),
)

api_token = Table(
    "api_token",
    metadata,
    Column("hash", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("name", "role", "created_by")),
    Column("created", DateTime, nullable=False),
    Column("revoked", DateTime),
)

schedule_info = Table(
    "schedule_info",
    metadata,
    Column("name", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("timing", "problem")),
    Column("done_until", DateTime, nullable=False),
    Column("job_instance_id", BigInteger),
)

upload_info = Table(
    "upload_info",
    metadata,
    Column("upload_id", BigInteger, primary_key=True, autoincrement=False),
    *(
        Column(name, Text, nullable=False)
        for name in ("template", "job", "environment", "file", "sha256", "status", "message")
    ),
    Column("size", BigInteger, nullable=False),
    *(Column(name, JSON, nullable=False) for name in ("parameters", "preview")),
    *(Column(name, Text, nullable=False) for name in ("uploaded_by", "reviewed_by")),
    Column("uploaded", DateTime, nullable=False),
    Column("reviewed", DateTime),
    Index("upload_info_by_content", "sha256"),
)

MIGRATIONS: list[Callable[[Connection], None]] = []
"""Entry n takes a SQL repository from version n + 1 to n + 2. None may drop history."""
VERSION = len(MIGRATIONS) + 1


def unindexed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """The same value, in a form that keeps SQLite, which has no statistics, from choosing the column's index."""
    return func.coalesce(column, column)
