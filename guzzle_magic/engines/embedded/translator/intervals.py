"""Intervals as text: their literals, and their casts to strings."""

from __future__ import annotations

import re
from decimal import Decimal

from guzzle_magic.engines.embedded.translator.values import Value, typed
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.types import FIELDS, Type, fields_of, interval_type

SECOND = 1_000_000
DAY = 86_400 * SECOND
MONTHS = {"year": 12, "quarter": 3, "month": 1}
MICROSECONDS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": 3_600 * SECOND,
    "minute": 60 * SECOND,
    "second": SECOND,
    "millisecond": 1_000,
    "microsecond": 1,
}
SIZES = MONTHS | MICROSECONDS

_COUNTED_AS = {"week": "day", "millisecond": "second", "microsecond": "second"}
_AMOUNT = r"([+-]?\d+(?:\.\d{1,6})?) ?([a-z]+?)s?\b ?"
_SPANS = {"year": r"(\d+)", "month": r"-(1[01]|0?\d)", "hour": r" ([01]?\d|2[0-3])", "minute": r":([0-5]?\d)"}
_SPANS["second"] = r":([0-5]?\d(?:\.\d{1,6})?)"


def interval_literal(text: str) -> Value:
    """`text` is what follows the keyword, as in `2 DAYS` or `'1 02:30' DAY TO MINUTE`."""
    plain = " ".join(re.sub("['\"]", " ", text.lower()).split())
    amounts = _span(plain) if " to " in plain else _list(re.sub(r"(?<=[+-]) ", "", plain))
    fields = [_COUNTED_AS.get(unit, unit) for unit, _ in amounts]
    is_valid = all(unit == "second" or amount % 1 == 0 for unit, amount in amounts) and set(fields) <= set(FIELDS)
    if not is_valid or len({field in MONTHS for field in fields}) != 1:
        raise UnsupportedSql(f"INTERVAL {text}")
    total = int(sum(amount * SIZES[unit] for unit, amount in amounts))
    value = typed(str(total), interval_type(fields))
    return Value(value.sql, value.type, total)


def interval_text(x: str, type_: Type) -> str:
    """As Spark casts it to a string: `INTERVAL '1 02:30:00' DAY TO SECOND`."""
    fields, pieces = fields_of(type_), []
    for number, field in enumerate(fields):
        rest = f"abs({x}::HUGEINT)" + (f" % {SIZES[fields[number - 1]]}" if number else "")
        digits = "%02d" if field in ("hour", "minute", "second") else "%d"
        pieces.append(
            f"printf('{_SPANS[field][0] if number else ''}{digits}', CAST({rest} // {SIZES[field]} AS BIGINT))"
        )
    if fields[-1] == "second":
        pieces.append(f"rtrim(rtrim(printf('.%06d', abs({x} % {SECOND})), '0'), '.')")
    units = type_.kind.removeprefix("interval").upper()
    return f"('INTERVAL ' || chr(39) || if({x} < 0, '-', '') || {' || '.join(pieces)} || chr(39) || '{units}')"


def _list(text: str) -> list[tuple[str, Decimal]]:
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return []
    return [(unit, Decimal(amount)) for amount, unit in re.findall(_AMOUNT, text)]


def _span(text: str) -> list[tuple[str, Decimal]]:
    *words, first, _, last = text.split()
    if first not in FIELDS or last not in FIELDS or (first in MONTHS) != (last in MONTHS):
        return []
    fields = FIELDS[FIELDS.index(first) : FIELDS.index(last) + 1]
    match = re.fullmatch(r"([-+ ]*)(\d+)" + "".join(_SPANS[field] for field in fields[1:]), " ".join(words))
    if not match or len(fields) < 2:
        return []
    sign = (-1) ** match[1].count("-")
    return [(field, sign * Decimal(amount)) for field, amount in zip(fields, match.groups()[1:], strict=True)]
