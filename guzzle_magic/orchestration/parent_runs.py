"""Parent runs, such as groups and stages, and the runs below them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from guzzle_magic.events import PARENT_MODULES
from guzzle_magic.repository.records import Run

if TYPE_CHECKING:
    from guzzle_magic.repository.store import Store


def with_descendants(repository: Store, run: Run, depth: int = 0) -> Iterator[tuple[int, Run]]:
    yield depth, run
    for child in repository.children(run.job_instance_id) if run.module in PARENT_MODULES else ():
        yield from with_descendants(repository, child, depth + 1)
