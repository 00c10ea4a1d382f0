"""Looking at and correcting a job's loaded files and watermarks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from pydantic import Field

from guzzle_magic.commands.base import Confirmable, JobArguments, WithParameters, command
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.consent import Proposal
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import UsageError, counted
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.events import Listener
    from guzzle_magic.jobs.ingestion.state import JobState
    from guzzle_magic.plugins.engines import Engine

T = TypeVar("T")
SHOWN_FILES = 20


@dataclass(frozen=True, repr=False)
class LoadState(Result):
    table: str
    watermarks: Sequence[Mapping[str, object]]
    files: Sequence[Mapping[str, object]]
    held_files: Sequence[Mapping[str, object]] = ()

    def blocks(self) -> Iterable[Block]:
        if self.held_files:
            yield Grid.of(self.held_files[:SHOWN_FILES], "Held back until the setting says more", len(self.held_files))
        if self.watermarks:
            yield Grid.of(self.watermarks, f"Watermarks for {self.table}")
        if self.files:
            yield Grid.of(self.files[::-1][:SHOWN_FILES], f"Files in {self.table}, newest first", len(self.files))
        if not self.watermarks and not self.files:
            yield Paragraph(f"The job has no watermark or loaded file for {self.table}.")


@command(JobArguments, role="reader")
def show(session: Session, arguments: JobArguments) -> Result:
    """Show a job's watermarks and loaded files, and the files that it holds back."""
    return with_state(
        session, arguments, lambda s: LoadState(s.destination.target.name, s.watermarks(), s.files(), s.held_files())
    )


@command(JobArguments, role="contributor")
def set_watermark(session: Session, arguments: JobArguments) -> Result:
    """Count the rows up to COLUMN=VALUE as loaded."""
    return Message(with_state(session, arguments, lambda state: state.set_watermark(arguments.parameters)))


class ResetArguments(Confirmable, JobArguments):
    pass


@command(ResetArguments, role="contributor")
def reset(session: Session, arguments: ResetArguments) -> Result:
    """Forget a job's watermark and loaded files."""

    def forget(state: JobState) -> str:
        known = LoadState(state.destination.target.name, state.watermarks(), state.files())
        forgotten = f"{counted(len(known.watermarks), 'watermark')} and {counted(len(known.files), 'loaded file')}"
        warning = Paragraph("The next run would read its whole source, and an append would add the table's rows again.")
        question = f"Forget {forgotten} of {arguments.name}?"
        arguments.consent.require(Proposal(question, [warning, *known.blocks()], known.to_json()))
        return state.reset()

    return Message(with_state(session, arguments, forget))


class MarkArguments(Confirmable, WithParameters):
    positional = ("name", "pattern")

    name: str = Field(description="The job.")
    pattern: str | None = Field(None, description="Only the job's files that also match this glob.")


@command(MarkArguments, role="contributor")
def mark_loaded(session: Session, arguments: MarkArguments) -> Result:
    """Count all that the source holds now as loaded, without loading it."""
    return Message(with_state(session, arguments, lambda s: s.mark_loaded(arguments.pattern, arguments.consent)))


def with_state(session: Session, arguments: JobArguments | MarkArguments, work: Callable[[JobState], T]) -> T:
    from guzzle_magic.config.parameters import job_layer
    from guzzle_magic.jobs.ingestion.job import IngestionJob
    from guzzle_magic.jobs.ingestion.state import JobState
    from guzzle_magic.jobs.job_files import job_document, read_job
    from guzzle_magic.loading.destination import Destination
    from guzzle_magic.repository.records import Run, new_id, utc_now
    from guzzle_magic.runtime.cancellation import interruptibly
    from guzzle_magic.runtime.engine_selection import EngineSelector

    name, run_id = arguments.name, new_id()
    scope = session.scope(arguments.parameters, job_layer(name, run_id))
    if not isinstance(job := read_job(job_document(session.home, name), scope.reading), IngestionJob):
        raise UsageError(f"'{name}' is not an ingestion job, so it has no watermark or loaded files.")
    run = Run(run_id, name, "ingestion", scope.environment_name, scope.business_date, utc_now())
    compute = EngineSelector(scope)

    def on_engine(engine: Engine, listener: Listener) -> T:
        context = scope.context(run, engine, session.repository, listener, session.stop)
        with Destination.open(context, job.full_target) as destination:
            return work(JobState(job, destination))

    return interruptibly(session, lambda listener: compute.run(lambda e: on_engine(e, listener)), compute.cancel)
