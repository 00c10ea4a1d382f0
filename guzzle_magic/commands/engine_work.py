"""For commands that use an engine or an endpoint outside a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from guzzle_magic.plugins.datastores import HoldsFiles, ListsTables
from guzzle_magic.runtime.session import Session
from guzzle_magic.storage.local_files import is_meant

if TYPE_CHECKING:
    from guzzle_magic.plugins.datastores import Datastore
    from guzzle_magic.plugins.engines import Engine
    from guzzle_magic.runtime.scope import Scope

T = TypeVar("T")


def with_engine(session: Session, scope: Scope, work: Callable[[Engine], T]) -> T:
    from guzzle_magic.runtime.cancellation import interruptibly
    from guzzle_magic.runtime.engine_selection import EngineSelector

    compute = EngineSelector(scope)
    return interruptibly(session, lambda _: compute.run(work), compute.cancel)


def contents(session: Session, scope: Scope, datastore: Datastore, pattern: str = "**") -> list[str]:
    if datastore.holds_files:
        return [file.name for file in datastore.require(HoldsFiles).files(pattern) if is_meant(file.name, pattern)]
    return with_engine(session, scope, datastore.require(ListsTables).table_names)
