"""Sends a notification by webhook or e-mail."""

from __future__ import annotations

import smtplib
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from html import escape
from urllib.parse import urlsplit

from guzzle_magic.config.parameters import Layer, Parameters
from guzzle_magic.config.settings import Email, Recipient, Webhook
from guzzle_magic.errors import GuzzleError
from guzzle_magic.secret_masking import redact

TIMEOUT_SECONDS = 10
_TEAMS_HOSTS = (".logic.azure.com", ".logic.azure.us", ".api.powerplatform.com")
_resolved = Parameters([Layer("conf/guzzle.yml", {})]).substitute


@dataclass(frozen=True)
class Notification:
    event: str
    subject: str
    text: str
    facts: Mapping[str, object] = field(default_factory=dict)


def send(recipient: Recipient, notice: Notification) -> str | None:
    """Returns None, or why delivery failed. A library's message is left out, as it may quote a secret URL."""
    try:
        if recipient.webhook:
            _post(recipient.webhook, notice)
        elif recipient.email:
            _mail(recipient.email, notice)
    except GuzzleError as error:
        return str(error)
    except smtplib.SMTPResponseException as error:
        return f"The mail server answered {error.smtp_code} ({type(error).__name__})."
    except (OSError, ValueError) as error:
        return f"{type(error).__name__}."
    return None


def _post(webhook: Webhook, notice: Notification) -> None:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    url = _resolved(webhook.url)
    retry = Retry(
        total=2,
        backoff_factor=0.5,
        allowed_methods=None,
        status_forcelist=(429, 500, 502, 503, 504),
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        answer = session.post(
            url,
            json=payload(webhook, url, notice),
            headers={name: _resolved(value) for name, value in webhook.headers.items()},
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
        )
    if answer.status_code // 100 != 2:
        raise GuzzleError(f"The webhook answered {answer.status_code}.")


def payload(webhook: Webhook, url: str, notice: Notification) -> dict[str, object]:
    text = redact(f"{notice.subject}\n{notice.text}")
    # Chat services read <...> as a mention or a link.
    fields = {"text": escape(text, quote=False), "event": notice.event, **notice.facts}
    is_teams = (urlsplit(url).hostname or "").endswith(_TEAMS_HOSTS) if webhook.teams is None else webhook.teams
    return fields | _teams_message(text) if is_teams else fields


def _teams_message(text: str) -> dict[str, object]:
    """Teams accepts any body but posts only Adaptive Cards. A TextRun, unlike a TextBlock, is not read as Markdown."""
    runs = (
        {"type": "TextRun", "text": line, "weight": "Default" if number else "Bolder"}
        for number, line in enumerate(filter(None, text.splitlines()))
    )
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _mail(email: Email, notice: Notification) -> None:
    message = EmailMessage()
    message["From"], message["To"] = email.sender, ", ".join(email.to)
    message["Subject"] = " ".join(redact(notice.subject).split())
    message["Date"], message["Message-ID"] = formatdate(usegmt=True), make_msgid(domain="guzzle-magic")
    message.set_content(redact(notice.text))
    host, tls = _resolved(email.host), ssl.create_default_context()
    if email.security == "tls":
        server: smtplib.SMTP = smtplib.SMTP_SSL(host, email.port or 465, timeout=TIMEOUT_SECONDS, context=tls)
    else:
        port = email.port or (587 if email.security == "starttls" else 25)
        server = smtplib.SMTP(host, port, timeout=TIMEOUT_SECONDS)
    with server:
        if email.security == "starttls":
            server.starttls(context=tls)
        if email.username:
            server.login(_resolved(email.username), _resolved(email.password or ""))
        if refused := server.send_message(message):
            raise GuzzleError(f"The mail server refused {', '.join(refused)}.")
