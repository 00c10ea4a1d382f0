"""What an ingestion job asks of a web service."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import AnyCase, KeyPath, Model, Names
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.secret_fields import Headers, Secret
from guzzle_magic.config.settings import Unrendered
from guzzle_magic.plugins.formats import Expectations, Format

HEADER_PREFIX = "header:"
"""Starts a path that names one of an answer's headers."""


class Paging(Model):
    shorthand = "type"

    type: Annotated[Literal["link", "cursor", "page", "offset", "none"], AnyCase] = Field(
        "link", description="How the next page is asked for."
    )
    next_path: str | None = Field(
        None, description="Where an answer holds the next address or cursor. By default, its Link header."
    )
    next_is_optional: bool = Field(False, description="The service leaves that out when there is only one page.")
    parameter: str | None = Field(None, description="What takes the cursor or number. By default, the type's name.")
    send_in: Annotated[Literal["query", "body", "header", "path"], AnyCase] | None = Field(
        None, description="Where the parameter goes. By default, where the call has it, or else in the query."
    )
    start: int | None = Field(None, description="The first page's number or offset. By default, found out, or 0.")
    offset_step: int | None = Field(None, ge=1, description="What an offset grows by. By default, a page's records.")
    keep_parameters: Names = Field((), description="Those of the call's query that a next address lacks and needs.")
    has_more_path: str | None = Field(None, description="A flag that is false on the last page.")
    is_last_path: str | None = Field(None, description="A flag that is true on the last page.")
    total_path: str | None = Field(None, description="The number of all records. Fewer fail the job.")
    total_pages_path: str | None = Field(None, description="The number of all pages. Fewer fail the job.")
    end_cursor: str | int | None = Field(None, description="A cursor that stands for the end, such as -1.")
    end_at_empty_page: bool = Field(False, description="An empty page is the last, even if it names another.")
    end_statuses: tuple[int, ...] = Field((404, 416), description="What a page or offset past the end may answer.")
    max_pages: int = Field(10_000, ge=1, description="Fail rather than read more pages than this.")

    asks: ClassVar = {
        "type": Ask("Pages by"),
        "next_path": Ask("Next page is at", up_front="cursor"),
        "parameter": Ask(up_front="cursor page offset"),
    }

    @classmethod
    def traits(cls, draft: dict[str, Any]) -> set[str]:
        return {str(draft.get("type")).lower()}

    @property
    def is_stated(self) -> bool:
        return bool("type" in self.model_fields_set or self.paths)

    @property
    def is_counted(self) -> bool:
        return self.type in ("page", "offset")

    @property
    def paths(self) -> list[str]:
        paths = (self.next_path, self.has_more_path, self.is_last_path, self.total_path, self.total_pages_path)
        return [path for path in paths if path]

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.type == "cursor" and not self.next_path:
            yield ("type",), "This needs next_path, which says where the cursor is."


class Login(Model):
    username: str = Field(description="The user.")
    password: Secret = Field(description="The password, as a secret reference.")


class ClientCredentials(Model):
    token_url: str = Field(pattern="^https?://", description="Where tokens are issued.")
    client_id: str = Field(description="The client.")
    client_secret: Secret = Field(description="Its secret, as a secret reference.")
    scope: str | None = Field(None, description="What the token is for.")
    audience: str | None = Field(None, description="The service that the token is for.")
    parameters: dict[str, str] = Field({}, description="Further fields of the token request, such as resource.")


class WebRequest(Model):
    uri: Unrendered | None = Field(None, description="What to call, below a rest endpoint's URL.")
    http_method: Annotated[Literal["get", "post"], AnyCase] = Field("get", description="The call's method.")
    parameters: dict[str, str] = Field({}, description="The call's query.")
    headers: Headers = Field({}, description="The call's headers, besides the endpoint's.")
    body: Unrendered | None = Field(None, description="The call's body, as JSON text.")
    basic_authentication: Login | None = Field(None, description="In place of the endpoint's user and password.")
    paging: Paging = Field(Paging.model_construct(), description="By default, Link headers are followed.")
    error_path: Names = Field(("error", "errors"), description="Where an answer with status 200 reports an error.")
    timeout_seconds: float = Field(300, gt=0, description="How long one page may take.")
    retries: int = Field(5, ge=0, description="Further attempts after a busy answer or a broken connection.")
    retry_interval_seconds: float = Field(5, ge=0, description="The wait where the answer has no Retry-After.")

    asks: ClassVar = {
        "uri": Ask("Address", only="service"),
        "parameters": Ask("Query parameters", only="service"),
        "paging": Ask(only="service"),
        **dict.fromkeys(("http_method", "headers", "body", "basic_authentication"), rare(only="service")),
        **dict.fromkeys(("error_path", "timeout_seconds", "retries", "retry_interval_seconds"), rare(only="service")),
    }


@dataclass(frozen=True)
class Download:
    request: WebRequest
    parameters: Parameters
    format: Format
    expected: Expectations
    progress: Callable[[str], None]
    """To be called often. It raises once the run is stopped."""
    warn: Callable[[str], None]
