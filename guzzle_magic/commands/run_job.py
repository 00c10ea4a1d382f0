"""Running and previewing a job."""

from __future__ import annotations

from guzzle_magic.commands.base import JobArguments, RunOutline, command
from guzzle_magic.commands.full_load_consent import Reloadable, require_consent_to_reload
from guzzle_magic.commands.parser import refuse_missing_options
from guzzle_magic.display.results import Result
from guzzle_magic.runtime.session import Session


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
    from guzzle_magic.orchestration.results import command_line

    refuse_missing_options(session, arguments)
    _ask_to_reload(session, arguments)
    line = command_line(["run", "job", arguments.name], arguments.parameters)
    return job_runner.run_job(session, arguments.name, arguments.parameters, line=line)


@command(JobArguments, role="contributor")
def preview_job(session: Session, arguments: JobArguments) -> Result:
    """Show a job's SQL, sample rows and the counts that a run would give. Writes nothing."""
    from guzzle_magic.orchestration import job_runner

    return job_runner.run_job(session, arguments.name, arguments.parameters, is_preview=True)
