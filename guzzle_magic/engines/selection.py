"""Opens an engine, importing only the one that is wanted."""

from __future__ import annotations

from guzzle_magic.engines.spark.profile import SparkProfile
from guzzle_magic.plugins.engines import Engine

EMBEDDED = "embedded"


def open_engine(timezone: str, profile: SparkProfile | None = None) -> Engine:
    """Spark where there is a profile, and otherwise the embedded engine."""
    if profile is None:
        from guzzle_magic.engines.embedded import database

        database.start_opening()
        from guzzle_magic.engines.embedded.engine import EmbeddedEngine

        return EmbeddedEngine(timezone)
    from guzzle_magic.engines.spark.engine import SparkEngine
    from guzzle_magic.engines.spark.sessions import session_for

    return SparkEngine(session_for(profile), timezone)
