"""Turns table lists into Databricks bundles, and publishes them. The names exported here are Tapworks' own.

Start with `generation.generate`. `publishing` deploys a bundle, and `home_jobs` makes one from a home's jobs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from guzzle_magic.bundles.errors import (
    ConfigurationError,
    LakehouseTapworksError,
    ValidationError,
    YAMLGenerationError,
)

if TYPE_CHECKING:
    from guzzle_magic.bundles.tapworks import (
        convert_cron_to_quartz,
        get_connector,
        get_connector_info,
        list_connectors,
        run_pipeline_generation,
    )

__all__ = [
    "ConfigurationError",
    "LakehouseTapworksError",
    "ValidationError",
    "YAMLGenerationError",
    "convert_cron_to_quartz",
    "get_connector",
    "get_connector_info",
    "list_connectors",
    "run_pipeline_generation",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from guzzle_magic.bundles import tapworks

    return getattr(tapworks, name)
