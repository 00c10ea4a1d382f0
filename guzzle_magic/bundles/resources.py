"""A project's resources, in the shape of a bundle's YAML."""

from __future__ import annotations

from typing import Any

from guzzle_magic.bundles.layout import Gateway, Pipeline, Project
from guzzle_magic.bundles.settings import given
from guzzle_magic.bundles.tables import ListedTable
from guzzle_magic.bundles.targets import BundleVariables
from guzzle_magic.plugins.lakeflow import LakeflowSource

ROOT_FILE = "databricks.yml"
REMOVED_FOLDER = ".removed"
"""Keeps the root file of each project that has left the table list, so that a publish can find its resources."""
GATEWAYS_FILE, PIPELINES_FILE, JOBS_FILE = (f"resources/{name}.yml" for name in ("gateways", "pipelines", "jobs"))
_COLUMN_LISTS = ("include_columns", "exclude_columns", "primary_keys")

Document = dict[str, Any]


def documents_of(project: Project, source: LakeflowSource, variables: BundleVariables) -> dict[str, Document]:
    """Each file's content, by its path in the project's folder."""
    gateways = {gateway.key: _gateway(gateway, variables) for gateway in project.gateways}
    pipelines = {pipeline.key: _pipeline(pipeline, source, variables) for pipeline in project.pipelines}
    jobs = {f"job_{p.group}": _job(p) for p in project.pipelines if "schedule" in p.settings}
    sections = {GATEWAYS_FILE: ("pipelines", gateways)} if gateways else {}
    sections |= {PIPELINES_FILE: ("pipelines", pipelines), JOBS_FILE: ("jobs", jobs)}
    files = {path: {"resources": {kind: dict(sorted(found.items()))}} for path, (kind, found) in sections.items()}
    return {ROOT_FILE: variables.root_document(project.name), **files}


def id_of(pipeline_key: str) -> str:
    return f"${{resources.pipelines.{pipeline_key}.id}}"


def _gateway(gateway: Gateway, variables: BundleVariables) -> Document:
    settings = gateway.settings
    catalog, schema = variables.catalog(settings["gateway_catalog"]), settings["gateway_schema"]
    nodes = given(
        node_type_id=settings.get("gateway_worker_type"), driver_node_type_id=settings.get("gateway_driver_type")
    )
    return given(
        name=gateway.name,
        gateway_definition={
            "connection_name": variables.connection(settings["connection_name"]),
            "gateway_storage_catalog": catalog,
            "gateway_storage_schema": schema,
            "gateway_storage_name": gateway.name,
        },
        schema=schema,
        continuous=True,
        catalog=catalog,
        tags=dict(settings.get("tags", ())) or None,
        clusters=[{"num_workers": 1, **nodes}] if nodes else None,
    )


def _pipeline(pipeline: Pipeline, source: LakeflowSource, variables: BundleVariables) -> Document:
    settings, gateway = pipeline.settings, pipeline.gateway
    slots = [
        {"catalog": {"source_catalog": database, "postgres": {"slot_config": slot}}}
        for database, slot in settings.get("slots", {}).items()
        if slot
    ]
    return given(
        name=pipeline.name,
        catalog=variables.catalog(settings["pipeline_catalog"]),
        schema=settings["pipeline_schema"],
        ingestion_definition=given(
            ingestion_gateway_id=id_of(gateway.key) if gateway else None,
            connection_name=None if gateway else variables.connection(settings["connection_name"]),
            objects=[{source.object_kind: _object(table, variables)} for table in pipeline.tables],
            source_configurations=slots or None,
        ),
        tags=dict(settings.get("tags", ())) or None,
    )


def _object(table: ListedTable, variables: BundleVariables) -> Document:
    values = table.row.values
    ingested: Document = {
        **table.source,
        "destination_catalog": variables.catalog(values["target_catalog"]),
        "destination_schema": values["target_schema"],
        "destination_table": table.name,
    }
    configuration: Document = {column: list(values[column]) for column in _COLUMN_LISTS if column in values}
    if "scd_type" in values:
        configuration["scd_type"] = values["scd_type"]
    if configuration:
        ingested["table_configuration"] = configuration
    return ingested


def _job(pipeline: Pipeline) -> Document:
    settings = pipeline.settings
    return given(
        name=pipeline.name,
        schedule=given(
            quartz_cron_expression=settings["schedule"],
            timezone_id=settings.get("timezone", "UTC"),
            pause_status=settings.get("pause_status"),
        ),
        tasks=[{"task_key": "run_pipeline", "pipeline_task": {"pipeline_id": id_of(pipeline.key)}}],
        email_notifications={"on_failure": settings["notify_on_failure"]} if settings["notify_on_failure"] else None,
        tags=dict(settings.get("tags", ())) or None,
    )
