"""Lakehouse Tapworks' Python interface."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guzzle_magic.bundles.connectors import find_source, get_connector_info, list_connectors
from guzzle_magic.bundles.cron import to_quartz
from guzzle_magic.bundles.errors import ConfigurationError, InvalidSchedule
from guzzle_magic.bundles.generation import GenerationRequest, generate
from guzzle_magic.bundles.settings import BundleSettings, checked_settings
from guzzle_magic.debug import entry_point

__all__ = [
    "convert_cron_to_quartz",
    "get_connector",
    "get_connector_info",
    "list_connectors",
    "run_pipeline_generation",
]

_log = logging.getLogger("guzzle_magic.bundles")


@entry_point()
def run_pipeline_generation(
    connector_name: str,
    input_source: Any,
    output_dir: str | Path,
    targets: dict[str, Any],
    default_values: dict[str, Any] | None = None,
    override_config: dict[str, Any] | None = None,
    max_tables_per_pipeline: int = 250,
    max_tables_per_gateway: int = 250,
    output_config: str | Path | None = None,
    spark_session: Any = None,
    *,
    override_input_config: dict[str, Any] | None = None,
    allow_moves: bool = False,
    reassign: bool = False,
    **settings: Any,
) -> Any:
    """Writes one bundle per project, and returns the result table as a pandas DataFrame.

    Further keywords are those of a settings file, such as `key_scheme` and `encoding`. Warnings
    are logged, and kept in the DataFrame's `attrs["warnings"]`.
    """
    if override_config and override_input_config:
        raise ConfigurationError("override_config and override_input_config are one setting.", cure="Keep one.")
    find_source(connector_name)
    settings |= {
        "targets": targets,
        "default_values": default_values,
        "override_input_config": override_config or override_input_config,
        "max_tables_per_pipeline": max_tables_per_pipeline,
        "max_tables_per_gateway": max_tables_per_gateway,
    }
    checked = checked_settings(BundleSettings, settings)
    generation = generate(
        GenerationRequest(connector_name, input_source, checked, output_dir, allow_moves, reassign, spark_session)
    )
    generation.write(output_config)
    for warning in generation.warnings:
        _log.warning(warning)
    for note in generation.table_list.findings.notes:
        _log.info(note)
    frame = generation.to_pandas()
    frame.attrs["warnings"] = generation.warnings
    return frame


@dataclass(frozen=True)
class Connector:
    connector_type: str
    required_columns: list[str]
    default_values: dict[str, Any]
    supported_scd_types: list[str]

    def run_complete_pipeline_generation(
        self,
        df: Any,
        output_dir: str | Path,
        targets: dict[str, Any],
        output_config: str | Path | None = None,
        default_values: dict[str, Any] | None = None,
        override_input_config: dict[str, Any] | None = None,
        **limits: Any,
    ) -> Any:
        """As `run_pipeline_generation`."""
        limits |= {"output_config": output_config, "override_input_config": override_input_config}
        return run_pipeline_generation(self.connector_type, df, output_dir, targets, default_values, **limits)


def get_connector(name: str) -> Connector:
    info = get_connector_info(name)
    return Connector(info["name"], info["required_columns"], info["default_values"], info["supported_scd_types"])


def convert_cron_to_quartz(text: str) -> str:
    try:
        return to_quartz(text)
    except ValueError as error:
        raise InvalidSchedule(str(error)) from error
