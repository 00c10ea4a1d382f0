"""Applies the settings that results depend on to a shared session, and restores the user's after the run."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

# Serverless hides these settings.
_WHERE_ALLOWED = {
    "spark.sql.sources.default": "delta",
    "spark.sql.sources.partitionOverwriteMode": "STATIC",
    # The checks make long methods, which the JVM would interpret rather than compile.
    "spark.sql.codegen.hugeMethodLimit": "8000",
}
_changing = threading.Condition()


@dataclass
class _Override:
    timezone: str
    runs: int = 0
    originals: dict[str, str] = field(default_factory=dict)


_overrides: dict[int, _Override] = {}


@contextmanager
def settings_for_run(spark: Any, timezone: str) -> Iterator[None]:
    key = id(spark)
    with _changing:
        # Runs in different time zones cannot share a session at the same moment.
        _changing.wait_for(lambda: key not in _overrides or _overrides[key].timezone == timezone)
        override = _overrides[key] = _overrides.get(key) or _Override(timezone, originals=_apply(spark, timezone))
        override.runs += 1
    try:
        yield
    finally:
        with _changing:
            override.runs -= 1
            if not override.runs:
                del _overrides[key]
                _changing.notify_all()
                for name, value in override.originals.items():
                    spark.conf.set(name, value)


def _apply(spark: Any, timezone: str) -> dict[str, str]:
    originals = {}

    def change(name: str, value: str) -> None:
        if (original := spark.conf.get(name)) != value:
            spark.conf.set(name, value)
            originals[name] = original

    change("spark.sql.session.timeZone", timezone)
    change("spark.sql.ansi.enabled", "true")
    for name, value in _WHERE_ALLOWED.items():
        with suppress(Exception):
            change(name, value)
    return originals
