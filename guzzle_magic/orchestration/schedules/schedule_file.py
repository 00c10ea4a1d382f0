"""A file in `conf/schedules/`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from guzzle_magic.config import secrets
from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.business_dates import DAY, date_at, date_text, exact_text
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import AnyCase, KeyPath, ReadContext
from guzzle_magic.config.parameters import Layer, Parameters
from guzzle_magic.config.secret_fields import secrets_in
from guzzle_magic.config.settings import ConfigFile, ParameterValues, TimeZone
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import GuzzleError


def _times(cron: str, start: datetime) -> Iterator[datetime]:
    try:
        from cronsim import CronSim, CronSimError
    except ImportError as error:
        raise ValueError("Schedules need guzzle-magic's `server` extra.") from error
    try:
        return CronSim(cron, start)
    except CronSimError as error:
        raise ValueError(
            f"'{cron}' is not a schedule: {str(error).lower()}."
            " Write minute, hour, day, month and weekday, as in '30 2 * * MON-FRI'."
        ) from error


def _known_cron(cron: str) -> str:
    _times(cron, datetime.now(UTC))
    return cron


class Schedule(ConfigFile):
    """Starts a job, a group or stages at set times, while `guzzle serve` is running."""

    description: str = ""
    cron: Annotated[str, AfterValidator(_known_cron)] = Field(
        description="Minute, hour, day, month and weekday, as in crontab. A sixth field, in front, gives seconds."
    )
    timezone: TimeZone | None = Field(None, description="The zone of `cron`. By default, the environment's.")
    job: str | None = Field(None, description="The job to run.")
    job_group: str | None = Field(None, description="The group to run, in place of `job`.")
    stage: str | None = Field(None, description="The stages to run, such as STG,FND. `parameters` gives the context.")
    init_batch: bool = Field(False, description="With `stage`: first make the batches that are due.")
    environment: str | None = Field(None, description="Needed where the home has more than one.")
    parameters: ParameterValues = Field({}, description="As after `run job`. They may refer to ${scheduled_time}.")
    missed: Annotated[Literal["latest", "all", "skip"], AnyCase] = Field(
        "latest",
        description="Which missed times to run. A time is missed while the server is down or the last run is busy.",
    )
    enabled: bool = Field(True, description="Times that pass while the schedule is disabled never run.")

    asks: ClassVar = {
        "cron": Ask("When (cron)"),
        "job": Ask(),
        "job_group": Ask("Or a job group"),
        "stage": Ask("Or stages"),
        "init_batch": Ask("Make due batches"),
        "environment": Ask(),
        "enabled": Ask(),
        "parameters": Ask(),
        "timezone": rare("Time zone"),
        "missed": rare("Missed times"),
    }

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.job) + bool(self.job_group) + bool(self.stage) != 1:
            yield (), "Give one of `job`, `job_group` and `stage`."
        if self.init_batch and not self.stage:
            yield ("init_batch",), "This goes with `stage`."
        for name, value in self.parameters.items():
            is_reference = any(prefix in value.partition("${")[2] for prefix in secrets.PREFIXES)
            if is_reference or secrets_in({name: value}):
                yield ("parameters", name), "A queued run's parameters are stored. Put secrets in the environment."
                continue
            try:
                _with_time(value, date_text(date_at(datetime.now(UTC), UTC)))
            except GuzzleError as error:
                yield ("parameters", name), f"{error.what} Only scheduled_time has a value here."

    @property
    def runs(self) -> tuple[str, str]:
        """What the schedule runs, such as ("job_group", "nightly")."""
        return next((kind, name) for kind in ("job", "job_group", "stage") if (name := getattr(self, kind)))

    @property
    def timing(self) -> str:
        return f"{self.cron} {self.timezone}" if self.enabled else "off"

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """The scheduled times, in UTC so that they sort correctly in the hour that daylight saving repeats."""
        times = (time.astimezone(UTC) for time in _times(self.cron, self._local(moment)))
        return (time for time in times if time > moment)

    def parameters_at(self, moment: datetime) -> dict[str, str]:
        zone = ZoneInfo(self.timezone or "UTC")
        date, is_frequent = date_at(moment, zone), next(self.times_after(moment), moment + DAY) - moment < DAY
        time = exact_text(date, zone) if is_frequent else date_text(date)
        values = {name: _with_time(value, time) for name, value in self.parameters.items()}
        return values | ({"environment": self.environment} if self.environment else {})

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone or "UTC"))


def _with_time(template: str, time: str) -> str:
    return Parameters([Layer("the schedule", {"scheduled_time": time})]).substitute(template)


def read_schedule(home: Home, name: str) -> Schedule:
    """Reads a schedule. Its time zone defaults to the environment's."""
    document = home.document(Folder.SCHEDULE, name)
    schedule = validate(Schedule, document, ReadContext())
    key = "environment"
    try:
        environment = home.environment(schedule.environment or schedule.parameters.get("environment"))[1]
        key, runs = schedule.runs
        if folder := {"job": Folder.JOB, "job_group": Folder.JOB_GROUP}.get(key):
            home.require(folder, runs)
    except GuzzleError as error:
        raise problem_at(document, (key,), str(error)) from error
    return schedule.model_copy(update={"timezone": schedule.timezone or environment.timezone})
