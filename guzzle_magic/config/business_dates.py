"""Business dates: clock times of the environment's zone, in whole seconds and kept without the zone.

When the clocks go back, an hour occurs twice. A date in its second pass is written with its offset from UTC, as in
`2024-10-27 02:15:00+01:00`. It is kept as a fraction of the first pass's last second, 02:59:59, so that dates are
distinct and in order wherever they are compared, the repository's SQL included. The fraction holds the seconds that
are left of the hour, and the offset.
"""

from __future__ import annotations

from datetime import datetime, timedelta, timezone, tzinfo

from guzzle_magic.config.clock_changes import SECOND, after_elapsed, shift_at, time_into_change
from guzzle_magic.errors import UsageError

DAY = timedelta(days=1)
_LONGEST_SHIFT = 7200
"""In seconds."""
_QUARTER_HOUR = timedelta(minutes=15)
_OFFSETS = 128
"""Quarter hours, of which the middle one is UTC."""


def in_zone(written: datetime, zone: tzinfo) -> datetime:
    """The business date of a clock time. An offset must be the zone's own, and tells the passes of an hour apart."""
    if written.tzinfo is None:
        return written
    for fold in (0, 1):
        if written.replace(tzinfo=zone, fold=fold).utcoffset() == written.utcoffset():
            return _of_clock_time(written.replace(tzinfo=None, fold=fold), zone)
    raise UsageError(
        f"The date {written} has an offset that the environment's zone, {zone}, does not have at that time.",
        cure="Write it as 2024-03-01 or 2024-03-01 00:00:00, in that zone.",
    )


def date_at(instant: datetime, zone: tzinfo) -> datetime:
    return _of_clock_time(instant.astimezone(zone).replace(tzinfo=None, microsecond=0), zone)


def date_text(date: datetime) -> str:
    return _as_written(date).isoformat(" ")


def exact_text(date: datetime, zone: tzinfo) -> str:
    """With an offset in both passes of a repeated hour. Without one, Spark takes the first, PostgreSQL the second."""
    is_first_pass = not date.microsecond and shift_at(date, zone) > timedelta()
    return date.replace(tzinfo=zone).isoformat(" ") if is_first_pass else date_text(date)


def date_after(date: datetime, period: timedelta, zone: tzinfo) -> datetime:
    """As Spark adds an interval to a timestamp: whole days on the calendar, and the rest as time that passes."""
    written = _as_written(date)
    clock_time = written.replace(tzinfo=None, fold=bool(written.tzinfo))
    days, rest = divmod(period, DAY)
    if days:
        clock_time += days * DAY
    return clock_time if days and not rest else _of_clock_time(after_elapsed(clock_time, rest, zone), zone)


def _of_clock_time(clock_time: datetime, zone: tzinfo) -> datetime:
    if not clock_time.fold or (shift := shift_at(clock_time, zone)) <= timedelta():
        return clock_time.replace(fold=0)
    left = shift - time_into_change(clock_time, zone)
    offset = (clock_time.replace(tzinfo=zone).utcoffset() or timedelta()) // _QUARTER_HOUR + _OFFSETS // 2
    fraction = max(_LONGEST_SHIFT - left // SECOND, 0) * _OFFSETS + offset
    return (clock_time + left - SECOND).replace(microsecond=fraction)


def _as_written(date: datetime) -> datetime:
    if not date.microsecond:
        return date
    place, offset = divmod(date.microsecond, _OFFSETS)
    clock_time = date.replace(microsecond=0) + SECOND - (_LONGEST_SHIFT - place) * SECOND
    return clock_time.replace(tzinfo=timezone((offset - _OFFSETS // 2) * _QUARTER_HOUR))
