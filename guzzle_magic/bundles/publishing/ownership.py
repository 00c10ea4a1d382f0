"""Refuses a plan that would take over a table or a name that belongs to someone else."""

from __future__ import annotations

from collections.abc import Iterator

from databricks.sdk.errors.base import DatabricksError

from guzzle_magic.bundles.columns import OWNERSHIP_TAGS
from guzzle_magic.bundles.publishing.plan import PublishPlan, tables_of
from guzzle_magic.bundles.publishing.workspace import RemoteResource, Workspace
from guzzle_magic.errors import ConfigError, listing


def check_ownership(plan: PublishPlan, workspace: Workspace) -> None:
    where, others = str(plan.bundle.definition.folder), plan.deployed.other_pipelines
    written = {table for live in plan.deployed.ours.values() for table in tables_of(live.body)}
    wanted = {table for change in plan.changes for table in tables_of(change.body)} - written
    taken = [f"{table} (by {_described(live)})" for live in others for table in tables_of(live.body) if table in wanted]
    if taken := taken or list(_existing_tables(plan, workspace, wanted)):
        raise ConfigError(
            f"These tables are already written: {listing(taken)}.",
            where=where,
            cure="Give this target its own `catalogs` in the settings, or drop or rename the tables."
            " For a deployment of the Databricks CLI, run `bundle adopt`.",
        )
    names = {change.name for change in plan.changes if change.address.startswith("pipelines.") and change.body}
    names -= {live.name for live in plan.deployed.ours.values() if live.kind == "pipelines"}
    if name_clashes := [_described(live) for live in others if live.name in names]:
        raise ConfigError(
            f"Pipeline names are unique in a workspace, and these are not ours: {listing(name_clashes)}.",
            where=where,
            cure="Change the prefix. For a deployment of the Databricks CLI, run `bundle adopt`.",
        )


def _described(live: RemoteResource) -> str:
    bundle, target, _ = map((live.body.get("tags") or {}).get, OWNERSHIP_TAGS)
    return f"{live.name}, of target {target} of {bundle}" if bundle else live.name


def _existing_tables(plan: PublishPlan, workspace: Workspace, wanted: set[str]) -> Iterator[str]:
    """The wanted tables that someone else writes. Unity Catalog is asked, since workspaces may share a metastore."""
    ours = {*plan.state.ids.values(), *(live.id for live in plan.deployed.ours.values())}
    left_behind = []
    for catalog, schema in sorted({tuple(table.split(".")[:2]) for table in wanted}):
        try:
            writers = workspace.table_writers(catalog, schema)
        except DatabricksError as error:
            plan.warnings.append(f"Whether the new tables in {catalog}.{schema} already exist is unknown: {error}")
            continue
        for table, writer in writers.items():
            if table in wanted and writer in plan.state.deleted_pipelines:
                left_behind.append(table)
            elif table in wanted and writer not in ours:
                yield f"{table} (by pipeline {writer})" if writer else table
    if left_behind:
        plan.warnings.append(
            f"A pipeline that this bundle deleted has left {listing(left_behind)} behind."
            " Drop or rename them before the new pipeline's first update."
        )
