"""Merges a bundle's settings into a deployed resource's. An update replaces all settings, so others must be kept."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from guzzle_magic.bundles.layout import destination_of
from guzzle_magic.bundles.resources import Document

ALWAYS_MANAGED = tuple(
    f"ingestion_definition.objects.{kind}.table_configuration.{setting}"
    for kind in ("table", "report")
    for setting in ("include_columns", "exclude_columns", "primary_keys", "scd_type")
)
"""Settings that the table list always controls, even if the publish state does not list them."""
_SERVICE_DEFAULTS = {"scd_type": "SCD_TYPE_1"}
_OBJECTS = "ingestion_definition.objects"


def settings_in(value: Any, path: str = "") -> set[str]:
    """The path of each value and list in a document, without positions."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in settings_in(item, _below(path, key))}
    return {path}.union(*(settings_in(item, path) for item in (value if isinstance(value, list) else ())))


def sendable(remote: Document) -> Document:
    """The resource's settings, without those that only Databricks or its CLI may set."""
    body = {key: value for key, value in remote.items() if key not in ("id", "deployment")}
    if "deployment" in remote:
        body.pop("edit_mode", None)
    if ingestion := body.get("ingestion_definition"):
        body["ingestion_definition"] = {key: value for key, value in ingestion.items() if key != "source_type"}
    return body


def merged(remote: Any, desired: Any, managed: Collection[str], path: str = "") -> Any:
    """`remote` with `desired` applied. A `managed` setting that `desired` lacks is removed."""
    if remote == desired:
        return remote
    if isinstance(desired, list) and isinstance(remote, list) and all(isinstance(item, dict) for item in desired):
        theirs, ours = _by_identity(remote, path), _by_identity(desired, path)
        order = [*(key for key in theirs if key in ours), *(key for key in ours if key not in theirs)]
        return [merged(theirs.get(key), ours[key], managed, path) for key in order]
    if not (isinstance(desired, dict) and isinstance(remote, dict)):
        return desired
    result = {}
    for key in {**remote, **desired}:
        below = _below(path, key)
        if key in desired:
            if key in remote or not _is_default(key, desired[key]):
                result[key] = merged(remote.get(key), desired[key], managed, below)
        elif _is_default(key, remote[key]):
            result[key] = remote[key]
        elif below not in managed and (kept := _unmanaged(remote[key], managed, below)) != {}:
            result[key] = kept
    return result


def _unmanaged(remote: Any, managed: Collection[str], path: str) -> Any:
    if path in ("schedule", "run_as") and any(setting.startswith(f"{path}.") for setting in managed):
        return {}  # A partial schedule or run_as is invalid.
    return merged(remote, {}, managed, path) if isinstance(remote, dict) else remote


def _is_default(key: str, value: Any) -> bool:
    """Whether the value is a default, which Databricks may return or omit."""
    if isinstance(value, dict):
        return all(_is_default(*item) for item in value.items()) and key != "queue"
    return value in (False, "", [], _SERVICE_DEFAULTS.get(key, False))


def _by_identity(items: list[Document], path: str) -> dict[object, Document]:
    if path == _OBJECTS:
        return {(*item, destination_of(item).lower()): item for item in items}
    names = ("task_key", "job_cluster_key", "environment_key", "name")
    return {next((item[name] for name in names if name in item), place): item for place, item in enumerate(items)}


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """The paths at which two documents differ. A list counts as one value."""
    if old == new:
        return
    if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
        for key in {**(old or {}), **(new or {})}:
            yield from differences((old or {}).get(key), (new or {}).get(key), _below(path, key))
    else:
        yield path


def _below(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
