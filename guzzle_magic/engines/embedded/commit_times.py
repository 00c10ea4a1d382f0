"""When each version of a table was committed, as Spark reckons it for TIMESTAMP AS OF and in the history."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path

from guzzle_magic.engines.embedded.snapshot import Snapshot
from guzzle_magic.errors import SqlError, UnsupportedSql


def commit_times(snapshot: Snapshot) -> dict[int, int]:
    """In milliseconds, by version: when its log file was written. Empty where the times are kept elsewhere."""
    if snapshot.handle.metadata().configuration.get("delta.enableInCommitTimestamps", "").lower() == "true":
        return {}
    times, earlier = {}, 0
    for entry in sorted(Path(str(snapshot.location.path), "_delta_log").glob("[0-9]" * 20 + ".json")):
        times[int(entry.stem)] = earlier = max(entry.stat().st_mtime_ns // 10**6, earlier + 1)
    return times


def version_at(snapshot: Snapshot, microseconds: int) -> int:
    if not (times := commit_times(snapshot)):
        raise UnsupportedSql(f"TIMESTAMP AS OF on {snapshot.location}, in an object store or with in-commit timestamps")
    first, last = min(times.values()), max(times.values())
    if not first * 1000 <= microseconds <= last * 1000:
        span = (datetime.fromtimestamp(time / 1000, UTC).isoformat(" ", "milliseconds") for time in (first, last))
        raise SqlError(
            f"TIMESTAMP AS OF lies {'before the first' if microseconds < first * 1000 else 'after the latest'}"
            f" version of {snapshot.location}.",
            cure="Give a time from {} to {}.".format(*span),
        )
    return max(version for version, time in times.items() if time * 1000 <= microseconds)
