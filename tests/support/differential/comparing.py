"""What counts as a difference."""

import math
import re

from guzzle_magic.errors import SqlError, UnsupportedSql
from support.differential.answers import RAISES

# Java leaves the last digit of these to the platform, and Spark that of a sum to the order of the rows.
_LAST_DIGIT_VARIES = re.compile(
    r"\b(a?(sin|cos|tan)[h2]?|cot|csc|sec|exp|expm1|ln|log\w*|pow|power|cbrt|hypot"
    r"|std\w*|var\w*|corr|covar\w+|regr\w+|skewness|kurtosis)\(",
    re.IGNORECASE,
)
_UNSPECIFIED = re.compile(
    r"\b(now|current_timestamp|localtimestamp|uuid|randn?|random)\b"
    r"|unix_timestamp\(\)|mode\(col, false|SELECT (collect_set|shuffle|approx_top_k)\("
)
RAISING_ROWS_TRIED = 12


def same(a, b, *, roughly=False):
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(same(x, y, roughly=roughly) for x, y in zip(a, b, strict=True))
    if roughly and isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-13):
        return True
    return repr(a) == repr(b)


def is_unspecified(sql):
    """Whether Spark itself may answer differently next time, so that only the type counts."""
    return bool(_UNSPECIFIED.search(sql))


def query_difference(embedded, sql, expected, *, names=False):
    """A sentence, or None where the engines agree. A refusal raises UnsupportedSql."""
    try:
        found = embedded.query(sql)
    except SqlError as error:
        return f"only the embedded engine raises: {error}" if expected else None
    if expected is None:
        return f"Spark raises, embedded gives {found.rows[:3]}"
    if found.types != expected.types or (names and found.names != expected.names):
        return f"Spark gives {expected.names} {expected.types}, embedded {found.names} {found.types}"
    rows = [answer.rows for answer in (expected, found)]
    if not re.search(r"ORDER BY[^()]*$", sql):
        rows = [sorted(each, key=repr) for each in rows]
    if is_unspecified(sql) or same(*rows, roughly=bool(_LAST_DIGIT_VARIES.search(sql))):
        return None
    return f"Spark gives {rows[0]}, embedded {rows[1]}"


def expression_differences(embedded, table, expression, expected):
    """Sentences on the rows where the engines disagree. A refusal raises UnsupportedSql."""

    def ask(ids):
        try:
            return embedded.query(f"SELECT {expression} AS v FROM {table} WHERE id IN ({', '.join(map(str, ids))})")
        except SqlError as error:
            return error

    if expected is None:
        return [] if isinstance(ask([0]), SqlError) else ["Spark rejects it, and embedded does not"]
    raising = [n for n, value in enumerate(expected.rows) if value == RAISES]
    valued = [n for n in range(len(expected.rows)) if n not in raising]
    found = {}
    if valued and not isinstance(together := ask(valued), SqlError):
        if together.types != expected.types:
            return [f"Spark gives {expected.types[0]}, embedded {together.types[0]}"]
        found = {n: value for n, (value,) in zip(valued, together.rows, strict=True)}
    step = math.ceil(len(raising) / RAISING_ROWS_TRIED) or 1
    errors = {}
    for n in [n for n in valued if n not in found] + raising[::step]:
        answer = ask([n])
        found[n], errors[n] = (RAISES, f" ({answer})") if isinstance(answer, SqlError) else (answer.rows[0][0], "")
    roughly = bool(_LAST_DIGIT_VARIES.search(expression))
    return [
        f"row {n}: Spark gives {expected.rows[n]!r}, embedded {value!r}{errors.get(n, '')}"
        for n, value in found.items()
        if not same(expected.rows[n], value, roughly=roughly) and not is_refusal(errors.get(n, ""))
    ]


def is_refusal(message):
    """Some limits show only in a row's values. The query then stops, and says so."""
    return "The embedded engine does not" in message


def runs_embedded(embedded, sql):
    try:
        embedded.query(sql)
    except UnsupportedSql:
        return False
    except SqlError as error:
        return not is_refusal(str(error))
    return True
