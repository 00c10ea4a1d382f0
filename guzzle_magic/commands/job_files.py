"""The commands that validate, test and save jobs."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field

from guzzle_magic.commands.base import Arguments, WithParameters, command
from guzzle_magic.config.code_files import CODE_SUFFIXES
from guzzle_magic.config.home import JOB_SUFFIXES, parse_file
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session


class ValidateArguments(WithParameters):
    positional = ("names",)

    names: tuple[str, ...] = Field((), description="Jobs, or paths of files. By default, the whole home.")


@command(ValidateArguments, role="operator")
def validate(session: Session, arguments: ValidateArguments) -> Result:
    """Check jobs without running them, and tell which engine each needs."""
    from guzzle_magic.authoring.editing.validation import validate_file, validate_home
    from guzzle_magic.orchestration.job_validation import HomeCheck, Validation

    # A file's mistakes quote it, so a path would let a caller read any YAML file on the server.
    if session.caller.role and any(name.lower().endswith(JOB_SUFFIXES) for name in arguments.names):
        raise UsageError("Over REST, `validate` takes jobs' names and no paths.")
    environment = {**session.defaults, **arguments.parameters}.get("environment")
    if not arguments.names:
        return Validation(list(validate_home(session.home, environment)))
    return Validation(
        [
            validate_file(Path(name))
            if name.lower().endswith(JOB_SUFFIXES)
            else HomeCheck(session.home, environment).job(name)
            for name in arguments.names
        ]
    )


class TestArguments(WithParameters):
    positional = ("names",)

    names: tuple[str, ...] = Field((), description="JOB or JOB/TEST, where * matches any text. By default, all.")


@command(TestArguments, role="contributor")
def test(session: Session, arguments: TestArguments) -> Result:
    """Run jobs on fixture rows in scratch tables, and compare with the expected rows."""
    from guzzle_magic.authoring.job_tests.runner import run_tests

    return run_tests(session, arguments.names, arguments.parameters)


class SaveJobArguments(Arguments):
    positional = ("name",)
    cell = "text"

    name: str = Field(description="The job. To make a new one of SQL or Python, end it with .sql or .py.")
    text: str = Field(description="Its file's text: the body of a %%guzzle cell, or standard input.")


@command(SaveJobArguments, role="contributor")
def save_job(session: Session, arguments: SaveJobArguments) -> Result:
    """Check a job's YAML, SQL or Python and save it in the home."""
    from guzzle_magic.authoring.editing.kinds import KINDS
    from guzzle_magic.jobs.job_files import completed
    from guzzle_magic.orchestration.job_validation import HomeCheck, Validation

    home = session.home
    path = KINDS["job"].path(home, arguments.name)
    name = path.stem
    document = completed(home, name, parse_file(arguments.text, path.name if path.suffix in CODE_SUFFIXES else name))
    if (validation := Validation([HomeCheck(home, None).job(name, document)])).failure:
        return validation
    home.write(path, arguments.text.strip("\n") + "\n")
    return Message(f"Saved {home.relative(path)}.")
