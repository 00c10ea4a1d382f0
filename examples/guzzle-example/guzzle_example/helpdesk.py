"""A Lakeflow source. It is made up: take the fields from your connector's pipeline specification."""

from guzzle_magic.plugins.lakeflow import LakeflowSource

HELPDESK = LakeflowSource(
    title="Helpdesk",
    fixed_fields={"source_schema": "default"},
    source_fields={"source_table": "source_table_name"},
    destination_table="helpdesk_{source_table}",
    default_schedule="0 * * * *",
)
