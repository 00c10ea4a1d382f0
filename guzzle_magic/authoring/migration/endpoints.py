"""Guzzle's endpoints, in this product's terms."""

from __future__ import annotations

from guzzle_magic.authoring.migration.drafts import Draft
from guzzle_magic.plugins.registry import technology_of

_TECHNOLOGIES = {"hive": "delta", "azuresql": "jdbc"}
_KEYS = {"jdbc_url": "url", "driver_class": "driver"}


def convert_logical(draft: Draft) -> None:
    if technology := _TECHNOLOGIES.get(technology_of(draft.values)):
        draft.values["technology"] = technology


def convert_physical(draft: Draft, lake: str | None) -> None:
    """`lake` is a folder for the tables that would otherwise be in Spark's catalog."""
    values, technology = draft.values, technology_of(draft.values)
    if technology in ("hive", "delta"):
        values["technology"] = "delta"
        if technology == "hive":
            draft.changes.append(
                "Convert its Hive tables to Delta, where a processing job's overwrite replaces every partition."
            )
        if lake and "path" not in values:
            values["path"] = lake
            draft.changes.append(f"Its tables are kept under {lake}.")
    elif "jdbc_url" in values:
        draft.values = {_KEYS.get(key, key): value for key, value in values.items()} | {"technology": "jdbc"}
        draft.changes.append("It is reached through SQLAlchemy, so install the database's Python driver.")
    elif technology == "file":
        _convert_folder(draft)


def _convert_folder(draft: Draft) -> None:
    kind, path = str(draft.values.get("type", "lfs")).lower(), str(draft.values.get("path", ""))
    if kind == "dbfs" and not path.startswith(("/dbfs/", "/Volumes/")):
        draft.values["path"] = f"/dbfs/{path.removeprefix('dbfs:').lstrip('/')}"
        draft.changes.append(f"DBFS is read through its mount, at {draft.values['path']}.")
    elif kind not in ("lfs", "dbfs") and not path.startswith(("s3://", "abfss://", "gs://")):
        draft.obstacles.append(
            f"Storage of the type '{kind}' needs a `path` that is a mounted folder, or an s3://, abfss:// or gs:// URL."
        )
