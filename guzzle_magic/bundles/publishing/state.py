"""The publish state in a deployment's root folder, and the Databricks CLI's state there."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from guzzle_magic.bundles.publishing.definition import KINDS
from guzzle_magic.bundles.publishing.references import Bundle
from guzzle_magic.bundles.publishing.workspace import Workspace
from guzzle_magic.errors import ConfigError

VERSION = 1


@dataclass
class PublishState:
    bundle: str
    target: str
    version: int = VERSION
    is_adopted: bool = False
    ids: dict[str, str] = field(default_factory=dict)
    """By address. Tags can rebuild this."""
    managed: dict[str, list[str]] = field(default_factory=dict)
    """By address, the settings of the last publish. Only these may be removed by the next."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each uploaded file."""
    deleted_pipelines: list[str] = field(default_factory=list)
    """Pipelines that were deleted without their tables. Unity Catalog still names them as the tables' writers."""
    granted: dict[str, list[str]] = field(default_factory=dict)
    """By address, the principals that the last publish gave permissions. Only these may lose them."""

    @classmethod
    def read(cls, workspace: Workspace, bundle: Bundle) -> PublishState:
        name, target, path = bundle.definition.name, bundle.definition.target, _path(bundle)
        if (content := workspace.read(path)) is None:
            return cls(name, target)
        try:
            stored = json.loads(content)
            if stored["version"] > VERSION:
                raise ConfigError("A newer guzzle-magic published this.", where=path, cure="Upgrade guzzle-magic.")
            state = cls(**stored)
        except (ValueError, LookupError, TypeError) as error:
            raise ConfigError("The file is damaged.", where=path, cure="Delete it: tags will rebuild it.") from error
        if (state.bundle, state.target) != (name, target):
            raise ConfigError(
                f"This root_path holds the target '{state.target}' of the bundle '{state.bundle}'.",
                where=bundle.root,
                cure="Put ${bundle.name} and ${bundle.target} in root_path.",
            )
        return state

    def save(self, workspace: Workspace, bundle: Bundle) -> None:
        workspace.write(_path(bundle), json.dumps(asdict(self), sort_keys=True).encode())


def _path(bundle: Bundle) -> str:
    return f"{bundle.root}/guzzle/state.json"


def ids_in_cli_state(workspace: Workspace, bundle: Bundle) -> dict[str, str]:
    """The resources that the Databricks CLI deployed from this root, by address."""
    for name, read_ids in (("resources.json", _direct_ids), ("terraform.tfstate", _terraform_ids)):
        path = f"{bundle.root}/state/{name}"
        if (content := workspace.read(path)) is not None:
            try:
                ids = read_ids(json.loads(content))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ConfigError("The Databricks CLI's state cannot be read.", where=path) from error
            return {a: str(id_) for a, id_ in ids.items() if a.partition(".")[0] in KINDS and a.count(".") == 1}
    return {}


def _direct_ids(stored: Any) -> dict[str, Any]:
    return {key.removeprefix("resources."): entry["__id__"] for key, entry in (stored.get("state") or {}).items()}


def _terraform_ids(stored: Any) -> dict[str, Any]:
    return {
        f"{entry['type'].removeprefix('databricks_')}s.{entry['name']}": instance["attributes"]["id"]
        for entry in stored.get("resources") or ()
        for instance in entry["instances"]
        if entry.get("mode") == "managed"
    }
