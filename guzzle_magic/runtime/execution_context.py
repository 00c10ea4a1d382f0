"""What a run inherits from its command and its parent run, and how its start and end are recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from guzzle_magic.config.documents import Section
from guzzle_magic.config.git import config_version
from guzzle_magic.config.home import Home
from guzzle_magic.config.parameters import Layer, ParameterValue
from guzzle_magic.config.secret_fields import mask_words, secrets_in
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.events import JobFinished, JobStarted, Listener
from guzzle_magic.repository.opening import open_repository
from guzzle_magic.repository.records import Run, Status, new_id, utc_now
from guzzle_magic.repository.runs import Detail
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.cancellation import ActiveRun, Supervisor, interruptibly
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.runtime.session import QueueTicket, Session
from guzzle_magic.secret_masking import redact

T = TypeVar("T")
CHOSEN_ID = "job_instance_id"


@dataclass(frozen=True)
class ExecutionContext:
    home: Home
    repository: Store
    supervisor: Supervisor
    listener: Listener
    arguments: Mapping[str, str]
    is_preview: bool = False
    given: tuple[Layer, ...] = ()
    """Parameter values that outrank the arguments, strongest first."""
    parent: Run | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The business date of every run in the command that is given none."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """The fields that all the command's runs share: who started them, and on which configuration."""
    ticket: QueueTicket | None = None
    """Set for an outermost run that was queued."""
    endpoints: Mapping[str, Section] = field(default_factory=dict)
    """Physical endpoints that have no file."""
    used_arguments: set[str] = field(default_factory=set)
    """The names of the arguments that any run of the command has looked up."""

    @property
    def work_key(self) -> str | None:
        """A queued job's idempotency key: its append is committed once, however often the job is started."""
        return f"run {self.ticket.job_instance_id}" if self.ticket else None

    @property
    def is_resumed(self) -> bool:
        return self.ticket is not None and self.ticket.is_resumed

    def scope(self, *given: Layer) -> Scope:
        given, used = (*given, *self.given), self.used_arguments
        return Scope(self.home, self.arguments, given=given, now=self.now, endpoints=self.endpoints, used=used)

    def unused_arguments_note(self, run: Run) -> list[str]:
        """A note on the arguments that nothing used, at the end of an outermost run that ended well."""
        known = {*self.used_arguments, "environment", "business_date", CHOSEN_ID}
        unused = [name for name in self.arguments if name not in known and not name.startswith("guzzle.")]
        if self.parent or not run.status.is_done or not unused:
            return []
        return [f"Nothing used the {'parameters' if unused[1:] else 'parameter'} {', '.join(unused)}."]

    def with_layers(self, *given: Layer) -> ExecutionContext:
        return replace(self, given=(*given, *self.given))

    def inside(self, run: Run) -> ExecutionContext:
        arguments = {name: value for name, value in self.arguments.items() if name != CHOSEN_ID}
        return replace(self, arguments=arguments, parent=run, ticket=None)

    def new_run(self, name: str, module: str, scope: Scope, **fields: Any) -> Run:
        if parent := self.parent:
            root = parent.job_instance_id if parent.root_job_instance_id is None else parent.root_job_instance_id
            fields = {"batch_id": parent.batch_id, "stage": parent.stage, **fields}
            fields |= {"parent_job_instance_id": parent.job_instance_id, "root_job_instance_id": root}
        run_id = self.ticket.job_instance_id if self.ticket else chosen_or_new_id(self.arguments)
        fields = {**self.origin, "is_served": self.home.is_served, **fields}
        return Run(run_id, name, module, scope.environment_name, scope.business_date, utc_now(), **fields)

    @contextmanager
    def running(self, run: Run, scope: Scope, detail: Detail | None = None) -> Iterator[ActiveRun]:
        parameters = recorded_parameters(scope)
        recorded = self.repository.running(
            run, parameters, detail, is_id_chosen=CHOSEN_ID in self.arguments, was_queued=self.ticket is not None
        )
        with nullcontext(run) if self.is_preview else recorded as run, self.supervisor.watching(run) as active:
            self.listener(JobStarted(run.job_instance_id, run.label or run.name))
            yield active

    def finish(self, run: Run, detail: Detail | None = None, never_started: Sequence[Run] = ()) -> Run:
        """Records a run's final status. If that cannot be recorded, the run counts as failed."""
        run = replace(
            run, end_time=utc_now(), message=redact(mask_words(secrets_in(dict(self.arguments)), run.message))
        )
        try:
            if not self.is_preview:
                self.repository.finish_run(run, detail, never_started)
        except GuzzleError as error:
            message = run.message if run.status.is_failure else "The work was done, but its end was not recorded."
            run = replace(run, status=Status.FAILED, message=message if str(error) in message else f"{message} {error}")
        if self.parent is None and not self.is_preview:
            run = send_notifications(self.home, self.repository, run)
            delete_old_runs(self.home, self.repository, run)
        self.listener(JobFinished(run.job_instance_id, run.label or run.name, run.status, run.message, run.rows_read))
        return run


def supervised(
    session: Session, arguments: Mapping[str, str], work: Callable[[ExecutionContext], T], *, is_preview: bool = False
) -> T:
    """Does a command's work so that Ctrl-C, a notebook's Stop and `stop ID` all reach it."""
    execution = outermost_execution(session, arguments, is_preview=is_preview)
    return interruptibly(
        session, lambda listener: work(replace(execution, listener=listener)), check=execution.supervisor.check
    )


def outermost_execution(
    session: Session, arguments: Mapping[str, str], *, is_preview: bool = False
) -> ExecutionContext:
    repository = open_repository(session.home, create=not is_preview)
    commit, is_modified = config_version(session.home.root)
    return ExecutionContext(
        session.home,
        repository,
        Supervisor(repository, session.stop),
        session.listener,
        {**session.defaults, **arguments},
        is_preview,
        now=session.now,
        origin={"started_by": session.caller.name, "config_commit": commit, "config_modified": is_modified},
        ticket=session.ticket,
    )


def send_notifications(home: Home, repository: Store, run: Run) -> Run:
    """Notifies the home's recipients, if it has any, that an outermost run has ended."""
    if not home.settings.notify:
        return run
    from guzzle_magic.runtime.notifications.outcomes import notify_of_outcome

    return notify_of_outcome(home.settings.notify, repository, run)


def delete_old_runs(home: Home, repository: Store, run: Run) -> None:
    """Applies `retention.history_days`, if the home sets it, after each day's first outermost run."""
    if days := home.settings.retention.history_days:
        from guzzle_magic.repository.retention import HistoryRetention

        with suppress(GuzzleError):  # The run has ended, and tomorrow's tries again.
            if (history := repository.part(HistoryRetention)).is_first_of_its_day(run):
                history.delete_runs(history.expired_runs(utc_now() - timedelta(days)))


def recorded_parameters(scope: Scope) -> dict[str, ParameterValue]:
    return {name: value for name, value in scope.own_parameters().items() if name != CHOSEN_ID}


def chosen_or_new_id(arguments: Mapping[str, str]) -> int:
    if (given := arguments.get(CHOSEN_ID)) is None:
        return new_id()
    if not (given.isascii() and given.isdigit() and len(given) <= 18):
        raise UsageError(f"job_instance_id is '{given}'.", cure="Pass a whole number of up to 18 digits, or none.")
    return int(given)
