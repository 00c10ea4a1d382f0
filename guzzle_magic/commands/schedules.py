"""Looking at schedules, and queueing their runs."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.commands.parser import build_arguments
from guzzle_magic.config.home import Folder
from guzzle_magic.display.results import Listing, Result
from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.runtime.session import Caller, Session

if TYPE_CHECKING:
    from guzzle_magic.orchestration.schedules.schedule_file import Schedule


@command(Arguments, role="reader")
def schedules(session: Session, arguments: Arguments) -> Result:
    """List the schedules, with each one's next time and latest run."""
    from zoneinfo import ZoneInfo

    from guzzle_magic.orchestration.schedules.schedule_file import read_schedule
    from guzzle_magic.repository.schedules import ScheduleStates

    states = session.history.part(ScheduleStates).by_name()

    def describe(name: str) -> dict[str, object]:
        row = dict.fromkeys(("name", "runs", "cron", "timezone", "next", "last_run", "status", "problem"), "")
        if state := states.get(name):
            row["problem"] = state.problem
            if state.job_instance_id and (run := session.history.run(state.job_instance_id)):
                row |= {"last_run": str(run.job_instance_id), "status": str(run.status)}
        try:
            schedule = read_schedule(session.home, name)
        except GuzzleError as error:
            return {**row, "name": name, "problem": str(error)}
        coming = next(schedule.times_after(datetime.now(UTC)), None) if schedule.enabled else None
        row["next"] = coming.astimezone(ZoneInfo(str(schedule.timezone))).isoformat(" ") if coming else "never"
        return {
            **row,
            "name": name,
            "runs": " ".join(schedule.runs),
            "cron": schedule.cron,
            "timezone": schedule.timezone,
        }

    names = session.home.files(Folder.SCHEDULE)
    return Listing([describe(name) for name in names], f"No schedules yet in {Folder.SCHEDULE.value}.")


def fire_schedules(root: Path, now: datetime) -> None:
    from guzzle_magic.orchestration.schedules.scheduler import fire_due

    session = Session(root)
    fire_due(session.home, session.repository, now, partial(_queue_run, root))


def _queue_run(root: Path, name: str, schedule: Schedule, moment: datetime) -> int:
    from guzzle_magic.commands.run_queue import submit

    session = Session(root, caller=Caller(f"schedule {name}"), moment=moment)
    (kind, subject), parameters = schedule.runs, schedule.parameters_at(moment)
    if schedule.init_batch:
        parameters = _with_batches_made(session, parameters)
    # Nobody is there to confirm a scheduled run, so it counts as confirmed.
    words, placed = f"run {kind}", {"stage": subject} if kind == "stage" else {"name": subject, "yes": "true"}
    arguments = build_arguments(words, COMMANDS.load(words).arguments, placed, parameters)
    return submit(session, words, arguments, key=moment.isoformat())


def _with_batches_made(session: Session, parameters: dict[str, str]) -> dict[str, str]:
    """Makes the batches up to the business date. Returns the parameters without it, so that earlier ones run too."""
    from guzzle_magic.orchestration.batches import Dates, init_batches

    undated = {name: value for name, value in parameters.items() if name != "business_date"}
    init_batches(session, Dates(end=session.scope(parameters).business_date), undated)
    return undated
