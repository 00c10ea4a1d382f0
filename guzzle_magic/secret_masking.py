"""Keeps resolved secrets out of everything that is shown or stored."""

from __future__ import annotations

import re

MASK = "***"
# Masking shorter values would garble counts and ordinary words, and hide nothing.
SHORTEST_SECRET = 4

_secrets: tuple[str, ...] = ()


def conceal(secret: str) -> None:
    """Registers a secret, so that `redact` masks it for the rest of this process."""
    global _secrets
    if len(secret) >= SHORTEST_SECRET and secret not in _secrets:
        _secrets = tuple(sorted((*_secrets, secret), key=len, reverse=True))


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def redact_any_spelling(text: str) -> str:
    """Also masks a secret that was escaped, percent-encoded or cut, as in translated SQL.

    Its letters and digits survive all that, so they are what is matched. This can mask innocent words too.
    """
    text = redact(text)
    for secret in _secrets:
        words = re.findall(r"[A-Za-z0-9]+", secret)
        if len("".join(words)) >= SHORTEST_SECRET:
            whole = "(?:%[0-9A-F]{2}|[^A-Za-z0-9])++".join(words)
            text = re.sub("|".join([whole, *(word for word in words if len(word) >= SHORTEST_SECRET)]), MASK, text)
    return text
