"""A bundle's `databricks.yml`: its targets, and the variables through which they differ."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from guzzle_magic.bundles.errors import ConfigurationError
from guzzle_magic.bundles.settings import BundleTarget, IngestionTarget, given

REFERENCE = re.compile(r"\$\{([^{}]*)\}")
BUILT_IN_REFERENCES = (
    "bundle.name",
    "bundle.target",
    "workspace.current_user.userName",
    "workspace.current_user.short_name",
)


def default_target(names: Collection[str]) -> str:
    return "dev" if "dev" in names else next(iter(names))


def check_targets(targets: Mapping[str, BundleTarget], bundles: int) -> list[str]:
    """Raises for targets that cannot work, and returns warnings."""
    warnings = []
    for name, target in targets.items():
        where, path = f"settings: targets.{name}", target.root_path or ""
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ConfigurationError("A target's name is made of letters, digits, _ and -.", where=where)
        if unknown := [found for found in REFERENCE.findall(path) if found not in BUILT_IN_REFERENCES]:
            raise ConfigurationError(f"root_path refers to ${{{unknown[0]}}}, which has no value.", where=where)
        if bundles > 1 and path and "${bundle.name}" not in path:
            raise ConfigurationError(
                f"All {bundles} projects would share the root_path {path}, and overwrite each other's state.",
                where=where,
                cure=f"Use {path.rstrip('/')}/${{bundle.name}}.",
            )
        if target.mode is None and name not in ("dev", "development", "prod"):
            warnings.append(
                f"The target '{name}' has no mode, so it is a development target, whose schedules are paused."
                " Set `mode` to development or production."
            )
    return warnings


def target_sections(targets: Mapping[str, BundleTarget]) -> dict[str, dict[str, Any]]:
    def section(name: str, target: BundleTarget) -> dict[str, Any]:
        identity = "user_name" if "@" in (target.run_as or "") else "service_principal_name"
        return given(
            mode=target.mode or ("production" if name == "prod" else "development"),
            workspace=given(host=target.workspace_host, root_path=target.root_path or None),
            default=name == default_target(targets) or None,
            run_as={identity: target.run_as} if target.run_as else None,
            permissions=[permission.model_dump(exclude_none=True) for permission in target.permissions] or None,
        )

    return {name: section(name, target) for name, target in targets.items()}


class BundleVariables:
    """The variables of ingestion bundles. A catalog or connection that any target renames becomes one."""

    def __init__(self, targets: Mapping[str, IngestionTarget]) -> None:
        self._targets = targets
        self._values = {name: dict(target.variables) for name, target in targets.items()}
        self._declared = set.intersection(*(set(values) for values in self._values.values()))
        self._defaults: dict[str, str] = {}
        self._catalogs = self._renaming("catalog", {name: t.catalogs for name, t in targets.items()})
        self._connections = self._renaming("connection", {name: t.connections for name, t in targets.items()})

    def _renaming(self, kind: str, renames: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
        references: dict[str, str] = {}
        for target, names in renames.items():
            for listed, actual in names.items():
                if listed.lower() not in references:
                    variable = "_".join([kind, *re.findall("[a-z0-9]+", listed.lower())])
                    while variable in self._defaults or variable in self._declared:
                        variable += "_2"
                    self._defaults[variable], references[listed.lower()] = listed, f"${{var.{variable}}}"
                self._values[target][references[listed.lower()].removeprefix("${var.")[:-1]] = actual
        return references

    @property
    def renamed(self) -> list[str]:
        return list(self._defaults.values())

    def catalog(self, name: str) -> str:
        return self._catalogs.get(name.lower(), name)

    def connection(self, name: str) -> str:
        return self._connections.get(name.lower(), name)

    def unknown_in(self, text: str) -> list[str]:
        known = {*BUILT_IN_REFERENCES, *(f"var.{name}" for name in self._declared)}
        return [found for found in REFERENCE.findall(text) if found not in known]

    def root_document(self, bundle: str) -> dict[str, Any]:
        sections = target_sections(self._targets)
        for target, values in self._values.items():
            sections[target] |= given(variables=values or None)
        names = sorted({name for values in self._values.values() for name in values})
        variables = {
            name: {"default": self._defaults[name]}
            if name in self._defaults
            else {"description": "Set by each target."}
            for name in names
        }
        return given(
            bundle={"name": bundle}, include=["resources/*.yml"], variables=variables or None, targets=sections
        )


def usual_values(root_document: Mapping[str, Any]) -> dict[str, str]:
    """Each variable's default, or else its value in the default target, by its reference."""
    targets = root_document.get("targets") or {}
    values = dict((targets[default_target(targets)] or {}).get("variables") or {}) if targets else {}
    for name, variable in (root_document.get("variables") or {}).items():
        if isinstance(variable, dict) and "default" in variable:
            values[name] = variable["default"]
    return {f"var.{name}": str(value) for name, value in values.items()}


def filled_in(text: str, values: Mapping[str, str]) -> str:
    """The text with the references that have a value replaced."""
    return REFERENCE.sub(lambda found: values.get(found[1], found[0]), text) if "${" in text else text
