"""Reads projects' layouts back from a workspace, for a generation that has no earlier output at hand."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from threading import Event

from guzzle_magic.bundles.layout import Project, earlier_project, objects_of
from guzzle_magic.bundles.publishing.definition import definition_of
from guzzle_magic.bundles.publishing.deployment import Deployment
from guzzle_magic.bundles.resources import id_of
from guzzle_magic.bundles.settings import Settings
from guzzle_magic.bundles.targets import Variables, usual_values


def published_projects(
    settings: Settings, target: str, profile: str | None, stop: Event, names: Collection[str]
) -> dict[str, Project]:
    projects = {name: _published(name, settings, target, profile, stop) for name in sorted(names)}
    return {name: project for name, project in projects.items() if project.pipelines}


def _published(name: str, settings: Settings, target: str, profile: str | None, stop: Event) -> Project:
    root = Variables(settings.targets).root_document(name)
    definition = definition_of(root, Path(name), target, {})
    deployment = Deployment(definition, profile, stop)
    live = {
        a.removeprefix("pipelines."): found for a, found in deployment.published().items() if found.kind == "pipelines"
    }
    references = {found.id: id_of(key) for key, found in live.items()}
    # The workspace has this target's names, and the table list has the usual ones.
    usual = usual_values(root)
    listed = {str(value): usual[f"var.{variable}"] for variable, value in definition.variables.items() if value}
    for body in (found.body for found in live.values()):
        body["name"] = body["name"].removeprefix(deployment.bundle.name_prefix)
        ingestion = body.get("ingestion_definition", {})
        if "ingestion_gateway_id" in ingestion:
            ingestion["ingestion_gateway_id"] = references.get(ingestion["ingestion_gateway_id"])
        for place in (body, *(spec for ingested in objects_of(body) for spec in ingested.values())):
            for field in place.keys() & {"catalog", "schema", "destination_catalog", "destination_schema"}:
                place[field] = listed.get(place[field], place[field])
    return earlier_project(name, {key: found.body for key, found in live.items()}, {})
