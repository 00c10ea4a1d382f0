"""Gives a bundle's permissions to its jobs, pipelines and folder, and keeps those that were given in the workspace."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from guzzle_magic.errors import ConfigError, nearest

ROOT_FOLDER = "directories.root"
"""The address of the folder that holds the bundle's files and state."""
PRINCIPALS = ("user_name", "group_name", "service_principal_name")
_OWNER = "IS_OWNER"
# What each of a bundle's levels is called on each kind of object, weakest first.
_LEVELS = {
    "jobs": {"CAN_VIEW": "CAN_VIEW", "CAN_RUN": "CAN_MANAGE_RUN", "CAN_MANAGE": "CAN_MANAGE"},
    "pipelines": {"CAN_VIEW": "CAN_VIEW", "CAN_RUN": "CAN_RUN", "CAN_MANAGE": "CAN_MANAGE"},
    "directories": {"CAN_VIEW": "CAN_READ", "CAN_RUN": "CAN_RUN", "CAN_MANAGE": "CAN_MANAGE"},
}

Grants = dict[str, str]
"""From a principal, such as `user_name:ann@example.com`, to its level."""


def grants_for(address: str, entries: Sequence[Mapping[str, Any]]) -> Grants:
    """A principal that is listed twice gets the stronger level."""
    names = _LEVELS[address.partition(".")[0]]
    levels = list(names.values())
    grants: Grants = {}
    for entry in entries:
        principals = [f"{key}:{entry[key]}" for key in PRINCIPALS if key in entry] if isinstance(entry, dict) else []
        if len(principals) != 1:
            raise ConfigError(f"Each permission has a `level` and one of {', '.join(PRINCIPALS)}.", where=address)
        given = str(entry.get("level"))
        if (level := names.get(given, given)) not in levels:
            raise ConfigError(
                f"The permission level '{given}' is not deployed.", where=address, cure=nearest("", names)
            )
        grants[principals[0]] = max(level, grants.get(principals[0], level), key=levels.index)
    return grants


def updated(live: Grants, wanted: Grants, earlier: Sequence[str]) -> Grants:
    """The object's grants after a publish. `earlier` are the principals that the last publish gave a level."""
    kept = {principal: level for principal, level in live.items() if principal not in earlier}
    return kept | wanted | {principal: level for principal, level in live.items() if level == _OWNER}


def differences(live: Grants, new: Grants) -> Iterator[str]:
    for principal in {**live, **new}:
        if live.get(principal) != new.get(principal):
            yield f"{principal.partition(':')[2]} {new.get(principal, 'loses access')}"
