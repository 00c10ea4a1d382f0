"""Finds plugins through entry points and loads each on first use. Built-ins come the same way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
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
            if rivals := _rivals(self.group).get(name):
                raise LookupError(f"the packages {' and '.join(sorted(rivals))} each provide one of this name")
            return self.entry_points()[name].load()
        except Exception as error:
            raise ConfigError(
                f"The {self.noun} '{name}' cannot be loaded: {type(error).__name__}: {error}",
                cure="Repair or uninstall the package that provides it; `guzzle plugins` names it.",
            ) from error

    def working(self) -> dict[str, Any]:
        """Loads them all, leaving out the broken ones."""
        loaded = {}
        for name in self.entry_points():
            with suppress(ConfigError):
                loaded[name] = self.load(name)
        return loaded


_installed = cache(entry_points)


@cache
def _by_name(group: str) -> dict[str, EntryPoint]:
    return dict(sorted((point.name, point) for point in _installed().select(group=group)))


@cache
def _rivals(group: str) -> dict[str, list[str]]:
    """The packages behind each name that is registered more than once."""
    points = _installed().select(group=group)
    repeated = (name for name, times in Counter(point.name for point in points).items() if times > 1)
    return {name: [point.dist.name for point in points if point.name == name and point.dist] for name in repeated}


def look_again() -> None:
    """Finds the packages that were installed since this process started."""
    for found in (_installed, _by_name, _rivals):
        found.cache_clear()


COMMANDS = PluginKind("command", "guzzle_magic.commands")
DATASTORES = PluginKind("technology", "guzzle_magic.datastores")
FORMATS = PluginKind("format", "guzzle_magic.formats")
JOB_TYPES = PluginKind("job type", "guzzle_magic.job_types")
LAKEFLOW_SOURCES = PluginKind("Lakeflow source", "guzzle_magic.lakeflow_sources")
FORMS = PluginKind("form", "guzzle_magic.forms")
TAIL_DESTINATIONS = PluginKind("tail destination", "guzzle_magic.tail_destinations")
KINDS = (COMMANDS, DATASTORES, FORMATS, JOB_TYPES, LAKEFLOW_SOURCES, TAIL_DESTINATIONS, FORMS)


def technology_of(endpoint: Mapping[str, Any]) -> str:
    """The name of its datastore."""
    return str(endpoint.get("technology")).lower()
