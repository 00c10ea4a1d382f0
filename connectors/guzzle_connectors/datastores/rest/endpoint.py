"""A web service, to read records from or to send calls to."""

from __future__ import annotations

import json
import re
from typing import ClassVar
from urllib.parse import quote, quote_plus, urlencode

from pydantic import Field

from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.config.secret_fields import Headers
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.plugins.external import MOST_CHARACTERS_SHOWN, Call, Task, TaskRunner
from guzzle_magic.plugins.formats import OpenedFile
from guzzle_magic.plugins.web import ClientCredentials, Download, Login, WebRequest
from guzzle_magic.secret_masking import conceal, redact


class RestEndpoint(TaskRunner):
    """A web service, to read records from or to send calls to."""

    task_keys: ClassVar[tuple[str, ...]] = ("uri", "http_method", "parameters", "headers", "body", "timeout_seconds")

    url: str = Field(pattern="^https?://", description="What every call's address starts with.")
    headers: Headers = Field({}, description="Headers for every call, such as Authorization.")
    basic_authentication: Login | None = Field(None, description="A user and password.")
    oauth2: ClientCredentials | None = Field(None, description="Fetches a bearer token for the calls.")

    def download(self, download: Download) -> OpenedFile:
        from guzzle_connectors.datastores.rest.client import Client, PageRequest, WebService
        from guzzle_connectors.datastores.rest.paging import read_pages

        request, parameters = download.request, download.parameters
        first = PageRequest(address_of(self.url, request, parameters), body_of(request, parameters))
        service = WebService(self.url, self.headers, self.basic_authentication, self.oauth2)
        with Client(service, request, download.progress) as client:
            return read_pages(client, first, download)

    def describe(self, task: Task, parameters: Parameters) -> str:
        address, body = address_of(self.url, task, parameters), body_of(task, parameters)
        return f"{task.http_method.upper()} {address}\n{body}".strip()

    def perform(self, call: Call) -> None:
        from guzzle_connectors.datastores.rest.client import Client, PageRequest, WebService

        task, address = call.task, address_of(self.url, call.task, call.parameters)
        given = task.model_dump(include={"http_method", "headers", "timeout_seconds"}, exclude_none=True)
        request = WebRequest.model_construct(**given, retries=0)
        service = WebService(self.url, self.headers, self.basic_authentication, self.oauth2)
        with Client(service, request, call.still_waiting) as client:
            page = client.send(
                PageRequest(address, body_of(task, call.parameters)), enough_bytes=4 * MOST_CHARACTERS_SHOWN
            )
        call.show_output(
            f"{page.status}\n{redact(page.content.decode(errors='replace'))[: MOST_CHARACTERS_SHOWN // 2]}"
        )
        if not page.is_success:
            raise GuzzleError(f"The service answered {page.status}.", where=address)


_JSON_STRING = re.compile(r'("(?:\$\{[^{}]*\}|[^"\\]|\\.)*")')
_JSON_SCALAR = re.compile(r"-?\d+(\.\d+)?|true|false|null")


def address_of(url: str, task: Task | WebRequest, parameters: Parameters) -> str:
    """The call's URL, with its parameters escaped."""

    def as_segment(reference: str, value: ParameterValue) -> str:
        if not value.is_trusted and value.text in (".", ".."):
            raise ConfigError(f"Parameter '{reference}' leads the address out of its path.")
        return _masked_alike(value.text, quote(value.text, safe="/" if value.is_trusted else ""))

    uri = parameters.substitute(task.uri or "", as_segment)
    if re.match(r"https?://", uri):
        raise ConfigError(f"The uri '{uri}' is a whole address.", cure="Give what follows the endpoint's url.")
    address = f"{url.rstrip('/')}/{uri.lstrip('/')}" if uri else url
    for value in task.parameters.values():
        _masked_alike(value, quote_plus(value))
    query = urlencode(task.parameters)
    return f"{address}{'&' if '?' in address else '?'}{query}" if query else address


def body_of(task: Task | WebRequest, parameters: Parameters) -> str:
    """The call's JSON body, with its parameters escaped."""

    def in_string(reference: str, value: ParameterValue) -> str:
        return _masked_alike(value.text, json.dumps(value.text)[1:-1])

    def bare(reference: str, value: ParameterValue) -> str:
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
