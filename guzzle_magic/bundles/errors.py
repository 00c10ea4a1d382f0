"""The errors of bundles, under Tapworks' names, and the collector that reports all bad rows at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from guzzle_magic.errors import GuzzleError, counted

MOST_SHOWN = 500


class LakehouseTapworksError(GuzzleError):
    """The root of every error in generating a bundle."""


class ConfigurationError(LakehouseTapworksError):
    """The settings are wrong, or the table list as a whole is."""


class UnknownConnector(ConfigurationError, ValueError):
    pass


class InputNotFound(ConfigurationError, FileNotFoundError):
    pass


class YAMLGenerationError(LakehouseTapworksError):
    """The output cannot be written."""


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    column: str
    message: str


class ValidationError(LakehouseTapworksError):
    """Some rows are wrong. `problems` holds each one's line, column and message."""

    def __init__(self, what: str, problems: Sequence[Problem] = (), *, cure: str = "") -> None:
        super().__init__(what, cure=cure)
        self.problems = tuple(problems)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"problems": [asdict(problem) for problem in self.problems]}


class InvalidSchedule(ValidationError, ValueError):
    pass


class UnnamedProject(ValidationError, ConfigurationError):
    """Tapworks counts a blank `project_name` as configuration, so callers may catch it as either."""


@dataclass
class TableListProblems:
    """The errors, warnings and notes about one table list."""

    origin: str
    unit: str = "line"
    problems: set[Problem] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def reject(self, line: int, column: str, message: str) -> None:
        self.problems.add(Problem(line, column, message))

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def place(self, line: int) -> str:
        return f"{self.unit} {line}"

    def raise_problems(self) -> None:
        if not self.problems:
            return
        problems = sorted(self.problems)
        lines = [f"{self.origin} has {counted(len(problems), 'problem')}. Nothing was written."]
        lines += (f"  {self.place(p.line)}, column {p.column}: {p.message}" for p in problems[:MOST_SHOWN])
        if len(problems) > MOST_SHOWN:
            lines.append(f"  and {len(problems) - MOST_SHOWN:,} more, which --json lists.")
        lines += (f"Warning: {warning}" for warning in self.warnings)
        kind = UnnamedProject if any(p.column == "project_name" for p in problems) else ValidationError
        raise kind("\n".join(lines), problems)
