"""A web service, as a source too."""

from __future__ import annotations

from pydantic import Field

from guzzle_connectors.datastores.rest import RestService, _body
from guzzle_magic.config.model import Model
from guzzle_magic.plugins.external import Task
from guzzle_magic.plugins.formats import OpenedFile
from guzzle_magic.plugins.web import Download


class ClientCredentials(Model):
    token_url: str = Field(pattern="^https?://", description="Where tokens are issued.")
    client_id: str = Field(description="The client.")
    client_secret: str = Field(description="Its secret, as a secret reference.")
    scope: str | None = Field(None, description="What the token is for.")


class RestEndpoint(RestService):
    """A web service, to read records from or to send calls to."""

    oauth2: ClientCredentials | None = Field(None, description="Fetches the bearer token for a source's calls.")

    def download(self, download: Download) -> OpenedFile:
        from guzzle_connectors.datastores.rest_client import Client
        from guzzle_connectors.datastores.rest_paging import read_pages

        request, parameters = download.request, download.parameters
        task = Task.model_construct(uri=request.uri, parameters=request.parameters, body=request.body)
        with Client(self, download, _body(task, parameters)) as client:
            return read_pages(client, self._address(task, parameters), download)
