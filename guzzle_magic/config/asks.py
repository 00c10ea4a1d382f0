"""How a form asks for a model's keys. A model declares this in its `asks`, beside the keys themselves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Pick = Literal["", "column", "table", "file", "folder", "path", "job", "entry", "type"]
"""What a value is picked from. A `file` lies in an endpoint, a `folder` in the home, and a `path` below the working
folder. An `entry` is another of the same group."""


@dataclass(frozen=True)
class Ask:
    """`only` and `up_front` may name traits, with spaces between, of which one must hold.

    A section has the traits that its model's `traits` gives, those of its endpoint, and those of the sections
    around it. A key that has a value is always shown.
    """

    label: str = ""
    only: str = ""
    """When the key has any effect. By default, always."""
    up_front: bool | str = True
    """Otherwise it waits among the further options."""
    picks: Pick = ""
    endings: str = ""
    """Those of the paths to pick from, with commas between. A folder's is `/`."""
    language: Literal["", "sql", "python"] = ""
    """Set for the code that is a job's main content, which gets a full editor."""
    choices: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Labels for the key's values."""


def path(label: str, endings: str) -> Ask:
    return Ask(label, picks="path", endings=endings)


def rare(label: str = "", only: str = "", picks: Pick = "") -> Ask:
    return Ask(label, only, up_front=False, picks=picks)
