"""The API's tokens, of which only hashes are kept."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import datetime

from guzzle_magic.errors import UsageError, nearest
from guzzle_magic.repository.backend import Put, StorePart, Where, equal
from guzzle_magic.repository.records import utc_now

_IS_VALID = Where("revoked IS NULL")


@dataclass(frozen=True)
class Token:
    hash: str
    name: str
    role: str
    created_by: str
    created: datetime
    revoked: datetime | None = None


class Tokens(StorePart):
    def create(self, name: str, role: str, created_by: str) -> str:
        """Returns the token's text. Only its hash is stored."""
        text = f"guzzle_{secrets.token_hex(32)}"
        with self._locks.hold("tokens", lambda: None):
            if name in self._valid():
                raise UsageError(
                    f"There is already a token '{name}'.", cure=f"Choose another name, or `token revoke {name}`."
                )
            self._write(Put("api_token", [vars(Token(_hash(text), name, role, created_by, utc_now()))]))
        return text

    def revoke(self, name: str) -> None:
        if name not in (valid := self._valid()):
            raise UsageError(f"There is no valid token '{name}'.", cure=nearest(name, valid))
        self._write(Put("api_token", [vars(replace(valid[name], revoked=utc_now()))]))

    def find(self, text: str) -> Token | None:
        """None for an unknown or revoked token."""
        return next(iter(self.listed(equal(hash=_hash(text)), _IS_VALID)), None)

    def listed(self, *conditions: Where) -> list[Token]:
        return [Token(**row) for row in self._rows("api_token", *conditions, order="created")]

    def _valid(self) -> dict[str, Token]:
        return {token.name: token for token in self.listed(_IS_VALID)}


def _hash(text: str) -> str:
    """256 random bits cannot be guessed, so they need neither salt nor a slow hash."""
    return hashlib.sha256(text.encode()).hexdigest()
