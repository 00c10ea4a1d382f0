"""Says a Quartz schedule in words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from guzzle_magic.bundles.quartz import DAY, WEEKDAY, YEAR, Quartz

_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")


def in_words(schedule: Quartz) -> str:
    times = _times(schedule)
    days = _weekdays(schedule.weekday) if schedule.day == "?" else _days(schedule.day)
    parts = [times, days] if days or not times.startswith("at ") else ["daily", times]
    if len(schedule.months) < 12:
        parts.append("in " + _ranges(schedule.months, _MONTHS))
    if schedule.years != YEAR.values("*"):
        parts.append("in " + _ranges(schedule.years))
    words = " ".join(filter(None, parts))
    return words[0].upper() + words[1:]


def _times(schedule: Quartz) -> str:
    seconds, minutes, hours = schedule.seconds, schedule.minutes, schedule.hours
    past = "" if seconds == [0] else f" (second {_ranges(seconds)})"
    if len(hours) * len(minutes) <= 3 or (len(minutes) == 1 and len(hours) <= 6 and not _step(hours, 24)):
        return "at " + _joined(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes) + past
    if len(minutes) == 1 and (step := _step(hours, 24)):
        return _every(step, "hour") + (f" at minute {minutes[0]}" if minutes[0] else "") + past
    step = _step(minutes, 60)
    within = _every(step, "minute") if step else f"every hour at minute {_ranges(minutes)}"
    if len(hours) == 24:
        return within + past
    if hours[-1] - hours[0] + 1 == len(hours):
        return f"{within} from {hours[0]:02}:{minutes[0]:02} to {hours[-1]:02}:{minutes[-1]:02}{past}"
    return f"{within} in hours {_ranges(hours)}{past}"


def _days(field: str) -> str:
    if last := re.fullmatch(r"L(?:-(\d+))?(W?)", field):
        day = f"the last day of the month less {last[1]}" if last[1] else "the last day of the month"
        return f"on the weekday nearest {day}" if last[2] else f"on {day}"
    if field.endswith("W"):
        return f"on the weekday nearest day {field[:-1]} of the month"
    days = DAY.values(field)
    return f"on day {_ranges(days)} of the month" if len(days) < 31 else ""


def _weekdays(field: str) -> str:
    if one := re.fullmatch(r"(\w+)(?:#(\d)|L)", field):
        which = _ORDINALS[int(one[2]) - 1] if one[2] else "last"
        return f"on the {which} {_WEEKDAYS[WEEKDAY.number(one[1]) - 1]} of the month"
    days = WEEKDAY.values("SAT" if field == "L" else field)
    return f"on {_ranges(days, _WEEKDAYS)}" if len(days) < 7 else ""


def _step(values: Sequence[int], size: int) -> int | None:
    """The gap between values that start at 0 and are evenly spread, also across the wrap."""
    step, rest = divmod(size, len(values))
    return step if len(values) > 1 and not rest and list(values) == list(range(0, size, step)) else None


def _every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _ranges(values: Sequence[int], names: Sequence[str] = ()) -> str:
    runs: list[list[str]] = []
    for value in values:
        if value - 1 not in values:
            runs.append([])
        runs[-1].append(names[value - 1] if names else str(value))
    return _joined(word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run))


def _joined(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last
