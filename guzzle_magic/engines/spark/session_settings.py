"""Lends a shared session the settings that a run's answers depend on, and gives the user's back."""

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
class _Loan:
    timezone: str
    runs: int = 0
    originals: dict[str, str] = field(default_factory=dict)


_loans: dict[int, _Loan] = {}


@contextmanager
def settings_for_run(spark: Any, timezone: str) -> Iterator[None]:
    key = id(spark)
    with _changing:
        # Runs in different time zones cannot share a session at the same moment.
        _changing.wait_for(lambda: key not in _loans or _loans[key].timezone == timezone)
        loan = _loans[key] = _loans.get(key) or _Loan(timezone, originals=_apply(spark, timezone))
        loan.runs += 1
    try:
        yield
    finally:
        with _changing:
            loan.runs -= 1
            if not loan.runs:
                del _loans[key]
                _changing.notify_all()
                for name, value in loan.originals.items():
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
