"""Where a sheet's fields go in a job's file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from guzzle_magic.config.model import KeyPath

KEYS: dict[str, KeyPath] = {
    "description": ("job", "description"),
    "tags": ("job", "tags"),
    "s_endpoint": ("source", "endpoint"),
    "incremental": ("source", "incremental"),
    "s_table_dependency": ("source", "properties", "table_dependency"),
    "t_endpoint": ("target", "endpoint"),
    "operation": ("target", "operation"),
    "soft_delete": ("target", "soft_delete"),
    "t_table": ("target", "properties", "table"),
    "template": ("target", "properties", "template"),
    "t_table_dependency": ("target", "properties", "table_dependency"),
}
LISTS = ("tags", "s_table_dependency", "t_table_dependency")
SCRIPT_KEYS: dict[str, KeyPath] = {
    f"{side[0]}_{key}": (side, "properties", key) for side in ("source", "target") for key in ("pre_sql", "post_sql")
}
MARKED_KEYS: dict[str, KeyPath] = {
    "primary_key": ("target", "primary_key_columns"),
    "merge_key": ("target", "merge_columns"),
    "history_column": ("target", "properties", "history_columns"),
}


def put(document: dict[Any, Any], path: KeyPath, value: object) -> None:
    for key in path[:-1]:
        if not isinstance(document.get(key), dict):
            document[key] = {}
        document = document[key]
    document[path[-1]] = value


def leaves(document: Mapping[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value that is not a section, as plain lists, dicts and strings."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else str(value)
