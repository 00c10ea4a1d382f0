"""Finds plugins through entry points and loads each on first use. Built-ins come the same way."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from guzzle_magic.errors import ConfigError, nearest


@dataclass(frozen=True)
class PluginKind:
    noun: str
    group: str

    def entry_points(self) -> dict[str, EntryPoint]:
        return _by_name(self.group)

    def load(self, name: str) -> Any:
        if name not in self.entry_points():
            raise ConfigError(f"There is no {self.noun} '{name}'.", cure=nearest(name, self.entry_points()))
        try:
            return self.entry_points()[name].load()
        except Exception as error:
            raise ConfigError(
                f"The {self.noun} '{name}' cannot be loaded: {type(error).__name__}: {error}",
                cure="Repair or uninstall the package that provides it; `guzzle plugins` names it.",
            ) from error


_installed = cache(entry_points)


@cache
def _by_name(group: str) -> dict[str, EntryPoint]:
    return dict(sorted((point.name, point) for point in _installed().select(group=group)))


COMMANDS = PluginKind("command", "guzzle_magic.commands")
DATASTORES = PluginKind("technology", "guzzle_magic.datastores")
FORMATS = PluginKind("format", "guzzle_magic.formats")
JOB_TYPES = PluginKind("job type", "guzzle_magic.job_types")
LAKEFLOW_SOURCES = PluginKind("Lakeflow source", "guzzle_magic.lakeflow_sources")
FORMS = PluginKind("form", "guzzle_magic.forms")
KINDS = (COMMANDS, DATASTORES, FORMATS, JOB_TYPES, LAKEFLOW_SOURCES, FORMS)
