"""What a front end hands to every command."""

from __future__ import annotations

import getpass
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from guzzle_magic.config.home import Home
from guzzle_magic.errors import GuzzleError
from guzzle_magic.events import Listener, ignore

if TYPE_CHECKING:
    from guzzle_magic.config.parameters import Layer
    from guzzle_magic.repository.store import Store
    from guzzle_magic.runtime.scope import Scope


class Role(StrEnum):
    """Each role has the rights of those listed before it."""

    READER = "reader"
    OPERATOR = "operator"
    CONTRIBUTOR = "contributor"
    ADMIN = "admin"

    def includes(self, other: str) -> bool:
        return list(Role).index(self) >= list(Role).index(Role(other))


class Forbidden(GuzzleError):
    """The caller's role does not allow it."""


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role | None = None
    """An API token's role. None at a shell or in a notebook, where file permissions decide."""

    def has(self, role: str) -> bool:
        return self.role is None or self.role.includes(role)


def local_user() -> Caller:
    try:
        return Caller(os.environ.get("JUPYTERHUB_USER") or getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        return Caller("unknown")


@dataclass(frozen=True)
class QueueTicket:
    """Says that the command's run was accepted earlier, and has waited in the queue."""

    job_instance_id: int
    is_resumed: bool = False
    """Whether an earlier attempt crashed."""


@dataclass(frozen=True)
class Session:
    """One command's worth of state, so that edited files are seen by the next command."""

    home_path: str | os.PathLike[str] | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Arguments, such as `environment`, for commands that are not given their own."""
    listener: Listener = ignore
    stop: threading.Event = field(default_factory=threading.Event)
    """Set it, from any thread, to stop the command."""
    caller: Caller = field(default_factory=local_user)
    ticket: QueueTicket | None = None
    moment: datetime | None = None
    """What counts as now, for a run that was accepted or scheduled for an earlier time."""
    variables: Mapping[str, object] = field(default_factory=dict)
    """The Python variables that `{{name}}` may stand for."""

    @property
    def now(self) -> datetime:
        return self.moment or datetime.now(UTC)

    def scope(self, arguments: Mapping[str, str], *given: Layer) -> Scope:
        from guzzle_magic.runtime.scope import Scope

        return Scope(self.home, {**self.defaults, **arguments}, given=given, now=self.now)

    @cached_property
    def home(self) -> Home:
        return replace(Home.find(self.home_path), is_served=self.caller.role is not None)

    @cached_property
    def repository(self) -> Store:
        from guzzle_magic.repository.opening import open_repository

        return open_repository(self.home)

    @cached_property
    def history(self) -> Store:
        """The repository, for a command that only reads: it is not created if the home has none yet."""
        from guzzle_magic.repository.opening import open_repository

        return open_repository(self.home, create=False)
