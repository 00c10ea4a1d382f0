"""Running the tests of jobs."""

from __future__ import annotations

from pydantic import Field

from guzzle_magic.commands.base import WithParameters, command
from guzzle_magic.display.results import Result
from guzzle_magic.runtime.session import Session


class TestArguments(WithParameters):
    positional = ("names",)

    names: tuple[str, ...] = Field((), description="JOB or JOB/TEST, where * matches any text. By default, all.")


@command(TestArguments, role="contributor")
def test(session: Session, arguments: TestArguments) -> Result:
    """Run jobs on fixture rows in scratch tables, and compare with the expected rows."""
    from guzzle_magic.authoring.job_tests.runner import run_tests

    return run_tests(session, arguments.names, arguments.parameters)
