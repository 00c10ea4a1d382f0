"""The actions that tell another system: an HTTP call, a Slack message and a Pub/Sub message."""

from __future__ import annotations

import base64
import json
import os
import re
from contextlib import nullcontext
from html import escape
from typing import Any

from guzzle_magic.config.secret_fields import shown_url
from guzzle_magic.config.secrets import reveal
from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.google import Google, explaining
from guzzle_magic.tail.rules import ActionRequest
from guzzle_magic.tail.variables import RuleVariables

TIMEOUT_SECONDS = 60
LONGEST_SLACK_BODY = 30_000


def call(google: Google, request: ActionRequest, variables: RuleVariables, body_from_file: str) -> str:
    body = _text(body_from_file or request.body, variables)
    method = request.method or ("POST" if body else "GET")
    headers = {"Content-Type": "application/json"} if body.startswith(("{", "[")) else {}
    session = google.session(request.scopes) if request.auth else None
    url = variables.in_url(_with_secrets(request.url))
    return str(_send(method, url, session, data=body.encode() or None, headers=headers).text)


def notify(request: ActionRequest, variables: RuleVariables) -> None:
    token = _with_secrets(next(iter(request.credentials.values()), "${env:SLACK_BOT_TOKEN}"))
    title, message, body = (
        escape(_text(part, variables), quote=False) for part in (request.title, request.message, request.body)
    )
    lines = (title and f"*{title}*", message, body and f"{request.filename}```{body[:LONGEST_SLACK_BODY]}```")
    url = f"{os.environ.get('SLACK_API_URL', 'https://slack.com/api').rstrip('/')}/chat.postMessage"
    for channel in request.channels:
        post = {"channel": channel, "text": "\n".join(filter(None, lines))}
        post |= {"username": request.from_} if request.from_ else {}
        answer = _send("POST", url, json=post, headers={"Authorization": f"Bearer {token}"}).text
        if not re.search(r'"ok": ?true', answer):  # Slack refuses with status 200.
            raise GuzzleError(f"Slack refused the message: {answer[:200]}", where=channel)


def push(google: Google, request: ActionRequest, variables: RuleVariables) -> None:
    topic = variables.in_url(request.topic)
    if not topic.startswith("projects/"):
        topic = f"projects/{variables.in_url(request.project_id) or google.project}/topics/{topic}"
    data = base64.b64encode(_text(request.message or request.data, variables).encode()).decode()
    emulator = os.environ.get("PUBSUB_EMULATOR_HOST")
    url = f"{f'http://{emulator}' if emulator else 'https://pubsub.googleapis.com'}/v1/{topic}:publish"
    message = {"data": data, "attributes": variables.in_data(request.attributes)}
    _send("POST", url, None if emulator else google.session(), json={"messages": [message]})


def _text(content: Any, variables: RuleVariables) -> str:
    if isinstance(content, str) and content.lstrip().startswith(("{", "[")):
        return variables.in_json(content.lstrip())
    filled = variables.in_data(content or "")
    return filled if isinstance(filled, str) else json.dumps(filled)


def _with_secrets(text: str) -> str:
    return re.sub(r"\$\{((?:env|secret):[^}]*)\}", lambda reference: reveal(reference[1]), text)


def _send(method: str, url: str, session: Any = None, **options: Any) -> Any:
    import requests

    where = shown_url(url)
    with explaining() if session else nullcontext():
        try:
            answer = (session or requests).request(method, url, timeout=TIMEOUT_SECONDS, **options)
        except requests.RequestException as error:
            raise GuzzleError(f"The call failed: {type(error).__name__}.", where=where) from error
    if not answer.ok:
        raise GuzzleError(f"The service answered {answer.status_code}: {answer.text[:200]}", where=where)
    return answer
