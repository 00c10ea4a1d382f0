"""The clock times that a zone repeats or skips when its clocks change."""

from __future__ import annotations

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo

SECOND = timedelta(seconds=1)


def shift_at(clock_time: datetime, zone: tzinfo) -> timedelta:
    """How far the clocks move: positive for a time that occurs twice, negative for one that is skipped, else zero."""
    before, after = (clock_time.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return before - after


def time_into_change(clock_time: datetime, zone: tzinfo) -> timedelta:
    """How far a clock time lies into the hour that is repeated or skipped. Zero outside such an hour."""
    if not (length := abs(shift_at(clock_time, zone))):
        return timedelta()
    whole = clock_time.replace(microsecond=0)
    seconds = bisect_left(range(length // SECOND), True, key=lambda n: not shift_at(whole - (n + 1) * SECOND, zone))
    return clock_time - whole + seconds * SECOND


def after_elapsed(clock_time: datetime, elapsed: timedelta, zone: tzinfo) -> datetime:
    """What the clock shows that much later. Its `fold` is 1 in the second pass of a repeated hour."""
    return (clock_time.replace(tzinfo=zone).astimezone(UTC) + elapsed).astimezone(zone).replace(tzinfo=None)
