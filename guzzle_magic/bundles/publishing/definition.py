"""A bundle's folder, read for one target. Needs no workspace."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from guzzle_magic.bundles import yaml_files
from guzzle_magic.bundles.resources import REMOVED_FOLDER, ROOT_FILE, Document
from guzzle_magic.bundles.settings import parse_json_object
from guzzle_magic.errors import ConfigError, UsageError, listing, nearest

KINDS = ("pipelines", "jobs")
_ROOT_KEYS = {"bundle", "include", "variables", "workspace", "run_as", "permissions", "targets", "resources", "sync"}
_TARGET_KEYS = {"mode", "default", "variables", "workspace", "run_as", "permissions", "resources", "sync"}
_WORKSPACE_KEYS = {"host", "root_path", "profile"}
_PATH_KEYS = ("notebook_path", "python_file", "whl", "dependencies", "path")


@dataclass(frozen=True)
class BundleDefinition:
    folder: Path
    name: str
    target: str
    mode: str | None
    workspace: Mapping[str, str]
    run_as: Mapping[str, str] | None
    variables: Mapping[str, Any]
    """None stands for a variable that has no value."""
    excluded: Sequence[str]
    """Patterns of files that are not uploaded."""
    permissions: Sequence[Document] = ()
    """For the root folder and every resource."""
    resources: dict[str, Document] = field(default_factory=dict)
    """By address, such as `jobs.job_shop_01_p01`."""

    def files(self) -> dict[str, Path]:
        """What is uploaded: all but hidden files, by path below the folder."""
        paths = {path.relative_to(self.folder).as_posix(): path for path in sorted(self.folder.rglob("*"))}
        patterns = [".*", "*/.*", *(form for p in self.excluded for form in (p, f"{p.rstrip('/')}/*"))]
        return {n: path for n, path in paths.items() if path.is_file() and not any(fnmatchcase(n, p) for p in patterns)}


def bundle_folders(given: str) -> list[Path]:
    """The bundle in a folder, or else those directly below it."""
    folder = Path(given).expanduser()
    folder = folder.parent if folder.name == ROOT_FILE else folder
    roots = [folder / ROOT_FILE] if (folder / ROOT_FILE).is_file() else sorted(folder.glob(f"*/{ROOT_FILE}"))
    if not roots:
        raise UsageError(
            f"There is no {ROOT_FILE} here.", where=given, cure="Give a folder that `bundle generate` wrote."
        )
    return [root.parent for root in roots]


def removed_definitions(given: str, target: str | None, explicit: Mapping[str, str]) -> list[BundleDefinition]:
    """The projects that have left a folder of bundles, as bundles with no resources and no files."""
    definitions = []
    for root in sorted(Path(given).expanduser().glob(f"{REMOVED_FOLDER}/*/{ROOT_FILE}")):
        with suppress(UsageError):  # The target or the variable came after the project had gone.
            definitions.append(replace(read_definition(root.parent, target, explicit), excluded=["*"]))
    return definitions


def read_definition(folder: Path, target: str | None, explicit: Mapping[str, str]) -> BundleDefinition:
    path = folder / ROOT_FILE
    try:
        root = yaml_files.load(path, typed=True)
        definition = definition_of(root, folder, target, explicit)
        _add_resources(definition, path, root)
        for path in sorted({found for pattern in root.get("include") or () for found in folder.glob(pattern)}):
            document = yaml_files.load(path, typed=True)
            _refuse_other_keys(document, {"resources", "targets"}, path)
            _refuse_other_keys((document.get("targets") or {}).get(definition.target) or {}, {"resources"}, path)
            _add_resources(definition, path, document)
    except (LookupError, TypeError, AttributeError, ValueError, NotImplementedError) as error:
        raise ConfigError("The file does not have the shape of a bundle.", where=str(path)) from error
    return definition


def definition_of(root: Document, folder: Path, target: str | None, explicit: Mapping[str, str]) -> BundleDefinition:
    path = folder / ROOT_FILE
    target = _chosen_target(root.get("targets") or {}, target, path)
    section = root["targets"][target] or {}
    workspace = (root.get("workspace") or {}) | (section.get("workspace") or {})
    for keys, known in ((root, _ROOT_KEYS), (section, _TARGET_KEYS), (workspace, _WORKSPACE_KEYS)):
        _refuse_other_keys(keys, known, path)
    if not workspace.get("host"):
        raise ConfigError(f"The target '{target}' has no workspace.host.", where=str(path))
    if (mode := section.get("mode")) not in (None, "development", "production"):
        raise ConfigError(f"The mode '{mode}' is neither development nor production.", where=str(path))
    variables = _variables(root.get("variables") or {}, section.get("variables") or {}, folder, target, explicit)
    run_as = section.get("run_as") or root.get("run_as")
    excluded: list[str] = []
    for sync in (root.get("sync") or {}, section.get("sync") or {}):
        _refuse_other_keys(sync, {"exclude"}, path)
        excluded += sync.get("exclude") or []
    name, permissions = (
        str(root["bundle"]["name"]),
        [*(root.get("permissions") or ()), *(section.get("permissions") or ())],
    )
    return BundleDefinition(folder, name, target, mode, workspace, run_as, variables, excluded, permissions)


def _chosen_target(targets: Mapping[str, Any], asked: str | None, path: Path) -> str:
    if asked is not None and asked not in targets:
        raise UsageError(f"There is no target '{asked}'.", where=str(path), cure=nearest(asked, targets))
    defaults = [name for name, section in targets.items() if len(targets) == 1 or (section or {}).get("default")]
    if asked is None and len(defaults) != 1:
        raise UsageError("No target is the default.", where=str(path), cure=f"Add --target. {nearest('', targets)}")
    return asked or defaults[0]


def _refuse_other_keys(section: Mapping[str, Any], known: set[str], path: Path) -> None:
    if others := sorted(section.keys() - known):
        raise ConfigError(
            f"`bundle publish` does not deploy {listing(others)}.",
            where=str(path),
            cure="Remove that, or deploy this bundle with the Databricks CLI.",
        )


def _variables(
    declared: Mapping[str, Any], of_target: Mapping[str, Any], folder: Path, target: str, explicit: Mapping[str, str]
) -> dict[str, Any]:
    file = folder / ".databricks/bundle" / target / "variable-overrides.json"
    in_file = parse_json_object(yaml_files.read_text(file), str(file)) if file.exists() else {}
    if unknown := sorted({*explicit, *in_file, *of_target} - declared.keys()):
        raise UsageError(
            f"The bundle has no variable '{unknown[0]}'.", where=str(folder), cure=nearest(unknown[0], declared)
        )

    def default(entry: Any) -> Any:
        is_declaration = isinstance(entry, dict) and entry.keys() <= {"default", "description", "type", "lookup"}
        return entry.get("default") if is_declaration else entry

    in_environment = {name: os.environ[f"BUNDLE_VAR_{name}"] for name in declared if f"BUNDLE_VAR_{name}" in os.environ}
    defaults = {name: default(entry) for name, entry in {**declared, **of_target}.items()}
    return defaults | in_file | in_environment | dict(explicit)


def _add_resources(definition: BundleDefinition, path: Path, document: Document) -> None:
    of_target = (document.get("targets") or {}).get(definition.target) or {}
    for holder in (document, of_target):
        _add_section(definition, path, holder.get("resources") or {})


def _add_section(definition: BundleDefinition, path: Path, resources: Document) -> None:
    _refuse_other_keys(resources, set(KINDS), path)
    for kind, section in resources.items():
        for key, body in (section or {}).items():
            if f"{kind}.{key}" in definition.resources:
                raise ConfigError(f"The resource '{key}' is defined twice.", where=str(path), cure="Keep one.")
            if not body.get("name"):
                raise ConfigError(f"The resource '{key}' has no name.", where=str(path))
            needs_paths = '"../' in (text := json.dumps(body)) or '"./' in text
            definition.resources[f"{kind}.{key}"] = (
                _with_remote_paths(body, "", path, definition) if needs_paths else body
            )


def _with_remote_paths(value: Any, key: str, origin: Path, definition: BundleDefinition) -> Any:
    """A path that is relative to the defining file becomes that of the uploaded copy."""
    if isinstance(value, dict):
        return {name: _with_remote_paths(item, name, origin, definition) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_remote_paths(item, key, origin, definition) for item in value]
    if key not in _PATH_KEYS or not str(value).startswith(("./", "../")):
        return value
    local = Path(os.path.relpath(origin.parent / value, definition.folder))
    if ".." in local.parts or not (definition.folder / local).exists():
        raise ConfigError(f"The bundle has no file {value}.", where=str(origin))
    # The workspace drops a notebook's suffix.
    remote = local.with_suffix("") if key == "notebook_path" or local.suffix == ".ipynb" else local
    return f"${{workspace.file_path}}/{remote.as_posix()}"
