"""Reads a Delta table's history, whichever engine wrote or fetched it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from guzzle_magic.plugins.targets import Restore, Stamp

History = Sequence[Mapping[str, Any]]
"""Commits with `version`, `timestamp` in milliseconds, `operation` and their other fields."""

EMPTIER = "guzzle: undo"
"""The writer of a commit that takes a table back to before its first version, which RESTORE cannot."""
_LOAD = " load "


def stamp_text(stamp: Stamp) -> str:
    return f"{stamp.writer}{_LOAD}{stamp.load_id}"


def version_of(stamp: Stamp, history: History) -> int | None:
    stamped = (commit["version"] for commit in history if commit.get("userMetadata") == stamp_text(stamp))
    return max(stamped, default=None)


def last_version_by(writer: str, history: History) -> int | None:
    stamped = (c["version"] for c in history if str(c.get("userMetadata")).rpartition(_LOAD)[0] == writer)
    return max(stamped, default=None)


def restores_in(history: History, whole_history: Callable[[], History]) -> list[Restore]:
    restores = []
    for commit in history:
        if str(commit.get("userMetadata")).startswith(EMPTIER):
            restores.append(Restore(commit["version"], -1))
        elif commit.get("operation") == "RESTORE":
            parameters = dict(commit["operationParameters"])
            if str(parameters.get("version")).isdigit():
                version = int(parameters["version"])
            else:
                moment = _milliseconds(str(parameters.get("datetime") or parameters["timestamp"]))
                version = max((c["version"] for c in whole_history() if c["timestamp"] <= moment), default=0)
            restores.append(Restore(commit["version"], version))
    return restores


def _milliseconds(moment: str) -> float:
    if moment.isdigit():
        return int(moment)
    parsed = datetime.fromisoformat(moment)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * 1000
