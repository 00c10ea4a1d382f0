"""Parent runs, such as groups and stages, and the runs below them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from guzzle_magic.events import PARENT_MODULES
from guzzle_magic.next_steps import NextStep
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.repository.records import Run
from guzzle_magic.runtime.results import command_line

if TYPE_CHECKING:
    from guzzle_magic.repository.store import Store


def with_descendants(repository: Store, run: Run, depth: int = 0) -> Iterator[tuple[int, Run]]:
    yield depth, run
    for child in repository.children(run.job_instance_id) if run.module in PARENT_MODULES else ():
        yield from with_descendants(repository, child, depth + 1)


def run_again(repository: Store, run: Run) -> list[NextStep]:
    """The command that repeats a failed run, which for a part of a group or batch is to resume the whole.

    A run that came over REST has none, since the server limits what its parameters may do and a terminal does not.
    """
    root = repository.run(run.root_job_instance_id) if run.root_job_instance_id else run
    if root is None or root.is_served or not (run.status.is_failure and root.status.is_failure):
        return []
    if resume := repository.run_detail(root.job_instance_id).get("resume"):
        return [NextStep.of_line("Resume" if run is root else "Run again", resume)]
    is_upload = (root.resume_key or "").startswith("upload ")
    if root.module == "build" and root.job_instance_id == run.parent_job_instance_id:
        words = ["build", f"{run.name}+"]
    elif root.module in JOB_TYPES.entry_points() and not is_upload:
        words = ["run", "job", root.name]
    else:
        return []
    settled, typed = repository.run_layers(root.job_instance_id)
    date = str(settled.values.get("business_date", root.business_date))  # As given, which keeps an offset.
    arguments = {**typed.values, "environment": root.environment, "business_date": date}
    return [NextStep.of_line("Run again", command_line(words, arguments))]
