"""Running and previewing a job, and asking before `guzzle.ingestion.load_type=F` makes an append add rows again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from guzzle_magic.commands.base import Confirmable, JobArguments, RunOutline, WithParameters, command
from guzzle_magic.commands.parser import refuse_missing_options
from guzzle_magic.display.blocks import Grid, Paragraph
from guzzle_magic.display.consent import ANY_PLAN, Proposal
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.jobs.ingestion.state import JobState

LOAD_TYPE = "guzzle.ingestion.load_type"
Steps = Iterable[tuple[str, Mapping[str, str]]]
"""Jobs, each with the parameters that its group gives it."""


class Reloadable(Confirmable, WithParameters):
    """The arguments of a command that runs jobs."""


def require_consent_to_reload(session: Session, arguments: Reloadable, steps: Callable[[], Steps]) -> None:
    """A queued run is not asked again: its consent was checked when it was queued."""
    if arguments.parameters.get(LOAD_TYPE, "").upper() != "F" or arguments.consent == ANY_PLAN or session.ticket:
        return
    from guzzle_magic.commands.state import with_state
    from guzzle_magic.jobs.job_files import job_document, job_type_of

    found = (
        with_state(session, JobArguments(name=job, parameters={**arguments.parameters, **own}), _repeated)
        for job, own in steps()
        if job_type_of(job_document(session.home, job)) == "ingestion"
    )
    if repeats := [repeat for repeat in found if repeat["rows"]]:
        at_most = "up to " * any(not repeat["files"] for repeat in repeats)
        question = f"Add {at_most}{counted(sum(repeat['rows'] for repeat in repeats), 'row')} again?"
        warning = Paragraph("These rows are already loaded. An append would hold each of them twice.")
        arguments.consent.require(Proposal(question, [warning, Grid.of(repeats)], repeats))


def _repeated(state: JobState) -> dict[str, Any]:
    """What a full load would add again. The table's version is there so that one consent serves for one load."""

    destination, context = state.destination, state.destination.context
    if not (destination.section.only_adds and (table := destination.target.state)):
        return {"rows": 0}
    files = state.rows_of_loaded_files()
    rows = destination.count_rows() if state.watermarks() else sum(files)
    place = {"job": context.run.name, "table": destination.target.name, "version": table.version}
    return place | {"files": len(files) or "", "rows": rows}


class RunJobArguments(Reloadable, JobArguments):
    pass


def _ask_to_reload(session: Session, arguments: RunJobArguments) -> None:
    require_consent_to_reload(session, arguments, lambda: [(arguments.name, {})])


def _outline_job(session: Session, arguments: RunJobArguments) -> RunOutline:
    from guzzle_magic.jobs.job_files import job_document, job_type_of

    module = job_type_of(job_document(session.home, arguments.name))
    _ask_to_reload(session, arguments)
    return RunOutline(arguments.name, module, session.scope(arguments.parameters))


@command(RunJobArguments, role="operator", outline=_outline_job)
def run_job(session: Session, arguments: RunJobArguments) -> Result:
    """Run a job."""
    from guzzle_magic.orchestration import job_runner
    from guzzle_magic.runtime.results import command_line

    refuse_missing_options(session, arguments)
    _ask_to_reload(session, arguments)
    line = command_line(["run", "job", arguments.name], arguments.parameters)
    return job_runner.run_job(session, arguments.name, arguments.parameters, line=line)


@command(JobArguments, role="contributor")
def preview_job(session: Session, arguments: JobArguments) -> Result:
    """Show a job's SQL, sample rows and the counts that a run would give. Writes nothing."""
    from guzzle_magic.orchestration import job_runner

    return job_runner.run_job(session, arguments.name, arguments.parameters, is_preview=True)
