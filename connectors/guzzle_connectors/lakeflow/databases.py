"""Databases, whose changes a gateway captures."""

from dataclasses import replace

from guzzle_magic.plugins.lakeflow import LakeflowSource

SQL_SERVER = LakeflowSource(
    title="SQL Server",
    source_fields={
        "source_catalog": "source_database",
        "source_schema": "source_schema",
        "source_table": "source_table_name",
    },
    destination_table="{source_table}",
    default_schedule="*/15 * * * *",
    has_gateway=True,
)

POSTGRESQL = replace(SQL_SERVER, title="PostgreSQL", has_replication_slots=True)
