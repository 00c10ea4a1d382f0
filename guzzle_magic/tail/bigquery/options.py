"""A rule's load options, as the configuration of a load job."""

from __future__ import annotations

from typing import Any

from google.cloud import bigquery
from pydantic.alias_generators import to_camel

from guzzle_magic.tail.files import CSV, JSON
from guzzle_magic.tail.rules import LoadOptions, SourceFormat

APPEND, REPLACE = "WRITE_APPEND", "WRITE_TRUNCATE"
ENCRYPTION = "destinationEncryptionConfiguration"
TABLE_OPTIONS = (
    "timePartitioning",
    "rangePartitioning",
    "clustering",
    "createDisposition",
    "destinationTableProperties",
)
"""Those that are about the destination, and not about its staging table."""
_CSV_OPTIONS = {"skip_leading_rows", "field_delimiter", "quote", "null_marker", "null_markers", "allow_jagged_rows"}
_CSV_OPTIONS |= {"allow_quoted_newlines", "preserve_ascii_control_characters", "source_column_match"}
_ONLY_FOR = dict.fromkeys(_CSV_OPTIONS, CSV) | {"json_extension": JSON, "parquet_options": "PARQUET"}
_INNER_FLAGS = ("requirePartitionFilter", "enumAsString", "enableListInference")
_INNER_KEYS = (
    *("type", "field", "expirationMs", "range", "start", "end", "interval", "fields", "mode", "sourceUriPrefix"),
    *("mapTargetType", "description", "friendlyName", "labels", "expirationTime", "kmsKeyName", *_INNER_FLAGS),
)
_API_NAMES = {key.lower(): key for key in _INNER_KEYS}


def load_options(options: LoadOptions, format_: SourceFormat) -> dict[str, Any]:
    """One rule may serve several formats, and BigQuery refuses the options of one for the others."""
    given = (name for name, _ in options.given() if name in LoadOptions.model_fields)
    names = (name for name in given if _ONLY_FOR.get(name, format_) == format_)
    return {to_camel(name): _in_api_terms(name, getattr(options, name)) for name in names} | {"sourceFormat": format_}


def load_config(options: dict[str, Any]) -> Any:
    logical_types = {"useAvroLogicalTypes": True} if options.get("sourceFormat") == "AVRO" else {}
    return bigquery.LoadJobConfig.from_api_repr({"load": options | logical_types})


def _in_api_terms(key: str, value: Any) -> Any:
    """A rule's keys may be in any letter case, but BigQuery would pass over all but its own."""
    if key in _INNER_FLAGS:
        return str(value).lower() == "true"
    if isinstance(value, dict) and key != "labels":
        named = {_API_NAMES.get(name.lower(), name[:1].lower() + name[1:]): item for name, item in value.items()}
        return {name: _in_api_terms(name, item) for name, item in named.items()}
    return list(value) if isinstance(value, list | tuple) else value
