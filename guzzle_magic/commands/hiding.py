"""Keeps passwords that someone wrote into a file out of forms and notebook output."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from guzzle_magic.errors import UsageError
from guzzle_magic.redaction import SHORTEST_SECRET

_SECRET_WORD = (
    r"(?:password|passwd|pwd|secret|token|credentials?|authorization|(?:api|access|account|private)[._-]?key)"
)
_SECRET_KEY = re.compile(rf"(?i)(?:^|[._-]|(?<=[a-z])(?-i:(?=[A-Z]))){_SECRET_WORD}(?:$|\.|[._-]?key$)")
_SECRET_IN_TEXT = re.compile(rf"(?i)(://[^/\s:@]*:)([^\s/]+)(?=@)|([;?&]\w*(?:{_SECRET_WORD}|sig)=)([^;&\s]+)")
_STAND_IN = re.compile(r"<hidden-(\d+)>")
EXAMPLE_REFERENCE = "${env:PASSWORD}"


def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.search(key))


def with_references(value: Any) -> Any:
    """The value with a reference wherever a secret is written out."""
    return _replacing_secrets(value, lambda secret: secret if _STAND_IN.fullmatch(secret) else EXAMPLE_REFERENCE)


class Hidden:
    """A file's values with each secret replaced by a numbered stand-in, and the way back."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._secrets: list[str] = []
        self.values = _replacing_secrets(document, self._stand_in)

    def restore(self, values: dict[str, Any]) -> dict[str, Any]:
        return _mapped(values, lambda _, text: _STAND_IN.sub(self._secret, text))

    def scrub(self, message: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            message = message.replace(secret, self._stand_in(secret)) if len(secret) >= SHORTEST_SECRET else message
        return message

    def _stand_in(self, secret: str) -> str:
        if secret not in self._secrets:
            self._secrets.append(secret)
        return f"<hidden-{self._secrets.index(secret) + 1}>"

    def _secret(self, stand_in: re.Match[str]) -> str:
        if not 1 <= int(stand_in[1]) <= len(self._secrets):
            raise UsageError(f"{stand_in[0]} stands for nothing in this file.", cure="Write ${env:NAME} in its place.")
        return self._secrets[int(stand_in[1]) - 1]


def _replacing_secrets(value: Any, replace: Callable[[str], str]) -> Any:
    def unless_reference(secret: str) -> str:
        return secret if not secret or ("${" in secret and secret.endswith("}")) else replace(secret)

    def change(key: str, text: str) -> str:
        if is_secret_key(key):
            return unless_reference(text)
        return _SECRET_IN_TEXT.sub(lambda m: (m[1] or m[3]) + unless_reference(m[2] or m[4]), text)

    return _mapped(value, change)


def _mapped(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _mapped(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change, key) for item in value]
    return value and change(key, str(value))
