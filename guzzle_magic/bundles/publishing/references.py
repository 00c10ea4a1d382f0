"""Fills in a definition's references and its mode's presets, as the Databricks CLI would."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from guzzle_magic.bundles.columns import MAX_TAGS, OWNERSHIP_TAGS
from guzzle_magic.bundles.publishing.definition import BundleDefinition
from guzzle_magic.bundles.publishing.permissions import ROOT_FOLDER, Grants, grants_for
from guzzle_magic.bundles.resources import Document
from guzzle_magic.bundles.targets import REFERENCE
from guzzle_magic.errors import ConfigError, nearest

RESOURCE_ID = re.compile(r"\$\{resources\.((?:pipelines|jobs)\.[^.}]+)\.id\}")
_SERVICE_PRINCIPAL = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DEVELOPMENT_RUNS = 4
_UNGUARDED_FOLDERS = ("/Workspace/Shared/", "/Volumes/")
"""Roots that get no folder permissions: the first is open to all, and Unity Catalog governs the second."""


@dataclass(frozen=True)
class Bundle:
    definition: BundleDefinition
    root: str
    developer: str | None
    """The user's short name, in development mode."""
    resources: dict[str, Document]
    """By address, in dependency order. Only references to other resources' ids are still unresolved."""
    grants: dict[str, Grants] = field(default_factory=dict)
    """By address."""

    @property
    def name_prefix(self) -> str:
        return f"[dev {self.developer}] " if self.developer else ""

    def owned_key(self, body: Mapping[str, Any]) -> str | None:
        """The key in a resource's tags, if they say that it belongs to this deployment."""
        tags = body.get("tags") or {}
        bundle, target, key = map(tags.get, OWNERSHIP_TAGS)
        developer = tags.get("dev") if self.developer or str(body.get("name")).startswith("[dev ") else None
        is_ours = (bundle, target, developer) == (self.definition.name, self.definition.target, self.developer)
        return key if is_ours else None


def resolve(definition: BundleDefinition, user_name: str) -> Bundle:
    short_name = re.sub(r"[\W_]+", "_", user_name.partition("@")[0].lower())
    references = ReferenceResolver(definition)
    references.values |= {"workspace.current_user.userName": user_name, "workspace.current_user.short_name": short_name}
    root = _root(definition, references, user_name, short_name)
    references.values |= {"workspace.root_path": root, "workspace.file_path": f"{root}/files"}
    bundle = Bundle(definition, root, short_name if definition.mode == "development" else None, {})
    run_as, permissions = references.fill(definition.run_as), references.fill(list(definition.permissions))
    for address, body in _in_order(references.fill(definition.resources), definition).items():
        bundle.grants[address] = grants_for(address, [*permissions, *body.pop("permissions", ())])
        bundle.resources[address] = _with_presets(bundle, address, {"run_as": run_as, **body} if run_as else body)
    if not root.startswith(_UNGUARDED_FOLDERS):
        # The folder is the publisher's own, and a job that runs as someone else must read its notebooks there.
        readers = [body["run_as"] for body in bundle.resources.values() if "run_as" in body and f"{root}/" in str(body)]
        others = [{"level": "CAN_RUN", **reader} for reader in readers if user_name not in reader.values()]
        bundle.grants[ROOT_FOLDER] = grants_for(ROOT_FOLDER, [*permissions, *others])
    return bundle


class ReferenceResolver:
    def __init__(self, definition: BundleDefinition) -> None:
        self._folder = str(definition.folder)
        self.values = {"bundle.name": definition.name, "bundle.target": definition.target} | {
            f"var.{name}": value for name, value in definition.variables.items()
        }

    def fill(self, value: Any, chain: tuple[str, ...] = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item, chain) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [self.fill(item, chain) for item in value]
        if not isinstance(value, str) or "${" not in value:
            return value
        if whole := REFERENCE.fullmatch(value):
            return self._value(whole, chain)
        return REFERENCE.sub(lambda found: str(self._value(found, chain)), value)

    def _value(self, reference: re.Match[str], chain: tuple[str, ...]) -> Any:
        name = reference[1]
        if RESOURCE_ID.fullmatch(reference[0]):
            return reference[0]
        if name in chain:
            raise ConfigError(f"These refer to each other: {' -> '.join([*chain, name])}.", where=self._folder)
        if self.values.get(name) is None:
            cure = f"Add {name.removeprefix('var.')}=VALUE." if name in self.values else nearest(name, self.values)
            raise ConfigError(f"{reference[0]} has no value.", where=self._folder, cure=cure)
        return self.fill(self.values[name], (*chain, name))


def _root(definition: BundleDefinition, references: ReferenceResolver, user_name: str, short_name: str) -> str:
    given = definition.workspace.get("root_path")
    if definition.mode == "production" and not (given or definition.run_as or _SERVICE_PRINCIPAL.fullmatch(user_name)):
        raise ConfigError(
            f"The production target '{definition.target}' needs a root_path, so that everyone publishes to one place.",
            where=str(definition.folder),
            cure="Set root_path, such as /Workspace/Production/${bundle.name}, or run_as, and generate again.",
        )
    root = str(references.fill(given or "~/.bundle/${bundle.name}/${bundle.target}"))
    root = re.sub(r"^~(?=/|$)", lambda _: f"/Workspace/Users/{user_name}", root)
    if not root.startswith(("/Workspace/", "/Volumes/")):
        root = f"/Workspace/{root.lstrip('/')}"
    is_personal = user_name in root or short_name in re.split(r"[/.-]", root) or "current_user" in (given or "")
    if definition.mode == "development" and not is_personal:
        raise ConfigError(
            f"The development target '{definition.target}' has a root_path that all its developers would share.",
            where=str(definition.folder),
            cure=f"Use {str(given).rstrip('/')}/${{workspace.current_user.short_name}}, or set mode to production.",
        )
    return posixpath.normpath(root)


def needs_of(body: Any) -> list[str]:
    """The addresses whose ids a resource refers to."""
    return RESOURCE_ID.findall(str(body))


def _in_order(resources: dict[str, Document], definition: BundleDefinition) -> dict[str, Document]:
    needs = {address: needs_of(body) for address, body in resources.items()}
    for address, needed in needs.items():
        if unknown := [name for name in needed if name not in resources]:
            raise ConfigError(f"{address} refers to {unknown[0]}, which is not defined.", where=str(definition.folder))
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise ConfigError(f"These refer to each other: {cycle}.", where=str(definition.folder)) from error
    return {address: resources[address] for address in order}


def _with_presets(bundle: Bundle, address: str, body: Document) -> Document:
    kind, _, key = address.partition(".")
    ownership = dict(zip(OWNERSHIP_TAGS, (bundle.definition.name, bundle.definition.target, key), strict=True))
    tags = {name: str(value) for name, value in (body.get("tags") or {}).items()}
    tags |= ownership | ({"dev": bundle.developer} if bundle.developer else {})
    if len(tags) > MAX_TAGS:
        raise ConfigError(f"{address} has {len(tags)} tags with ours, and Databricks allows {MAX_TAGS}.")
    body = body | {"name": f"{bundle.name_prefix}{body['name']}", "tags": tags}
    if kind == "pipelines":
        return body | {"development": True, "continuous": False} if bundle.developer else body
    for starter in ("schedule", "continuous", "trigger") if bundle.developer else ():
        if starter in body:
            body[starter] = {"pause_status": "PAUSED", **body[starter]}
    return {"max_concurrent_runs": _DEVELOPMENT_RUNS if bundle.developer else 1, "queue": {"enabled": True}, **body}


def with_ids(value: Any, ids: Mapping[str, str]) -> Any:
    """The value with the ids that are known so far."""
    if isinstance(value, dict):
        return {key: with_ids(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [with_ids(item, ids) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    filled = RESOURCE_ID.sub(lambda found: ids.get(found[1], found[0]), value)
    return int(filled) if filled.isdigit() and value.startswith("${resources.jobs.") else filled
