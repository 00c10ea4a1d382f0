"""Chooses the engine for a piece of work."""

from __future__ import annotations

from guzzle_magic.plugins.engines import Engine

EMBEDDED = "embedded"


def open_engine(timezone: str) -> Engine:
    from guzzle_magic.engines.embedded.engine import EmbeddedEngine

    return EmbeddedEngine(timezone)
