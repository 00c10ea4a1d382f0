"""Looking at jobs, runs, plugins and commands."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from functools import cache, partial
from importlib.metadata import Distribution
from typing import Annotated

from pydantic import BeforeValidator, Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.commands.history import find_run, shown_to
from guzzle_magic.commands.parser import find_command, usage
from guzzle_magic.config.business_dates import in_zone
from guzzle_magic.config.home import Folder
from guzzle_magic.config.model import checked
from guzzle_magic.config.parameters import parse_date
from guzzle_magic.config.validation import problem_texts
from guzzle_magic.display.results import Listing, Message, Result
from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.registry import COMMANDS, KINDS
from guzzle_magic.repository.records import RunFilter, Status
from guzzle_magic.runtime.session import Role, Session


def _moment(value: object) -> datetime:
    return checked(parse_date)(str(value), "The date")


def _written_date(value: object) -> datetime:
    return checked(partial(parse_date, takes_offset=True))(str(value), "The date")


def _moment_or_day_end(value: object) -> datetime:
    return _moment(value) if ":" in str(value) else datetime.combine(_moment(value), time.max)


def business_date_of(written: datetime | None, session: Session, environment: str | None) -> datetime | None:
    """Only a date with an offset needs the environment."""
    if written is None or written.tzinfo is None:
        return written
    return in_zone(written, session.scope({"environment": environment} if environment else {}).zone)


Id = Annotated[int, Field(ge=0, lt=10**18)]
AnyStatus = Annotated[Status, BeforeValidator(str.upper)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
WrittenDate = Annotated[datetime, BeforeValidator(_written_date)]
MomentOrDayEnd = Annotated[datetime, BeforeValidator(_moment_or_day_end)]


class InEnvironment(Arguments):
    environment: str | None = None


@command(InEnvironment, role="reader")
def jobs(session: Session, arguments: InEnvironment) -> Result:
    """List the home's jobs, with what each reads and writes."""
    from guzzle_magic.jobs.job_files import job_document, job_type_of
    from guzzle_magic.orchestration.offline_home import Inspector, lacks_values, with_references

    def describe(name: str) -> dict[str, str]:
        row = {"name": name} | dict.fromkeys(("type", "reads", "writes", "description"), "")
        try:
            job, _ = inspector.job_with_any_operation(name, {})
        except GuzzleError as error:
            if not all(map(lacks_values, problem_texts(error))):
                row["description"] = f"Has mistakes: see `validate {name}`."
            with suppress(GuzzleError):
                row["type"] = job_type_of(job_document(session.home, name))
            return row
        reads, writes = (", ".join(f"{d.endpoint}:{d.name}" for d in side) for side in (job.reads(), job.writes()))
        texts = {"type": job.job.type.lower(), "reads": reads, "writes": writes, "description": job.job.description}
        return row | {key: with_references(text) for key, text in texts.items()}

    with Inspector.open(session.home, {**session.defaults, **arguments.model_dump(exclude_none=True)}) as inspector:
        return Listing(list(map(describe, session.home.files(Folder.JOB))), f"No jobs yet in {Folder.JOB.value}.")


class RunsArguments(InEnvironment):
    positional = ("id",)

    id: Id | None = Field(None, description="One run in full, with the runs inside it.")
    name: str | None = Field(None, description="Only the runs of this job, group or stage.")
    search: str = Field("", description="Only the runs with this text in their name, in any letter case.")
    status: AnyStatus | None = None
    module: str | None = Field(None, description="A job type, or job_group, stage or batches.")
    parent: Id | None = Field(None, description="Only the runs directly inside this one.")
    batch: Id | None = None
    stage: str | None = None
    business_date: WrittenDate | None = None
    since: Moment | None = Field(None, description="The earliest start, in UTC.")
    until: MomentOrDayEnd | None = Field(None, description="The latest start, in UTC.")
    limit: int = Field(20, ge=1, le=1_000_000)


@command(RunsArguments, role="reader")
def runs(session: Session, arguments: RunsArguments) -> Result:
    """List the latest runs, or show one."""
    from guzzle_magic.orchestration.parent_runs import run_again
    from guzzle_magic.orchestration.results import PastRun
    from guzzle_magic.runtime.results import RunList, origin_of, restored_artifacts

    if arguments.id is None:
        wanted = RunFilter(
            **arguments.model_dump(include={"name", "status", "module", "stage"}),
            business_date=business_date_of(arguments.business_date, session, arguments.environment),
            parent_job_instance_id=arguments.parent,
            batch_id=arguments.batch,
            environment=arguments.environment or session.defaults.get("environment"),
        )
        found = session.history.runs(wanted, **arguments.model_dump(include={"search", "since", "until", "limit"}))
        return RunList(shown_to(session.caller, found))
    run = find_run(session, arguments.id)
    detail = session.history.run_detail(arguments.id)
    # Artifacts hold rows and scripts' output.
    artifacts = detail.get("exhibits", ()) if session.caller.has(Role.CONTRIBUTOR) else ()
    return PastRun(
        run,
        [*origin_of(run), *restored_artifacts(artifacts)],
        runs=shown_to(session.caller, session.history.children(arguments.id)),
        detail=detail,
        parameters=session.history.run_parameters(arguments.id),
        offered=run_again(session.history, run),
    )


@command(Arguments, role="reader")
def plugins(session: Session, arguments: Arguments) -> Result:
    """List the installed plugins, and why any of them is broken."""

    @cache
    def title(package: Distribution) -> str:
        return f"{package.name} {package.version}"

    def rows() -> Iterator[dict[str, object]]:
        for kind in KINDS:
            for name, point in kind.entry_points().items():
                try:
                    kind.load(name)
                    state = "ok"
                except GuzzleError as error:
                    state = f"broken: {type(error.__cause__).__name__}: {error.__cause__}"
                package = title(point.dist) if point.dist else point.module
                yield {"kind": kind.noun, "name": name, "package": package, "state": state}

    # Only the first rows are shown, so broken plugins and other packages go before the built-in ones.
    return Listing(
        sorted(rows(), key=lambda row: (row["state"] == "ok", str(row["package"]).startswith("guzzle-magic ")))
    )


class HelpArguments(Arguments):
    positional = ("words",)

    words: tuple[str, ...] = Field((), description="A command.")


@command(HelpArguments)
def show_help(session: Session, arguments: HelpArguments) -> Result:
    """List the commands, or explain one."""
    if arguments.words:
        name, _ = find_command(arguments.words)
        found = COMMANDS.load(name)
        if found.parser and "help" in found.arguments.model_fields:
            return found.handler(session, found.parser(["--help"]))
        hints = {key: field.description for key, field in found.arguments.model_fields.items() if field.description}
        lines = [f"{key:<{max(map(len, hints))}}  {hint}" for key, hint in hints.items()]
        return Message(found.summary, "\n".join([usage(name, found.arguments), *([""] if lines else []), *lines]))

    def summary(name: str) -> str:
        try:
            return str(COMMANDS.load(name).summary)
        except GuzzleError:
            return "Broken: see `plugins`."

    lines = [f"{name:<24} {summary(name)}" for name in COMMANDS.entry_points()]
    return Message(
        "Usage: guzzle WORDS [--home DIR] [--json] [--debug], or the same words after %guzzle.", "\n".join(lines)
    )
