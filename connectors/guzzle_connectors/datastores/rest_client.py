"""Fetches one page from a web service: signs in, retries, and keeps credentials at their own host."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from guzzle_magic.config.secrets import shown_url
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.web import WebRequest
from guzzle_magic.redaction import conceal, redact

if TYPE_CHECKING:
    from guzzle_connectors.datastores.rest import RestEndpoint

POLL_SECONDS = 0.2
BUSY = {408, 429, 500, 502, 503, 504}
MOST_REDIRECTS = 10
LONGEST_WAIT_SECONDS = 900
MOST_PAGE_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Page:
    url: str
    response: requests.Response
    content: bytes

    @property
    def status(self) -> str:
        return f"{self.response.status_code} {self.response.reason}"

    @property
    def is_success(self) -> bool:
        return 200 <= self.response.status_code < 300


class Client(AbstractContextManager["Client"]):
    def __init__(self, endpoint: RestEndpoint, request: WebRequest, body: str, progress: Callable[[str], None]) -> None:
        self._endpoint, self._request, self._progress = endpoint, request, progress
        self._body, self._session = body.encode(), requests.Session()
        # Calls get a thread, so that stopping the run need not wait for the service.
        self._pool = ThreadPoolExecutor(1)
        self._token: str | None = None

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(wait=False)
        self._session.close()

    def page(self, url: str) -> Page:
        page = self._retrying(url, lambda: self._following(url))
        if page.response.status_code == 401 and self._token:
            self._token = None  # It may have expired during a long read.
            page = self._retrying(url, lambda: self._following(url))
        return _successful(page)

    def send(self, url: str, enough_bytes: int) -> Page:
        """A call whose answer is only shown. It follows no redirect."""
        options = self._own_options(self._body)
        return self._retrying(url, lambda: self._call(self._request.http_method, url, options, enough_bytes))

    def _retrying(self, url: str, call: Callable[[], Page]) -> Page:
        for attempts_left in reversed(range(self._request.retries + 1)):
            seconds = self._request.retry_interval_seconds
            try:
                page = call()
            except (requests.exceptions.InvalidHeader, UnicodeError):
                raise ConfigError("A header holds a line break or a character that HTTP forbids.") from None
            except requests.RequestException as error:
                if not attempts_left or isinstance(error, ValueError | requests.exceptions.SSLError):
                    raise DataError(f"The call failed: {error}", where=shown_url(url)) from None
            else:
                if page.response.status_code not in BUSY or not attempts_left:
                    break
                seconds = _retry_after(page, seconds)
            until = time.monotonic() + seconds
            while (left := until - time.monotonic()) > 0:
                self._progress("waiting to try again")
                time.sleep(min(left, POLL_SECONDS))
        return page

    def _following(self, url: str) -> Page:
        method, body = self._request.http_method, self._body
        for _ in range(MOST_REDIRECTS):
            options = self._own_options(body) if _origin(url) == _origin(self._endpoint.url) else {}
            page = self._call(method if options else "get", url, options)
            if not page.response.is_redirect:
                return page
            if page.response.status_code == 303:
                method, body = "get", b""
            url = urljoin(url, page.response.headers["Location"])
        raise DataError(f"The service redirects more than {MOST_REDIRECTS} times.", where=shown_url(url))

    def _own_options(self, body: bytes) -> dict[str, Any]:
        """All that may hold a secret, and so goes to the endpoint's own scheme, host and port alone."""
        endpoint, request = self._endpoint, self._request
        headers = ({"Content-Type": "application/json"} if body else {}) | endpoint.headers | request.headers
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
        form = {"grant_type": "client_credentials", **client.model_dump(exclude={"token_url"}, exclude_none=True)}
        page = _successful(
            self._retrying(client.token_url, lambda: self._call("post", client.token_url, {"data": form}))
        )
        try:
            conceal(token := str(json.loads(page.content)["access_token"]))
        except (ValueError, KeyError, TypeError):
            raise DataError("The answer holds no access_token.", where=shown_url(page.url)) from None
        return token

    def _call(self, method: str, url: str, options: dict[str, Any], enough_bytes: float = inf) -> Page:
        seconds = self._request.timeout_seconds
        deadline = time.monotonic() + seconds

        def fetch() -> Page:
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
                return Page(url, response, bytes(content))

        answer = self._pool.submit(fetch)
        while not wait([answer], POLL_SECONDS).done:
            self._progress("waiting for the service")
        return answer.result()


def _successful(page: Page) -> Page:
    if not page.is_success:
        start = " ".join(redact(page.content[:4000].decode(errors="replace")).split())[:300]
        cure = "Check the endpoint's credentials." if page.response.status_code in (401, 403) else ""
        raise DataError(f"The service answered {page.status}: {start}", where=shown_url(page.url), cure=cure)
    return page


def _retry_after(page: Page, otherwise: float) -> float:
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
