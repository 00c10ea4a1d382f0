"""Finds a Lakeflow source by the name that Tapworks gives its connector."""

from __future__ import annotations

from typing import Any

from guzzle_magic.bundles.columns import GATEWAY_COLUMNS, SCD_TYPES, parsers_for
from guzzle_magic.bundles.errors import UnknownConnector
from guzzle_magic.errors import nearest
from guzzle_magic.plugins.lakeflow import LakeflowSource
from guzzle_magic.plugins.registry import LAKEFLOW_SOURCES


def list_connectors() -> list[str]:
    return list(LAKEFLOW_SOURCES.entry_points())


def find_source(spelling: str) -> tuple[str, LakeflowSource]:
    """The connector's own name, and its declaration."""
    typed = spelling.strip().lower()
    for name in (typed, typed.removesuffix("_standard")):
        if name in list_connectors():
            return name, LAKEFLOW_SOURCES.load(name)
    raise UnknownConnector(f"There is no connector '{spelling}'.", cure=nearest(spelling, list_connectors()))


def get_connector_info(name: str) -> dict[str, Any]:
    name, source = find_source(name)
    gateway_defaults = dict.fromkeys(GATEWAY_COLUMNS if source.has_gateway else ())
    return {
        "name": name,
        "type": "database" if source.has_gateway else "saas",
        "required_columns": list(source.required_columns),
        "optional_columns": [column for column in parsers_for(source) if column not in source.required_columns],
        "default_values": {"schedule": source.default_schedule, **gateway_defaults},
        "supported_scd_types": list(SCD_TYPES),
    }
