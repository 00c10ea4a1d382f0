"""Gateways and pipelines, as they were in earlier output and as they are being assigned."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from guzzle_magic.bundles.tables import ListedTable
from guzzle_magic.bundles.targets import filled_in

_GATEWAY_REFERENCE = re.compile(r"\$\{resources\.pipelines\.([^.}]+)\.id\}")


@dataclass(eq=False)
class Resource:
    key: str
    name: str
    tables: list[ListedTable] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    """The destinations of its tables in the earlier output."""
    location: tuple[str, str] | None = None
    """The catalog and schema that it had before."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The values, by column, on which its rows agree."""


@dataclass(eq=False)
class Gateway(Resource):
    @property
    def group(self) -> str:
        return self.key.removeprefix("gateway_")


@dataclass(eq=False)
class Pipeline(Resource):
    gateway: Gateway | None = None

    @property
    def group(self) -> str:
        return self.key.removeprefix("pipeline_")


@dataclass
class Project:
    name: str
    pipelines: list[Pipeline]

    @property
    def gateways(self) -> list[Gateway]:
        return list(dict.fromkeys(pipeline.gateway for pipeline in self.pipelines if pipeline.gateway))


def destination_of(ingested: Mapping[str, Any]) -> str:
    """Where an entry of a pipeline's `objects` writes. A whole schema's table is `*`."""
    ((kind, spec),) = ingested.items()
    table = "*" if kind == "schema" else spec.get("destination_table") or spec.get("source_table")
    return f"{spec.get('destination_catalog')}.{spec.get('destination_schema')}.{table}"


def objects_of(pipeline: Mapping[str, Any]) -> list[dict[str, Any]]:
    return (pipeline.get("ingestion_definition") or {}).get("objects") or []


def earlier_project(name: str, definitions: Mapping[str, Any], values: Mapping[str, str]) -> Project:
    """Reads a project's layout from `resources.pipelines`. An ingested object may be given as just its destination."""

    def location(definition: Mapping[str, Any]) -> tuple[str, str] | None:
        catalog, schema = definition.get("catalog"), definition.get("schema")
        return (filled_in(catalog, values), filled_in(schema, values)) if catalog and schema else None

    gateways: dict[str, Gateway] = {}
    pipelines = []
    for key, definition in definitions.items():
        if "ingestion_definition" not in definition:
            continue
        destinations = (entry if isinstance(entry, str) else destination_of(entry) for entry in objects_of(definition))
        known = [filled_in(destination, values).lower() for destination in destinations]
        pipeline = Pipeline(key, definition.get("name") or key, known=known, location=location(definition))
        if found := _GATEWAY_REFERENCE.fullmatch(definition["ingestion_definition"].get("ingestion_gateway_id") or ""):
            earlier = definitions.get(found[1], {})
            new = Gateway(
                found[1], earlier.get("name") or found[1].removeprefix("gateway_"), location=location(earlier)
            )
            pipeline.gateway = gateways.setdefault(new.key, new)
            pipeline.gateway.known += known
        pipelines.append(pipeline)
    return Project(name, pipelines)
