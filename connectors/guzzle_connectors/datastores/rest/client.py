"""Fetches one page from a web service: signs in, retries, and keeps credentials at their own host."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urljoin, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from guzzle_magic.config.secret_fields import shown_url
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.web import ClientCredentials, Login, WebRequest
from guzzle_magic.secret_masking import conceal, redact

POLL_SECONDS = 0.2
BUSY = {408, 429, 500, 502, 503, 504}
MOST_REDIRECTS = 10
LONGEST_WAIT_SECONDS = 900
MOST_PAGE_BYTES = 500 * 10**6


class WebService(NamedTuple):
    """The endpoint's address and credentials."""

    url: str
    headers: dict[str, str]
    basic_authentication: Login | None
    oauth2: ClientCredentials | None


@dataclass(frozen=True)
class PageRequest:
    url: str
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HttpPage:
    url: str
    response: requests.Response
    content: bytes

    @property
    def status(self) -> str:
        return f"{self.response.status_code} {self.response.reason}"

    @property
    def is_success(self) -> bool:
        return 200 <= self.response.status_code < 300

    @property
    def is_refusal(self) -> bool:
        """The service will not take this call, however often it is tried."""
        return 400 <= self.response.status_code < 500 and self.response.status_code not in BUSY

    @property
    def start(self) -> str:
        """The first words of the content, for a message."""
        return " ".join(redact(self.content[:4000].decode(errors="replace")).split())[:300]

    def raise_for_status(self) -> None:
        if not self.is_success:
            cure = "Check the endpoint's credentials." if self.response.status_code in (401, 403) else ""
            raise DataError(f"The service answered {self.status}: {self.start}", where=shown_url(self.url), cure=cure)


class Client(AbstractContextManager["Client"]):
    def __init__(self, endpoint: WebService, request: WebRequest, progress: Callable[[str], None]) -> None:
        self._endpoint, self._request, self._progress = endpoint, request, progress
        self._session = requests.Session()
        # Calls get a thread, so that stopping the run need not wait for the service.
        self._pool = ThreadPoolExecutor(1)
        self._token: str | None = None

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(wait=False)
        self._session.close()

    def page(self, asked: PageRequest) -> HttpPage:
        """The answer, whatever its status."""
        page = self._retrying(asked.url, lambda: self._following(asked))
        if page.response.status_code == 401 and self._token:
            self._token = None  # It may have expired during a long read.
            page = self._retrying(asked.url, lambda: self._following(asked))
        return page

    def send(self, asked: PageRequest, enough_bytes: int) -> HttpPage:
        """A call whose answer is only shown. It follows no redirect."""
        url, options = asked.url, self._own_options(asked)
        return self._retrying(url, lambda: self._call(self._request.http_method, url, options, enough_bytes))

    def _retrying(self, url: str, call: Callable[[], HttpPage]) -> HttpPage:
        for attempts_left in reversed(range(self._request.retries + 1)):
            seconds = self._request.retry_interval_seconds
            try:
                page = call()
            except (requests.exceptions.InvalidHeader, UnicodeError) as error:
                # The cause is dropped, since it quotes the header, which may be a secret.
                raise ConfigError("A header holds a line break or a character that HTTP forbids.") from error
            except requests.RequestException as error:
                if not attempts_left or isinstance(error, ValueError | requests.exceptions.SSLError):
                    raise DataError(f"The call failed: {error}", where=shown_url(url)) from error
            else:
                if page.response.status_code not in BUSY or not attempts_left:
                    break
                seconds = _retry_after(page, seconds)
            until = time.monotonic() + seconds
            while (left := until - time.monotonic()) > 0:
                self._progress("waiting to try again")
                time.sleep(min(left, POLL_SECONDS))
        return page

    def _following(self, asked: PageRequest) -> HttpPage:
        method, url = self._request.http_method, asked.url
        for _ in range(MOST_REDIRECTS):
            options = self._own_options(asked) if _origin(url) == _origin(self._endpoint.url) else {}
            page = self._call(method if options else "get", url, options)
            if not page.response.is_redirect:
                return page
            if page.response.status_code == 303:
                method, asked = "get", replace(asked, body="")
            url = urljoin(url, page.response.headers["Location"])
        raise DataError(f"The service redirects more than {MOST_REDIRECTS} times.", where=shown_url(url))

    def _own_options(self, asked: PageRequest) -> dict[str, Any]:
        """The headers, body and login. They may hold secrets, so they go only to the endpoint's own origin."""
        endpoint, request, body = self._endpoint, self._request, asked.body.encode()
        headers = ({"Content-Type": "application/json"} if body else {}) | endpoint.headers | request.headers
        headers |= asked.headers
        if endpoint.oauth2:
            self._token = self._token or self._new_token()
            headers["Authorization"] = f"Bearer {self._token}"
        user = request.basic_authentication or endpoint.basic_authentication
        return {
            "headers": headers,
            "data": body or None,
            "auth": user and (user.username.encode(), user.password.encode()),
        }

    def _new_token(self) -> str:
        client = self._endpoint.oauth2
        assert client
        refusals = []
        for options in _token_requests(client):
            page = self._retrying(client.token_url, partial(self._call, "post", client.token_url, options))
            if not page.is_refusal:
                break
            refusals.append(f"{page.status}: {page.start}")
        else:
            what = f"The service answered {'; and to Basic authentication, '.join(dict.fromkeys(refusals))}"
            raise DataError(what, where=shown_url(client.token_url), cure="Check the endpoint's oauth2.")
        page.raise_for_status()
        try:
            conceal(token := str(json.loads(page.content)["access_token"]))
        except (ValueError, KeyError, TypeError) as error:
            raise DataError("The answer holds no access_token.", where=shown_url(page.url)) from error
        return token

    def _call(self, method: str, url: str, options: dict[str, Any], enough_bytes: float = inf) -> HttpPage:
        seconds = self._request.timeout_seconds
        deadline = time.monotonic() + seconds

        def fetch() -> HttpPage:
            with self._session.request(
                method, url, timeout=seconds, allow_redirects=False, stream=True, **options
            ) as response:
                content = bytearray()
                for chunk in response.iter_content(2**16):
                    content += chunk
                    if len(content) >= enough_bytes:
                        break
                    if time.monotonic() > deadline:
                        raise requests.Timeout(f"the page took longer than {seconds:g} s.")
                    if len(content) > MOST_PAGE_BYTES:
                        raise DataError(
                            "A page is larger than 500 MB.", where=shown_url(url), cure="Ask for smaller pages."
                        )
                return HttpPage(url, response, bytes(content))

        answer = self._pool.submit(fetch)
        while not wait([answer], POLL_SECONDS).done:
            self._progress("waiting for the service")
        return answer.result()


def _token_requests(client: ClientCredentials) -> list[dict[str, Any]]:
    """Each way of presenting the client that RFC 6749 allows. Servers take one or the other."""
    credentials = {"client_id": client.client_id, "client_secret": client.client_secret}
    grant = {"grant_type": "client_credentials"}
    wishes = client.model_dump(include={"scope", "audience"}, exclude_none=True) | client.parameters
    # The standard has the two parts form-encoded, but not every server decodes them.
    logins = dict.fromkeys(tuple(spell(part).encode() for part in credentials.values()) for spell in (quote_plus, str))
    return [{"data": grant | credentials | wishes}, *({"data": grant | wishes, "auth": login} for login in logins)]


def _retry_after(page: HttpPage, otherwise: float) -> float:
    try:
        seconds = Retry().parse_retry_after(page.response.headers["Retry-After"])
    except (KeyError, InvalidHeader):
        return otherwise
    if seconds > LONGEST_WAIT_SECONDS:
        what = f"The service asks for a wait of {seconds:,.0f} s."
        raise DataError(what, where=shown_url(page.url), cure="Run again later.")
    return seconds


def _origin(url: str) -> tuple[str, str]:
    """Read from the address as it will be sent, so that no spelling can pass for another host."""
    parts = urlsplit(requests.Request("get", url).prepare().url or "")
    return parts.scheme, parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
