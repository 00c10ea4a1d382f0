"""Every error that users meet. Each says where it is, what is wrong and what to do next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

from guzzle_magic.next_steps import NextStep, as_json_field
from guzzle_magic.secret_masking import redact


class GuzzleError(Exception):
    """`what` is wrong, `where` is a file, line or table, and `cure` says what to do. Secrets in them are masked."""

    exit_status = 1
    next_steps: Sequence[NextStep] = ()

    def __init__(self, what: str, *, where: str = "", cure: str = "") -> None:
        super().__init__(what)
        self.what = redact(what)
        self.where = redact(where)
        self.cure = redact(cure)
        self.args = (self.what,)

    def offering(self, *steps: NextStep) -> Self:
        self.next_steps = steps
        return self

    def __str__(self) -> str:
        return "\n".join([self.explanation, *map(str, self.next_steps)])

    @property
    def explanation(self) -> str:
        """The text without the next steps."""
        text = f"{self.where}: {self.what}" if self.where else self.what
        separator = "\n" if "\n" in self.what else " "
        return f"{text}{separator}{self.cure}" if self.cure else text

    def to_json(self) -> dict[str, Any]:
        fields = {"status": "FAILED", "message": str(self), "where": self.where, "cure": self.cure}
        return fields | as_json_field(self.next_steps)

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback, and still fails the cell."""
        return f"{type(self).__name__}: {self}".splitlines()


class UsageError(GuzzleError):
    """A command was called with words or values that it does not take."""

    exit_status = 2


class ConfigError(GuzzleError):
    """A file in the home is wrong."""

    exit_status = 2


class ConfigErrors(ConfigError):
    """Several mistakes, reported together."""

    def __init__(self, problems: Sequence[GuzzleError]) -> None:
        super().__init__("\n".join(dict.fromkeys(map(str, problems))))
        self.problems = tuple(problems)


class DataError(GuzzleError):
    """The rows or files cannot be loaded as the job describes. If one file is at fault, `where` is its name."""

    def __init__(self, what: str, *, where: str = "", line: int | None = None, cure: str = "") -> None:
        super().__init__(what, where=f"{where} line {line}" if line else where, cure=cure)
        self.file, self.line, self.reason = where, line, self.what


class LoadRefused(DataError):
    """Says that nothing was loaded. A caller that leaves the file out and loads the rest quotes only `reason`."""

    def __init__(self, reason: str, examples: Sequence[str] = (), *, where: str = "", cure: str = "") -> None:
        super().__init__("\n".join([f"{reason} Nothing was loaded.", *examples]), where=where, cure=cure)
        self.reason = redact("\n".join([reason, *examples]))


class NoSuchSheet(DataError):
    """The workbook lacks the sheet that was named."""


class WrongEncoding(DataError):
    """The file is not text in the expected charset."""


class SqlError(GuzzleError):
    """A statement is invalid, or failed on the data."""


class UnknownColumn(SqlError):
    """No table in reach has a column of that name."""


class UncertainSqlError(SqlError):
    """The embedded engine failed, and only Spark can tell whether the SQL is at fault. So the work goes to Spark."""


class SqlSyntaxError(UncertainSqlError):
    def __init__(self, line: int, near: str) -> None:
        super().__init__(f'Syntax error on line {line} of the SQL, at the end of "{near}".')
        self.near = near


class UnsupportedSql(GuzzleError):
    """Valid Spark SQL that the embedded engine cannot promise to answer as Spark would."""

    def __init__(self, construct: str, *, where: str = "", cure: str = "") -> None:
        super().__init__(f"The embedded engine does not run {construct}.", where=where, cure=cure)
        self.construct = construct


class WriteConflict(GuzzleError):
    """Another writer changed the table after it was read. Nothing was written."""

    def __init__(
        self, what: str = "Another writer changed the table meanwhile.", *, where: str = "", cure: str = ""
    ) -> None:
        super().__init__(what, where=where, cure=cure)


class Stopped(GuzzleError):
    """The work was cancelled before it committed."""


class Interrupted(KeyboardInterrupt):
    """Raised for Ctrl-C once the work has stopped. Its text says how the work ended.

    It is not a GuzzleError, so that a loop which catches failures still stops.
    """

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


class CommandFailed(GuzzleError):
    """A command ran, and its `result` is a failure."""

    def __init__(self, what: str, result: Any) -> None:
        super().__init__(what)
        self.result = result
        self.exit_status = result.exit_status
        self.next_steps = result.next_steps


def nearest(word: str, known: Iterable[str], *, otherwise: str = "") -> str:
    """A sentence that offers the closest spelling, or else the choices."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), spellings, n=1):
        return f"Did you mean '{spellings[close[0]]}'?"
    if otherwise or not spellings:
        return otherwise
    return f"Choose from: {listing(sorted(spellings.values()), most=20)}."


def listing(items: Iterable[object], *, most: int = 5) -> str:
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(size: int) -> str:
    """A size such as 840 kB or 1.2 GB."""
    for unit, scale in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.{1 if size < 10 * scale else 0}f} {unit}"
    return counted(size, "byte")
