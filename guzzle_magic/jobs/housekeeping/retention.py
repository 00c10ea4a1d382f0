"""The calendar behind a strategy such as `10d, 4w, *m`."""

from __future__ import annotations

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date

from guzzle_magic.errors import ConfigError

_MONTHS_IN = {"m": 1, "q": 3, "y": 12}


@dataclass(frozen=True)
class Term:
    """The latest `count` period ends up to the reference date, or all of them."""

    count: int | None
    unit: str
    day_of_week: int = 1

    def next_end(self, day: date, reference: date) -> date | None:
        """The first of this term's period ends that is not before the day."""
        last = self._period_of(reference)
        last -= self._end_of(last) > reference.toordinal()
        period = self._period_of(day)
        if self.count is not None:
            period = max(period, last - self.count + 1)
        return date.fromordinal(self._end_of(period)) if period <= last else None

    def _period_of(self, day: date) -> int:
        if self.unit == "d":
            return day.toordinal()
        if self.unit == "w":  # Day 1 of the calendar is a Monday.
            return (day.toordinal() - self.day_of_week + 6) // 7
        return (day.year * 12 + day.month - 1) // _MONTHS_IN[self.unit]

    def _end_of(self, period: int) -> int:
        if self.unit == "d":
            return period
        if self.unit == "w":
            return period * 7 + self.day_of_week
        year, month = divmod((period + 1) * _MONTHS_IN[self.unit] - 1, 12)
        return date(year, month + 1, monthrange(year, month + 1)[1]).toordinal()


def parse_terms(text: str, day_of_week: int = 1) -> list[Term]:
    terms = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"(\*|0*[1-9][0-9]{0,5})\s*([dwmqy])", part.strip().lower())):
            raise ConfigError(
                f"'{part.strip()}' is not a retention period.",
                cure="Write a count from 1, or *, and one of d, w, m, q and y, as in '10d, 4w, *m'.",
            )
        terms.append(Term(None if match[1] == "*" else int(match[1]), match[2], day_of_week))
    return terms


@dataclass(frozen=True)
class Retention:
    terms: list[Term]
    is_strict: bool
    reference: date

    def stands_for(self, day: date) -> date | None:
        """The period end that this day's rows represent, if any.

        They are kept unless a later day up to that end has rows.
        """
        if day > self.reference or any(term.next_end(day, self.reference) == day for term in self.terms):
            return day
        periods = [term for term in self.terms if term.unit != "d"]
        if self.is_strict or not periods:
            return None
        # The latest rows so far may turn out to be the last of the period in progress.
        return min(term.next_end(day, self.reference) or self.reference for term in periods)
