"""Reads a Delta table's history, whichever engine wrote or fetched it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from guzzle_magic.plugins.targets import Restore, Stamp

History = Sequence[Mapping[str, Any]]
"""Commits with `version`, `timestamp` in milliseconds, `operation` and their other fields."""

UNDO_WRITER = "guzzle: undo"
"""Marks a commit that undoes a table's first version by emptying it, since RESTORE cannot."""
FULL_REFRESH = "a full refresh"
"""The stage in the stamp of a commit that does the same, so that a job can fill the table again."""
_MAINTENANCE = ("OPTIMIZE", "VACUUM START", "VACUUM END", "UPDATE FIELD METADATA", "UPDATE TABLE METADATA")
_STAMP = re.compile(r"(guzzle.*) load (\d+)(?: for (.*))?")


def is_maintenance(operation: str | None, parameters: Any) -> bool:
    """Whether a commit left the rows and the columns as they were: it compacts, cleans up or sets comments."""
    given = dict(parameters or ())
    if operation == "SET TBLPROPERTIES":  # Spark has no names for the commits that set comments.
        return list(json.loads(given.get("properties", "{}"))) == ["comment"]
    if operation in ("CHANGE COLUMN", "CHANGE COLUMNS"):
        return '"comment":' in given.get("column", given.get("columns", "")).replace("\\", "")
    return operation in _MAINTENANCE


def stamp_text(stamp: Stamp) -> str:
    return f"{stamp.writer} load {stamp.load_id}" + (f" for {stamp.stage}" if stamp.stage else "")


def stamps_in(history: History) -> dict[int, Stamp]:
    found = {commit["version"]: _STAMP.fullmatch(str(commit.get("userMetadata"))) for commit in history}
    return {version: Stamp(text[1], int(text[2]), text[3] or "") for version, text in found.items() if text}


def version_of(stamp: Stamp, history: History) -> int | None:
    stamps = stamps_in(history).items()
    return max((v for v, one in stamps if (one.writer, one.load_id) == (stamp.writer, stamp.load_id)), default=None)


def restores_in(history: History, whole_history: Callable[[], History]) -> list[Restore]:
    restores = []
    for commit in history:
        stamp = str(commit.get("userMetadata"))
        if stamp.startswith(UNDO_WRITER) or stamp.endswith(f" for {FULL_REFRESH}"):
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
