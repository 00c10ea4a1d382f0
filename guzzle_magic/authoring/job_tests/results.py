"""What `test` returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.blocks import Block, Heading
from guzzle_magic.display.rendering import as_text
from guzzle_magic.display.results import Result
from guzzle_magic.errors import counted, listing


@dataclass(frozen=True)
class Outcome:
    job: str
    test: str
    where: str
    findings: Sequence[Block]
    """None for a test that passed."""


@dataclass(frozen=True, repr=False)
class Outcomes(Result):
    outcomes: Sequence[Outcome]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.findings]

    @property
    def failure(self) -> str | None:
        names = [f"{outcome.job}/{outcome.test}" for outcome in self.failed]
        return f"{counted(len(names), 'test')} failed: {listing(names)}." if names else None

    def to_json(self) -> dict[str, Any]:
        tests = [
            {"job": each.job, "test": each.test, "passed": not each.findings, "message": as_text(each.findings)}
            for each in self.outcomes
        ]
        totals = {"passed": len(tests) - len(self.failed), "failed": len(self.failed)}
        return {"status": "FAILED" if self.failed else "SUCCESS", **totals, "tests": tests}

    def blocks(self) -> Iterable[Block]:
        for outcome in self.failed:
            yield Heading(f"{outcome.job}/{outcome.test}", "FAILED", outcome.where)
            yield from outcome.findings
        summary = f"{len(self.outcomes) - len(self.failed):,} of {counted(len(self.outcomes), 'test')} passed"
        yield Heading(summary, "FAILED" if self.failed else "SUCCESS")
