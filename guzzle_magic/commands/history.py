"""Finds past runs, and hides their messages from API callers who may not see data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from guzzle_magic.errors import UsageError
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.session import Caller, Role, Session

WITHHELD = "Its message may quote data, so it needs the operator role."
_SAFE_TO_SHOW = (Status.NOT_STARTED, Status.RUNNING, Status.SUCCESS)


class NoSuchRun(UsageError):
    pass


def find_run(session: Session, run_id: int) -> Run:

    if (run := session.history.run(run_id)) is None:
        raise NoSuchRun(f"There is no run {run_id}.", cure="`runs` lists the latest.")
    return shown_to(session.caller, [run])[0]


def shown_to(caller: Caller, runs: Iterable[Run]) -> list[Run]:
    """Hides failures' and warnings' messages from the reader role, since they quote the data."""
    if caller.has(Role.OPERATOR):
        return list(runs)
    return [run if run.status in _SAFE_TO_SHOW else replace(run, message=WITHHELD) for run in runs]
