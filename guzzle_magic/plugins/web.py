"""What an ingestion job asks of a web service."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from guzzle_magic.config.model import AnyCase, KeyPath, Model
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.plugins.external import Unrendered
from guzzle_magic.plugins.formats import Expectations, Format


class Paging(Model):
    shorthand = "type"

    type: Annotated[Literal["link", "cursor", "page", "offset", "none"], AnyCase] = Field(
        "link", description="How the next page is asked for."
    )
    next_path: str | None = Field(
        None, description="Where an answer holds the next address or cursor. By default, its Link header."
    )
    parameter: str | None = Field(None, description="The query parameter to set. By default, the type's name.")
    start: int | None = Field(None, description="The first page's number or offset. By default, 1 or 0.")
    max_pages: int = Field(10_000, ge=1, description="Fail rather than read more pages than this.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.type == "cursor" and not self.next_path:
            yield ("type",), "This needs next_path, which says where the cursor is."


class Login(Model):
    username: str = Field(description="The user.")
    password: str = Field(description="The password, as a secret reference.")


class WebRequest(Model):
    uri: Unrendered | None = Field(None, description="What to call, below a rest endpoint's URL.")
    http_method: Annotated[Literal["get", "post"], AnyCase] = Field("get", description="The call's method.")
    parameters: dict[str, str] = Field({}, description="The call's query.")
    headers: dict[str, str] = Field({}, description="The call's headers, besides the endpoint's.")
    body: Unrendered | None = Field(None, description="The call's body, as JSON text.")
    basic_authentication: Login | None = Field(None, description="In place of the endpoint's user and password.")
    paging: Paging = Field(Paging.model_construct(), description="By default, Link headers are followed.")
    timeout_seconds: float = Field(300, gt=0, description="How long one page may take.")
    retries: int = Field(5, ge=0, description="Further attempts after a busy answer or a broken connection.")
    retry_interval_seconds: float = Field(5, ge=0, description="The wait where the answer has no Retry-After.")


@dataclass(frozen=True)
class Download:
    request: WebRequest
    parameters: Parameters
    format: Format
    expected: Expectations
    progress: Callable[[str], None]
    """To be called often. It raises once the run is stopped."""
    note: Callable[[str], None]
