"""A web service, to read records from or to send calls to."""

from __future__ import annotations

from typing import ClassVar

from pydantic import Field

from guzzle_connectors.datastores.rest.templates import address_of, body_of
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.secret_fields import Headers
from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.external import MOST_CHARACTERS_SHOWN, Call, Task, TaskRunner
from guzzle_magic.plugins.formats import OpenedFile
from guzzle_magic.plugins.web import ClientCredentials, Download, Login, WebRequest
from guzzle_magic.secret_masking import redact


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
