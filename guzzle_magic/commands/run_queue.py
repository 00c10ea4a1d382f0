"""Queues a command's run, and performs it later, perhaps in another process."""

from __future__ import annotations

import logging
from datetime import UTC
from functools import partial
from pathlib import Path

from guzzle_magic.commands.base import Arguments
from guzzle_magic.config.secret_fields import secrets_in
from guzzle_magic.debug import entry_point
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.plugins.registry import COMMANDS
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import Run, Status, in_utc, new_id, utc_now
from guzzle_magic.repository.run_queue import RunQueue, RunRequest
from guzzle_magic.runtime.execution_context import CHOSEN_ID, chosen_or_new_id, recorded_parameters, send_notifications
from guzzle_magic.runtime.session import Caller, QueueTicket, Role, Session

_log = logging.getLogger(__name__)


def submit(session: Session, name: str, arguments: Arguments, key: str | None, limit: int | None = None) -> int:
    """Queues the run and returns its id. `key` is an idempotency key: a caller who repeats it gets the same run."""
    queue, caller, moment = session.repository.part(RunQueue), session.caller, session.now
    values = arguments.model_dump(mode="json", exclude_unset=True)
    if secrets_in(values):
        raise UsageError("A queued run's parameters are stored.", cure="Put secrets in the environment.")
    request = RunRequest(
        *(new_id(), name, values, caller.name, caller.role, in_utc(moment)),
        idempotency_key=digest([caller.name, key]) if key else None,
        fingerprint=digest([name, values]),
    )
    # First, because a retry must get its run even if the call would be refused by now.
    if (earlier := queue.accepted_before(request)) is not None:
        return earlier
    outline = COMMANDS.load(name).outline(session, arguments)
    scope, given = outline.scope, values.get("parameters", {})
    run = Run(
        *(chosen_or_new_id(given), outline.name, outline.module, scope.environment_name, scope.business_date),
        start_time=utc_now(),
        status=Status.NOT_STARTED,
        message="It waits in the queue.",
        resume_key=outline.resume_key,
        started_by=caller.name,
    )
    return queue.accept(request, run, recorded_parameters(scope), is_id_chosen=CHOSEN_ID in given, limit=limit)


def work_on_next(root: Path) -> bool:
    """Performs the oldest waiting run, and tells whether there was one."""
    session = Session(root)
    notify = partial(send_notifications, session.home, session.repository)
    return session.repository.part(RunQueue).work_on_next(partial(_perform, root), notify)


def _perform(root: Path, request: RunRequest) -> str | None:
    caller = Caller(request.caller, Role(request.role) if request.role else None)
    ticket = QueueTicket(request.job_instance_id, is_resumed=request.starts > 1)
    session = Session(root, caller=caller, ticket=ticket, moment=request.accepted.replace(tzinfo=UTC))
    try:
        command = COMMANDS.load(request.command)
        arguments = command.arguments.model_validate(request.arguments)
        with entry_point():
            return command.handler(session, arguments).failure
    except GuzzleError as error:
        return str(error)
    except Exception as error:  # One run's fault must not end the worker.
        _log.exception("Run %s met an unexpected error.", request.job_instance_id)
        return f"Unexpected {type(error).__name__}: {error}"
