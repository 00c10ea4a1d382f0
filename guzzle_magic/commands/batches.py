"""The commands that run groups and stages, and that make, list, stop and skip batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from guzzle_magic.commands.base import Arguments, Confirmable, RunOutline, WithParameters, command
from guzzle_magic.commands.listings import AnyStatus, Id, MomentOrDayEnd, WrittenDate, business_date_of
from guzzle_magic.commands.parser import refuse_missing_options, refuse_unused
from guzzle_magic.commands.run_job import Reloadable, Steps, require_consent_to_reload
from guzzle_magic.config.home import Folder
from guzzle_magic.config.model import KeyPath, ReadContext
from guzzle_magic.display.consent import Consent
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import UsageError, nearest
from guzzle_magic.orchestration.batch_contexts import Period, batch_config, common_path, describe
from guzzle_magic.repository.records import Status
from guzzle_magic.runtime.session import Session


class GroupArguments(WithParameters):
    positional = ("name",)

    name: str = Field(description="The job group.")


class RunGroupArguments(Reloadable, GroupArguments):
    pass


def _ask_to_reload(session: Session, arguments: RunGroupArguments) -> None:
    from guzzle_magic.orchestration import groups

    def steps() -> Steps:
        plan = groups.preview_job_group(session, arguments.name, arguments.parameters)
        return [(step["job"], step["parameters"]) for step in plan.steps]

    require_consent_to_reload(session, arguments, steps)


def _outline_group(session: Session, arguments: RunGroupArguments) -> RunOutline:
    session.home.require(Folder.JOB_GROUP, arguments.name)
    _ask_to_reload(session, arguments)
    return RunOutline(arguments.name, "job_group", session.scope(arguments.parameters))


@command(RunGroupArguments, role="operator", outline=_outline_group)
def run_job_group(session: Session, arguments: RunGroupArguments) -> Result:
    """Run a job group."""
    from guzzle_magic.orchestration import groups

    refuse_missing_options(session, arguments)
    _ask_to_reload(session, arguments)
    return groups.run_job_group(session, arguments.name, arguments.parameters)


@command(GroupArguments, role="contributor")
def preview_job_group(session: Session, arguments: GroupArguments) -> Result:
    """Show a group's jobs and what each waits for. Runs none."""
    from guzzle_magic.orchestration import groups

    return groups.preview_job_group(session, arguments.name, arguments.parameters)


class StageArguments(WithParameters):
    stage: str = Field("", description="Stages, such as STG,FND. By default, all of the context's.")


def _outline_stages(session: Session, arguments: StageArguments) -> RunOutline:
    from guzzle_magic.orchestration.stages import wanted_stages

    scope = session.scope(arguments.parameters)
    context = batch_config(session.home, scope.reading).only_match(arguments.parameters)
    return RunOutline(",".join(wanted_stages(context, arguments.stage)), "batches", scope)


@command(StageArguments, role="operator", outline=_outline_stages)
def run_stage(session: Session, arguments: StageArguments) -> Result:
    """Run stages for a context's open and failed batches, oldest first."""
    from guzzle_magic.orchestration.batch_stage import RESUME
    from guzzle_magic.orchestration.stages import run_stages

    refuse_missing_options(session, arguments)
    refuse_unused(session, arguments, ("start_date", "end_date"), "It runs all open dates, or one business_date.")
    stages = {"stage": arguments.stage} if arguments.stage else {}
    resuming = {RESUME: "y"} if session.ticket and session.ticket.is_resumed else {}
    return run_stages(session, arguments.parameters | stages | resuming)


class InitBatchArguments(Confirmable, WithParameters):
    business_date: WrittenDate | None = Field(None, description="One date, in place of a range.")
    start_date: WrittenDate | None = Field(None, description="By default, one period after the latest batch.")
    end_date: WrittenDate | None = Field(None, description="Included if a step lands on it. By default, now.")
    increments: int | None = Field(None, ge=1, description="How many batches to make, in place of end_date.")
    period: Period | None = Field(None, description="Days, or 6h, 15m, 30s. By default, the context's.")
    ask: bool = Field(False, description="Show how many batches that is, and wait for consent.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.business_date and (self.start_date or self.end_date or self.increments):
            yield ("business_date",), "Give one date or a range, not both."
        if self.end_date and self.increments:
            yield ("increments",), "Give this or end_date, not both."


@command(InitBatchArguments, role="operator")
def init_batch(session: Session, arguments: InitBatchArguments) -> Result:
    """Make a context's batches for one business date, or for a range."""
    from guzzle_magic.orchestration.batches import Dates, init_batches

    only, start, end = (
        business_date_of(date, session, arguments.parameters.get("environment"))
        for date in (arguments.business_date, arguments.start_date, arguments.end_date)
    )
    dates = Dates(only, start, end, arguments.increments, arguments.period)
    consent = Consent(arguments.yes or not arguments.ask, arguments.confirm)
    return init_batches(session, dates, arguments.parameters, consent)


class BatchesArguments(WithParameters):
    status: AnyStatus | None = None
    start_date: WrittenDate | None = None
    end_date: MomentOrDayEnd | None = None
    limit: int = Field(60, ge=1, le=1_000_000)


@command(BatchesArguments, role="reader")
def batches(session: Session, arguments: BatchesArguments) -> Result:
    """List the latest batches, with the status of each stage."""
    from guzzle_magic.orchestration.results import BatchList

    home, given = session.home, dict(arguments.parameters)
    environment = given.pop("environment", session.defaults.get("environment", home.settings.default_environment))
    is_one_environment = environment or len(home.files(Folder.ENVIRONMENT)) < 2
    reading = session.scope({"environment": environment} if environment else {}).reading if is_one_environment else None
    contexts = []
    if common_path(home) or given:
        config = batch_config(home, reading or ReadContext())
        for name in given.keys() - set(config.columns):
            raise UsageError(f"There is no context column '{name}'.", cure=nearest(name, config.columns))
        contexts = config.matching(given)
    chosen = [each.context for each in contexts] if given else None
    found = session.history.batches(
        environment,
        chosen,
        statuses=[arguments.status] if arguments.status else (),
        since=business_date_of(arguments.start_date, session, environment),
        until=arguments.end_date,
        limit=arguments.limit,
    )
    configured = [{"context": each.context, "stages": each.stage_names} for each in contexts]
    counts = session.history.count_batches(environment, chosen)
    message = "" if found else "No batch matches." if counts else "No batches found. `init batch` makes them."
    return BatchList(found[::-1], message, configured, counts, session.history.stopped_stages(found))


class ById(Arguments):
    positional = ("id",)

    id: Id
    environment: str | None = Field(None, description="Accepted, and not needed: ids are unique.")


class StopArguments(ById):
    status: Annotated[Literal["FAILED", "ABORTED"], BeforeValidator(str.upper)] = Field(
        "FAILED", description="What its batch is left as. A FAILED batch runs again; an ABORTED one never does."
    )


@command(StopArguments, role="operator")
def stop(session: Session, arguments: StopArguments) -> Result:
    """Stop a job, group, stage or batch, in whichever process it is or while it is queued."""
    from guzzle_magic.orchestration.batches import request_stop

    return Message(request_stop(session.repository, arguments.id, Status(arguments.status)))


class SkipArguments(Confirmable, ById):
    pass


@command(SkipArguments, role="operator")
def skip_batch(session: Session, arguments: SkipArguments) -> Result:
    """Abort an open or failed batch, so that later dates go on without it."""
    from guzzle_magic.orchestration.batches import abort_batch
    from guzzle_magic.orchestration.results import short_date

    batch = abort_batch(session.repository, arguments.id, arguments.consent)
    date = short_date(batch.business_date)
    return Message(f"The batch of {describe(batch.context)} for {date} is now ABORTED: later runs skip it.")
