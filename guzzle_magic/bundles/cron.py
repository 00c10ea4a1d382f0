"""From cron to Quartz, which counts the days of the week from another start."""

from __future__ import annotations

import re
from collections.abc import Iterable

from guzzle_magic.bundles.quartz import DAY, DAY_NAMES, HOUR, MINUTE, MONTH, Quartz, Unit

CRON_WEEKDAY = Unit("day of the week", 0, 6, DAY_NAMES, wraps_to_first=True)
NICKNAMES = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}
_ONLY_NAMES = re.compile(r"[A-Z,-]+")


def to_quartz(text: str) -> str:
    """Converts five fields of cron, and checks six or seven of Quartz. Raises ValueError."""
    spelling = text.strip().upper()
    fields = NICKNAMES.get(spelling, spelling).split()
    try:
        if len(fields) not in (5, 6, 7):
            raise ValueError("Write 5 fields of cron, 6 or 7 of Quartz, or a name such as @daily.")
        expression = " ".join(_converted(*fields) if len(fields) == 5 else fields)
        Quartz(expression)
    except ValueError as error:
        raise ValueError(f"'{text}' is not a schedule. {error}") from error
    return expression


def counts_weekdays(text: str) -> bool:
    """Whether Tapworks, which did not renumber weekdays, ran this schedule on other days."""
    fields = text.split()
    return len(fields) == 5 and fields[4][0].isdigit()


def _converted(*fields: str) -> list[str]:
    minute, hour, day, month, weekday = ("*" if field == "?" else field for field in fields)
    if day != "*" and weekday != "*":
        raise ValueError("Databricks cannot combine days of the month with days of the week. Keep one.")
    if weekday != "*" and not _ONLY_NAMES.fullmatch(weekday):
        weekday = _listed(number + 1 for number in CRON_WEEKDAY.values(weekday))
    if re.search("[A-Z]", month) and not _ONLY_NAMES.fullmatch(month):
        month = _listed(MONTH.values(month))
    day, weekday = (_field(day, DAY), "?") if weekday == "*" else ("?", weekday)
    return ["0", _field(minute, MINUTE), _field(hour, HOUR), day, _field(month, MONTH), weekday]


def _field(field: str, unit: Unit) -> str:
    if unit.first == 0 and field == f"*/{unit.last + 1}":
        return "0"
    values = unit.values(field)
    return _listed(values) if "*" in field and "," in field else field


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
