"""Quartz cron expressions, which Databricks schedules use: checking one, and when it fires."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import product

MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
DAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

DayRule = Callable[[date], bool]


@dataclass(frozen=True)
class Unit:
    name: str
    first: int
    last: int
    names: Sequence[str] = ()
    wraps_to_first: bool = False
    """Whether `last + 1` is another spelling of `first`, as cron's 7 is of Sunday."""

    def number(self, text: str) -> int:
        if text in self.names:
            return self.names.index(text) + self.first
        if not re.fullmatch(r"[0-9]{1,4}", text) or not self.first <= int(text) <= self.last + self.wraps_to_first:
            raise ValueError(f"The {self.name} '{text}' is not from {self.first} to {self.last + self.wraps_to_first}.")
        return int(text)

    def values(self, field: str) -> list[int]:
        """The sorted values of a list of numbers, names, ranges and steps."""
        size, found = self.last - self.first + 1, set[int]()
        for part in field.split(","):
            span, has_step, step = part.partition("/")
            if has_step and not (
                re.fullmatch(r"[0-9]{1,4}", step) and 1 <= int(step) <= self.last + self.wraps_to_first
            ):
                raise ValueError(f"The {self.name} step '{step}' is not from 1 to {self.last}.")
            low, is_range, high = span.partition("-")
            start = self.first if span == "*" or (has_step and not span) else self.number(low)
            stop = self.number(high) if is_range else self.last if has_step or span == "*" else start
            numbers = range(start, stop + 1 + size * (stop < start), int(step or 1))
            found.update((number - self.first) % size + self.first for number in numbers)
        return sorted(found)


SECOND, MINUTE, HOUR = Unit("second", 0, 59), Unit("minute", 0, 59), Unit("hour", 0, 23)
DAY, MONTH = Unit("day of the month", 1, 31), Unit("month", 1, 12, MONTH_NAMES)
WEEKDAY, YEAR = Unit("day of the week", 1, 7, DAY_NAMES), Unit("year", 1970, 2199)


class Quartz:
    """Raises ValueError for an expression that Quartz refuses, or that never fires."""

    def __init__(self, text: str) -> None:
        self.fields = text.upper().split()
        if len(self.fields) not in (6, 7):
            raise ValueError("A Quartz schedule has 6 or 7 fields.")
        second, minute, hour, self.day, month, self.weekday, *year = self.fields
        if (self.day == "?") == (self.weekday == "?"):
            raise ValueError("With 6 or 7 fields it is Quartz, where exactly one of the two day fields must be '?'.")
        if re.search(r"[A-Z]{3}/", f"{month} {self.weekday}"):
            raise ValueError("Quartz ignores a step after a name. List the names, or use numbers.")
        self.seconds, self.minutes, self.hours = SECOND.values(second), MINUTE.values(minute), HOUR.values(hour)
        self.months, self.years = MONTH.values(month), YEAR.values(year[0] if year else "*")
        self._is_due = _weekday_rule(self.weekday) if self.day == "?" else _day_rule(self.day)
        if not any(self._days(date.min)):
            raise ValueError("That date never occurs.")

    def firings(self, after: datetime) -> Iterator[datetime]:
        """The times at which it fires, on the clock of `after`'s zone."""
        for day in self._days(after.date()):
            for hour, minute, second in product(self.hours, self.minutes, self.seconds):
                moment = datetime(day.year, day.month, day.day, hour, minute, second, tzinfo=after.tzinfo)
                # A time that the clocks skip comes back from UTC as another.
                if moment > after and moment.astimezone(UTC).astimezone(after.tzinfo) == moment:
                    yield moment

    def _days(self, start: date) -> Iterator[date]:
        for year, month in product(self.years, self.months):
            if (year, month) >= (start.year, start.month):
                days = (date(year, month, day) for day in range(1, monthrange(year, month)[1] + 1))
                yield from (day for day in days if day >= start and self._is_due(day))


def _day_rule(field: str) -> DayRule:
    if last := re.fullmatch(r"L(?:-([0-9]|[12][0-9]|30))?(W?)", field):
        return lambda day: _is_day(day, _month_length(day) - int(last[1] or 0), bool(last[2]))
    if field.endswith("W"):
        number = DAY.number(field[:-1])
        return lambda day: _is_day(day, number, True)
    numbers = DAY.values(field)
    return lambda day: day.day in numbers


def _is_day(day: date, number: int, on_nearest_weekday: bool) -> bool:
    if not 1 <= number <= _month_length(day):
        return False
    due = day.replace(day=number)
    nearby = (due + timedelta(offset) for offset in (0, -1, 1, -2, 2))
    return day == (next(d for d in nearby if d.month == due.month and d.weekday() < 5) if on_nearest_weekday else due)


def _weekday_rule(field: str) -> DayRule:
    if nth := re.fullmatch(r"(\w+)#([1-5])", field):
        weekday = WEEKDAY.number(nth[1])
        return lambda day: _weekday(day) == weekday and (day.day + 6) // 7 == int(nth[2])
    if last := re.fullmatch(r"(\w+)L", field):
        weekday = WEEKDAY.number(last[1])
        return lambda day: _weekday(day) == weekday and day.day + 7 > _month_length(day)
    weekdays = WEEKDAY.values("SAT" if field == "L" else field)
    return lambda day: _weekday(day) in weekdays


def _weekday(day: date) -> int:
    return day.isoweekday() % 7 + 1


def _month_length(day: date) -> int:
    return monthrange(day.year, day.month)[1]
