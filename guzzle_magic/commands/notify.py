"""Trying out `notify`, and looking for missed deadlines."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.config.home import Folder
from guzzle_magic.display.results import Listing, Result
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session


@dataclass(frozen=True, repr=False)
class NotifyResult(Listing):
    @property
    def failure(self) -> str | None:
        problems = dict.fromkeys(str(record["problem"]) for record in self.records if record["problem"])
        return f"A notice was not delivered: {' '.join(problems)}" if problems else None


@command(Arguments, role="admin")
def send_test(session: Session, arguments: Arguments) -> Result:
    """Send a test notice to each entry under `notify`."""
    from guzzle_magic.runtime.notifications.delivery import Notification, send

    if not (recipients := session.home.settings.notify):
        raise UsageError(
            "There is nobody to notify.", cure="List webhooks or e-mails under `notify` in conf/guzzle.yml."
        )
    notice = Notification(
        "test", f"Test notice from {session.home.root.name}", "Notices from this home will arrive here."
    )
    records = []
    for number, recipient in enumerate(recipients, 1):
        problem, to = send(recipient, notice), ", ".join(recipient.email.to) if recipient.email else "webhook"
        records.append(
            {"entry": number, "to": to, "status": "FAILED" if problem else "SUCCESS", "problem": problem or ""}
        )
    return NotifyResult(records)


class DeadlineArguments(Arguments):
    environment: str | None = Field(None, description="The environment whose runs count.")


@command(DeadlineArguments, role="operator")
def deadlines(session: Session, arguments: DeadlineArguments) -> Result:
    """Send a notice, once, for each deadline that was missed."""
    from guzzle_magic.runtime.notifications.deadlines import check_deadlines

    environment = arguments.environment or session.defaults.get("environment")
    found = check_deadlines(session.home, session.repository, environment, session.now)
    return NotifyResult([vars(finding) for finding in found], "No deadline is set for this environment.")


def watch_deadlines(session: Session) -> None:
    """Checks the deadlines of every environment. The server calls this each minute."""
    if any(recipient.deadlines for recipient in session.home.settings.notify):
        environments: list[str | None] = [*session.home.files(Folder.ENVIRONMENT)]
        for environment in environments or [None]:
            if failure := deadlines.handler(session, DeadlineArguments(environment=environment)).failure:
                logging.getLogger(__name__).warning("%s", failure)
