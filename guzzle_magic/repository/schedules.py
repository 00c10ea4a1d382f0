"""How far each schedule has come."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from guzzle_magic.repository.backend import Put, StorePart
from guzzle_magic.repository.runs import storable


@dataclass(frozen=True)
class ScheduleState:
    name: str
    timing: str
    """The schedule's timing when `done_until` was stored. If the timing changes, the schedule starts afresh."""
    done_until: datetime
    """In UTC. Every time up to this one has fired or been passed over."""
    job_instance_id: int | None = None
    """Its latest run."""
    problem: str = ""
    """Why the time that is due could not fire."""


class ScheduleStates(StorePart):
    def by_name(self) -> dict[str, ScheduleState]:
        return {row["name"]: ScheduleState(**row) for row in self._rows("schedule_info")}

    def save(self, state: ScheduleState) -> None:
        self._write(Put("schedule_info", [vars(state) | {"problem": storable(state.problem)}]))
