"""Keeps passwords that someone wrote into a file out of forms and notebook output."""

from __future__ import annotations

import re
from typing import Any

from guzzle_magic.config.documents import changing_texts
from guzzle_magic.config.secret_fields import PLACEHOLDER, SecretSearch
from guzzle_magic.errors import UsageError
from guzzle_magic.secret_masking import SHORTEST_SECRET


class MaskedValues:
    """A file's values with each secret replaced by a placeholder such as `<hidden-1>`, which `restore` reverses."""

    def __init__(self, document: dict[str, Any], search: SecretSearch) -> None:
        self._secrets: list[str] = []
        self.values = search.replacing(document, self.placeholder)

    def restore(self, values: dict[str, Any]) -> dict[str, Any]:
        return changing_texts(values, lambda _, text: PLACEHOLDER.sub(self._secret, text))

    def scrub(self, message: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            message = message.replace(secret, self.placeholder(secret)) if len(secret) >= SHORTEST_SECRET else message
        return message

    def placeholder(self, secret: str) -> str:
        if secret not in self._secrets:
            self._secrets.append(secret)
        return f"<hidden-{self._secrets.index(secret) + 1}>"

    def _secret(self, stand_in: re.Match[str]) -> str:
        if not 1 <= int(stand_in[1]) <= len(self._secrets):
            raise UsageError(f"{stand_in[0]} stands for nothing in this file.", cure="Write ${env:NAME} in its place.")
        return self._secrets[int(stand_in[1]) - 1]
