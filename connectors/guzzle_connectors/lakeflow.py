"""Lakeflow Connect sources. A pipeline reads an application directly, and a database through a gateway."""

from dataclasses import replace

from guzzle_magic.plugins.lakeflow import LakeflowSource

SALESFORCE = LakeflowSource(
    title="Salesforce",
    fixed_fields={"source_schema": "objects"},
    source_fields={"source_table": "source_table_name"},
    default_schedule="*/15 * * * *",
)

SERVICENOW = LakeflowSource(
    title="ServiceNow",
    source_fields={"source_schema": "source_schema", "source_table": "source_table_name"},
    default_schedule="*/15 * * * *",
)

GOOGLE_ANALYTICS = LakeflowSource(
    title="Google Analytics",
    source_fields={"source_catalog": "source_catalog", "source_schema": "source_schema", "source_table": "tables"},
    list_column="tables",
    column_aliases={"source_database": "source_catalog", "source_table_name": "tables"},
    destination_table="{source_schema}_{source_table}",
    default_schedule="0 */6 * * *",
)

WORKDAY_REPORTS = LakeflowSource(
    title="Workday reports",
    object_kind="report",
    source_fields={"source_url": "source_url"},
    also_required=("primary_keys",),
    default_schedule="0 */6 * * *",
)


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
