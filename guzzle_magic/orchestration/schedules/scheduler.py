"""Starts the schedules that are due. Several servers may do so: a lock and shared state prevent double runs."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from guzzle_magic.config.home import Folder, Home
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.schedules.schedule_file import Schedule, read_schedule
from guzzle_magic.repository.records import Status, in_utc
from guzzle_magic.repository.schedules import ScheduleState, ScheduleStates
from guzzle_magic.repository.store import Store

GRACE = timedelta(minutes=1)
"""A run that cannot start within this time counts as missed."""

Start = Callable[[str, Schedule, datetime], int]
"""Queues a schedule's run for one time and returns its id. A repeated call returns the same id."""

_log = logging.getLogger(__name__)


def fire_due(home: Home, repository: Store, now: datetime, start: Start) -> None:
    states = repository.part(ScheduleStates)
    with repository.lock("schedules", lambda: None):
        known, files = states.by_name(), home.files(Folder.SCHEDULE)
        for name in sorted({*files, *known}):
            before = known.get(name) or ScheduleState(name, "", in_utc(now))
            try:
                if name in files:
                    after = _advanced(before, read_schedule(home, name), repository, now, start)
                else:
                    after = replace(before, timing="", problem="")
            except GuzzleError as error:
                after = replace(before, problem=str(error))
            if after != before:
                states.save(after)
            if after.problem not in ("", before.problem):
                _log.warning("The schedule '%s' cannot fire. %s", name, after.problem)


def _advanced(
    state: ScheduleState, schedule: Schedule, repository: Store, now: datetime, start: Start
) -> ScheduleState:
    state = replace(state, problem="")
    if state.timing != schedule.timing:
        return replace(state, timing=schedule.timing, done_until=in_utc(now))
    passed = takewhile(lambda time: time <= now, schedule.times_after(state.done_until.replace(tzinfo=UTC)))
    if not schedule.enabled or (first := next(passed, None)) is None or _is_under_way(state, repository):
        return state
    due = first if schedule.missed == "all" else next(iter(deque(passed, maxlen=1)), first)
    if schedule.missed == "skip" and now - due > GRACE:
        return replace(state, done_until=in_utc(due))
    return replace(state, done_until=in_utc(due), job_instance_id=start(state.name, schedule, due))


def _is_under_way(state: ScheduleState, repository: Store) -> bool:
    run = None if state.job_instance_id is None else repository.run(state.job_instance_id)
    return run is not None and run.status in (Status.NOT_STARTED, Status.RUNNING)
