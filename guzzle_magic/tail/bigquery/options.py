"""A rule's load options, as the configuration of a load job."""

from __future__ import annotations

from typing import Any

from google.cloud import bigquery
from pydantic.alias_generators import to_camel

from guzzle_magic.tail.files import CSV
from guzzle_magic.tail.rules import LoadOptions, SourceFormat

_CSV_OPTIONS = {"skip_leading_rows", "field_delimiter", "quote", "null_marker", "null_markers", "allow_jagged_rows"}
_CSV_OPTIONS |= {"allow_quoted_newlines", "preserve_ascii_control_characters", "source_column_match"}
TABLE_OPTIONS = (
    *("timePartitioning", "rangePartitioning", "clustering", "createDisposition"),
    *("destinationTableProperties", "destinationEncryptionConfiguration"),
)
"""Those that are about the destination, and not about reading the files."""


def load_options(options: LoadOptions, format_: SourceFormat) -> dict[str, Any]:
    """One rule may serve several formats, and BigQuery refuses CSV's options for the others."""
    given = {name for name, _ in options.given() if name in LoadOptions.model_fields}
    names = given if format_ == CSV else given - _CSV_OPTIONS
    return {to_camel(name): _in_api_terms(getattr(options, name)) for name in names} | {"sourceFormat": format_}


def load_config(options: dict[str, Any]) -> Any:
    logical_types = {"useAvroLogicalTypes": True} if options.get("sourceFormat") == "AVRO" else {}
    return bigquery.LoadJobConfig.from_api_repr({"load": options | logical_types})


def disposition(appends: bool) -> str:
    return "WRITE_APPEND" if appends else "WRITE_TRUNCATE"


def _in_api_terms(value: Any) -> Any:
    if isinstance(value, dict):
        flags = {"true": True, "false": False}
        return {
            key[:1].lower() + key[1:]: flags.get(item, item) if isinstance(item, str) else _in_api_terms(item)
            for key, item in value.items()
        }
    return list(value) if isinstance(value, list | tuple) else value
