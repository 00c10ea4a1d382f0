"""Looking at a job's rejects, and loading them once they are repaired."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from guzzle_magic.commands.base import Confirmable, JobArguments, command
from guzzle_magic.commands.listings import Id
from guzzle_magic.display.results import Result
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.repair.rejects import RejectFilter


class RejectsArguments(JobArguments):
    run: Id | None = Field(None, description="Only the rejects of this run.")

    @property
    def subject(self) -> RejectFilter:
        from guzzle_magic.repair.rejects import RejectFilter

        return RejectFilter(self.name, self.run, self.parameters)


class ShowArguments(RejectsArguments):
    limit: int = Field(100, ge=1, le=100_000, description="How many rows.")


@command(ShowArguments, role="contributor")
def show(session: Session, arguments: ShowArguments) -> Result:
    """List a job's open rejects, or one run's, with their reasons."""
    from guzzle_magic.repair import rejects

    return rejects.show(session, arguments.subject, arguments.limit)


class ExportRejectsArguments(Confirmable, RejectsArguments):
    file: Path | None = Field(None, description="An .xlsx or .csv file. By default, JOB_rejects.xlsx.")


@command(ExportRejectsArguments)
def export(session: Session, arguments: ExportRejectsArguments) -> Result:
    """Write a job's open rejects to a file, to be corrected there."""
    from guzzle_magic.repair import rejects

    path = arguments.file or Path(f"{Path(arguments.name).name}_rejects.xlsx")
    return rejects.export(session, arguments.subject, path.expanduser(), arguments.consent)


class RetryArguments(Confirmable, RejectsArguments):
    file: Path | None = Field(None, description="Corrected rows from `rejects export`. By default, all as they came.")
    charset: str = Field("utf-8", description="The encoding of a .csv file.")


@command(RetryArguments)
def retry(session: Session, arguments: RetryArguments) -> Result:
    """Check a job's open rejects against its current rules, and load those that pass, once."""
    from guzzle_magic.repair import rejects

    path = arguments.file and arguments.file.expanduser()
    return rejects.retry(session, arguments.subject, path, arguments.charset, arguments.consent)
