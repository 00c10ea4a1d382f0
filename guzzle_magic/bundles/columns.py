"""The columns of a table list, each with its parser. A parser raises ValueError for a bad cell."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from guzzle_magic.bundles.cron import to_quartz
from guzzle_magic.bundles.table_list import cell_text
from guzzle_magic.bundles.targets import REFERENCE
from guzzle_magic.errors import nearest
from guzzle_magic.plugins.lakeflow import LakeflowSource

SCD_TYPES = ("SCD_TYPE_1", "SCD_TYPE_2")
OWNERSHIP_TAGS = ("guzzle_bundle", "guzzle_target", "guzzle_key")
MAX_TAGS = 25
"""Databricks' limit. Publishing adds the ownership tags, and `dev` in development."""
GATEWAY_COLUMNS = ("gateway_catalog", "gateway_schema", "gateway_worker_type", "gateway_driver_type")
SLOT_COLUMNS = ("slot_name", "publication_name")
UNUSED_COLUMNS = ("source_database", "source_schema", "gateway", "pipeline_group")
"""Accepted and ignored. Tapworks requires the first two, and writes the others to its result table."""
_FORBIDDEN_IN_NAMES = re.compile(r"[. /\x00-\x1f\x7f]")


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, re.split(r"[,;\n]", text)))))


def catalog_name(text: str) -> str:
    if len(text) > 255:
        raise ValueError("A name has at most 255 characters.")
    if found := _FORBIDDEN_IN_NAMES.search(REFERENCE.sub("", text) if "${" in text else text):
        raise ValueError(f"{text!r} holds {found[0]!r}, which Unity Catalog does not allow in a name.")
    return text


def project_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,199}", text) or text.endswith("."):
        raise ValueError(f"{text!r} cannot name a folder. Use letters, digits, _ and -.")
    return text


def _key_part(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text):
        raise ValueError(f"{text!r} cannot be part of a resource key. Use letters, digits, _ and -.")
    return text


def _choice(choices: tuple[str, ...], text: str) -> str:
    if text.upper() not in choices:
        raise ValueError(f"'{text}' is not {' or '.join(choices)}.")
    return text.upper()


def _tags(text: str) -> tuple[tuple[str, str], ...]:
    try:
        if text.startswith("{"):
            pairs = [(key, cell_text(value)) for key, value in json.loads(text).items()]
        else:
            pairs = [pair.split("=", 1) for pair in re.split("[,;]", text) if pair.strip()]  # type: ignore[misc]
        tags = {key.strip(): value.strip() for key, value in pairs}
    except ValueError as error:
        raise ValueError(f"'{text}' is neither a JSON object nor key=value pairs.") from error
    if "" in tags or len(tags) < len(pairs):
        raise ValueError(f"'{text}' has a blank or repeated key.")
    if reserved := tags.keys() & set(OWNERSHIP_TAGS):
        raise ValueError(f"The tag {min(reserved)} is set by publishing.")
    if len(tags) > (most := MAX_TAGS - len(OWNERSHIP_TAGS) - 1):
        raise ValueError(f"There are {len(tags)} tags. Databricks allows {MAX_TAGS}, which leaves room for {most}.")
    return tuple(sorted(tags.items()))


def time_zone(text: str) -> str:
    if text.lower() not in _time_zones():
        cure = nearest(text, _time_zones().values(), otherwise="Use a name such as Europe/Paris.")
        raise ValueError(f"'{text}' is not a time zone. {cure}")
    return _time_zones()[text.lower()]


@cache
def _time_zones() -> dict[str, str]:
    from zoneinfo import available_timezones

    return {name.lower(): name for name in available_timezones()}


def addresses(text: str) -> tuple[str, ...]:
    found = comma_list(text)
    for address in found:
        if not re.fullmatch(r"[^@\s]+@[^@\s]+|\$\{.*\}", address):
            raise ValueError(f"'{address}' is not an email address.")
    return found


_PARSERS: dict[str, Callable[[str], Any]] = {
    "project_name": project_name,
    "prefix": _key_part,
    "subgroup": lambda text: _key_part(text).rjust(2, "0"),
    "connection_name": str,
    "target_catalog": catalog_name,
    "target_schema": catalog_name,
    "target_table_name": catalog_name,
    "pipeline_catalog": catalog_name,
    "pipeline_schema": catalog_name,
    "schedule": to_quartz,
    "timezone": time_zone,
    "pause_status": partial(_choice, ("PAUSED", "UNPAUSED")),
    "notify_on_failure": addresses,
    "tags": _tags,
    "include_columns": comma_list,
    "exclude_columns": comma_list,
    "primary_keys": comma_list,
    "scd_type": partial(_choice, SCD_TYPES),
}


def parsers_for(source: LakeflowSource) -> dict[str, Callable[[str], Any]]:
    """Every column that the source uses."""
    parsers: dict[str, Callable[[str], Any]] = dict.fromkeys(source.required_columns, str)
    parsers |= _PARSERS
    if source.list_column:
        parsers[source.list_column] = comma_list
    if source.has_gateway:
        parsers |= dict(zip(GATEWAY_COLUMNS, (catalog_name, catalog_name, str, str), strict=True))
    if source.has_replication_slots:
        parsers |= dict.fromkeys(SLOT_COLUMNS, str)
    return parsers


def known_columns(source: LakeflowSource) -> set[str]:
    return {*parsers_for(source), *source.column_aliases, *UNUSED_COLUMNS}
