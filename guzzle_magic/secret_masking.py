"""Keeps resolved secrets out of everything that is shown or stored."""

from __future__ import annotations

MASK = "***"
# Masking shorter values would garble counts and ordinary words, and hide nothing.
SHORTEST_SECRET = 4

_secrets: tuple[str, ...] = ()


def conceal(secret: str) -> None:
    global _secrets
    if len(secret) >= SHORTEST_SECRET and secret not in _secrets:
        _secrets = tuple(sorted((*_secrets, secret), key=len, reverse=True))


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text
