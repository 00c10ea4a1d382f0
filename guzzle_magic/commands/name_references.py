"""Which keys, of files and of commands, name another file or a plugin."""

from __future__ import annotations

from guzzle_magic.plugins.registry import DATASTORES, FORMATS, FORMS, JOB_TYPES, LAKEFLOW_SOURCES

ENDPOINT_KINDS = ("logical_endpoint", "endpoint")
KINDS_OF_KEY = {
    **dict.fromkeys(("endpoint", "default_endpoint"), ENDPOINT_KINDS),
    "physical_endpoint": ("endpoint",),
    **dict.fromkeys(("environment", "default_environment", "defer"), ("environment",)),
    **dict.fromkeys(("guzzle.spark.name", "default_spark"), ("compute",)),
    **dict.fromkeys(("job_group", "job_groups"), ("job_group",)),
    **dict.fromkeys(("names", "job_name"), ("job",)),
}
PLUGINS_OF_KEY = {
    "connector": LAKEFLOW_SOURCES,
    "form": FORMS,
    "format": FORMATS,
    "job_type": JOB_TYPES,
    "technology": DATASTORES,
}
