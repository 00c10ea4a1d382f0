"""A web service, as a place to send calls."""

from __future__ import annotations

import json
import re
from concurrent.futures import ThreadPoolExecutor, wait
from typing import ClassVar
from urllib.parse import quote, quote_plus, urlencode

from pydantic import Field

from guzzle_magic.config.model import Model
from guzzle_magic.config.parameters import Parameters, Text
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.plugins.external import MOST_CHARACTERS_SHOWN, Call, Task, TaskRunner
from guzzle_magic.redaction import conceal, redact

DEFAULT_TIMEOUT_SECONDS = 300
POLL_SECONDS = 0.2
_JSON_STRING = re.compile(r'("(?:\$\{[^{}]*\}|[^"\\]|\\.)*")')
_JSON_SCALAR = re.compile(r"-?\d+(\.\d+)?|true|false|null")


class BasicAuthentication(Model):
    username: str = Field(description="The user.")
    password: str = Field(description="The password, as a secret reference.")


class RestService(TaskRunner):
    """A web service. A call succeeds if the answer's status is 2xx."""

    task_keys: ClassVar[tuple[str, ...]] = ("uri", "http_method", "parameters", "headers", "body", "timeout_seconds")

    url: str = Field(pattern="^https?://", description="What every call's address starts with.")
    headers: dict[str, str] = Field({}, description="Headers for every call, such as Authorization.")
    basic_authentication: BasicAuthentication | None = Field(None, description="A user and password.")

    def describe(self, task: Task, parameters: Parameters) -> str:
        return f"{task.http_method.upper()} {self._address(task, parameters)}\n{_body(task, parameters)}".strip()

    def perform(self, call: Call) -> None:
        # The call gets a thread, so that stopping the run need not wait for the service.
        pool = ThreadPoolExecutor(1)
        answer = pool.submit(self._send, call.task, call.parameters)
        pool.shutdown(wait=False)
        while not wait([answer], POLL_SECONDS).done:
            call.still_waiting("waiting for the answer")
        status, text = answer.result()
        call.show_output(f"{status}\n{redact(text)[: MOST_CHARACTERS_SHOWN // 2]}")
        if not status.startswith("2"):
            raise GuzzleError(f"The service answered {status}.", where=self._address(call.task, call.parameters))

    def _send(self, task: Task, parameters: Parameters) -> tuple[str, str]:
        import requests

        address, body, user = self._address(task, parameters), _body(task, parameters), self.basic_authentication
        try:
            with requests.request(
                task.http_method,
                address,
                data=body.encode() or None,
                headers=({"Content-Type": "application/json"} if body else {}) | self.headers | task.headers,
                auth=requests.auth.HTTPBasicAuth(user.username.encode(), user.password.encode()) if user else None,
                timeout=task.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
                allow_redirects=False,  # They would carry the endpoint's headers to another host.
                stream=True,
            ) as response:
                start = next(response.iter_content(4 * MOST_CHARACTERS_SHOWN), b"")
                return f"{response.status_code} {response.reason}", start.decode(errors="replace")
        except (requests.exceptions.InvalidHeader, UnicodeError):
            raise ConfigError("A header holds a line break or a character that HTTP forbids.") from None
        except requests.RequestException as error:
            raise GuzzleError(f"The call failed: {error}", where=address) from None

    def _address(self, task: Task, parameters: Parameters) -> str:
        def as_segment(reference: str, value: Text) -> str:
            if not value.is_trusted and value.text in (".", ".."):
                raise ConfigError(f"Parameter '{reference}' leads the address out of its path.")
            return _masked_alike(value.text, quote(value.text, safe="/" if value.is_trusted else ""))

        uri = parameters.substitute(task.uri or "", as_segment)
        if re.match(r"https?://", uri):
            raise ConfigError(f"The uri '{uri}' is a whole address.", cure="Give what follows the endpoint's url.")
        address = f"{self.url.rstrip('/')}/{uri.lstrip('/')}" if uri else self.url
        for value in task.parameters.values():
            _masked_alike(value, quote_plus(value))
        query = urlencode(task.parameters)
        return f"{address}{'&' if '?' in address else '?'}{query}" if query else address


def _body(task: Task, parameters: Parameters) -> str:
    def in_string(reference: str, value: Text) -> str:
        return _masked_alike(value.text, json.dumps(value.text)[1:-1])

    def bare(reference: str, value: Text) -> str:
        if value.is_trusted or _JSON_SCALAR.fullmatch(value.text):
            return value.text
        raise ConfigError(
            f"Parameter '{reference}' is written into JSON as it is, so it must be a number, true, false or null.",
            cure=f'For text, put it in quotes: "${{{reference}}}".',
        )

    parts = _JSON_STRING.split(task.body or "")
    return "".join(parameters.substitute(part, in_string if n % 2 else bare) for n, part in enumerate(parts))


def _masked_alike(text: str, encoded: str) -> str:
    """An encoded secret is still a secret."""
    if redact(text) != text:
        conceal(encoded)
    return encoded
