"""What a front end hands to every command."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from guzzle_magic.config.home import Home
from guzzle_magic.events import Listener, ignore

if TYPE_CHECKING:
    from guzzle_magic.repository.store import Store


@dataclass(frozen=True)
class Session:
    """One command's worth of state, so that edited files are seen by the next command."""

    home_path: str | os.PathLike[str] | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Arguments, such as `environment`, for commands that are not given their own."""
    listener: Listener = ignore
    stop: threading.Event = field(default_factory=threading.Event)
    """Set it, from any thread, to stop the command."""

    @cached_property
    def home(self) -> Home:
        return Home.find(self.home_path)

    @cached_property
    def repository(self) -> Store:
        from guzzle_magic.repository.opening import open_repository

        return open_repository(self.home)
