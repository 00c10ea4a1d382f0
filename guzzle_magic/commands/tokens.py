"""Making, listing and revoking the API's tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.display.blocks import Block, Code, Paragraph
from guzzle_magic.display.results import Listing, Message, Result
from guzzle_magic.runtime.session import Role, Session

if TYPE_CHECKING:
    from guzzle_magic.repository.tokens import Tokens


def _token_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise ValueError("Use up to 100 letters, digits and . _ @ + -, as in a user's name.")
    return name


def _role_name(value: object) -> str:
    return str(value).lower().removeprefix("role_")


class TokenArguments(Arguments):
    positional = ("name",)

    name: Annotated[str, AfterValidator(_token_name)] = Field(description="Who uses it. Their runs record this.")


class CreateArguments(TokenArguments):
    role: Annotated[Role, BeforeValidator(_role_name)] = Field(description="reader, operator, contributor or admin.")


@dataclass(frozen=True, repr=False)
class NewToken(Result):
    name: str
    role: str
    token: str

    def blocks(self) -> Iterable[Block]:
        yield Paragraph(f"The {self.role} token '{self.name}'. Copy it now: it cannot be shown again.")
        yield Code(self.token)


@command(CreateArguments, role="admin")
def create(session: Session, arguments: CreateArguments) -> Result:
    """Make a token for the REST API, and show it once."""
    name, role = arguments.name, str(arguments.role)
    return NewToken(name, role, _tokens(session).create(name, role, session.caller.name))


@command(Arguments, role="admin")
def list_tokens(session: Session, arguments: Arguments) -> Result:
    """List the API's tokens, revoked ones included."""
    records = [
        {
            **{key: getattr(token, key) for key in ("name", "role", "created_by")},
            "created": token.created.replace(microsecond=0),
            "revoked": token.revoked and token.revoked.replace(microsecond=0),
        }
        for token in _tokens(session).listed()
    ]
    return Listing(records, "There is no token yet. `token create NAME role=operator` makes one.")


@command(TokenArguments, role="admin")
def revoke(session: Session, arguments: TokenArguments) -> Result:
    """Revoke a token. Every server refuses it from its next call."""
    _tokens(session).revoke(arguments.name)
    return Message(f"The token '{arguments.name}' is revoked.")


def _tokens(session: Session) -> Tokens:
    from guzzle_magic.repository.tokens import Tokens

    return session.repository.part(Tokens)
