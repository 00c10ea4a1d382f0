"""Asks for consent to a plan before a command destroys or repeats something.

The command describes its work as a `Proposal` and, while it holds its locks, passes that to `Consent.require`.
Front ends show the proposal and call the command again with `confirm=FINGERPRINT`. If the plan has changed by then,
that call is refused with the new plan.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import CommandFailed, UsageError

FINGERPRINT_DIGITS = 12
_CHANGED = "The plan has changed since it was shown, so nothing was done."


@dataclass(frozen=True, repr=False)
class Proposal(Result):
    """What a command is about to do."""

    asks: str
    """The question. It names the act and its subject, such as "Skip the batch for 2024-03-01?"."""
    details: Sequence[Block]
    facts: object
    """Everything that decides the work, in full. It is hashed, so it must hold no current time and no set."""
    has_changed: bool = field(default=False, kw_only=True)
    """Whether it takes the place of another plan that the caller had confirmed."""

    @cached_property
    def fingerprint(self) -> str:
        text = json.dumps([self.asks, self.facts], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:FINGERPRINT_DIGITS]

    @property
    def proposal(self) -> Proposal:
        return self

    @property
    def advice(self) -> str:
        return f"To go ahead, add confirm={self.fingerprint}. In a script, --yes agrees to any plan."

    @property
    def failure(self) -> str:
        return f"{_CHANGED if self.has_changed else 'Nothing was done.'} {self.asks} {self.advice}"

    @property
    def exit_status(self) -> int:
        return UsageError.exit_status

    def blocks(self) -> Iterable[Block]:
        if self.has_changed:
            yield Heading(_CHANGED, "WARNING")
        yield from self.details

    def to_json(self) -> dict[str, Any]:
        grids = (block for block in self.details if isinstance(block, Grid))
        return {
            "status": "PLANNED",
            "message": self.failure,
            "fingerprint": self.fingerprint,
            "has_changed": self.has_changed,
            "notes": [block.text for block in self.details if isinstance(block, Paragraph)],
            "results": {g.caption or "plan": [dict(zip(g.columns, row, strict=True)) for row in g.rows] for g in grids},
        }


class ConsentNeeded(CommandFailed):
    """Nothing was done, because the plan in `result` has not been agreed to."""

    def __init__(self, result: Result) -> None:
        super().__init__(str(result.failure), result)

    def _render_traceback_(self) -> list[str]:
        return repr(self.result).splitlines()


@dataclass(frozen=True)
class Consent:
    """What the caller has agreed to."""

    to_any_plan: bool = False
    fingerprint: str | None = None

    @property
    def is_given(self) -> bool:
        return self.to_any_plan or self.fingerprint is not None

    def require(self, proposal: Proposal) -> None:
        """Returns only if the caller has agreed to this plan."""
        self.refuse_if_changed(proposal)
        if not self.is_given:
            raise ConsentNeeded(proposal)

    def refuse_if_changed(self, proposal: Proposal | None) -> None:
        """Refuses if the caller confirmed a different plan, but demands no consent. None means no work."""
        if proposal and self.fingerprint is not None and self.fingerprint != proposal.fingerprint:
            raise ConsentNeeded(replace(proposal, has_changed=True))

    def require_to_replace(self, paths: Iterable[Path], warning: str = "") -> None:
        """Asks about those of the files that exist."""
        if existing := {str(path): file_digest(path) for path in paths if path.is_file()}:
            first, *others = existing
            question = f"Replace these {len(existing):,} files?" if others else f"Replace {first}?"
            listed = Grid(["file"], [[path] for path in existing]) if others else Paragraph(f"{first} exists.")
            self.require(Proposal(question, [listed, *([Paragraph(warning)] if warning else [])], existing))


ANY_PLAN = Consent(to_any_plan=True)
"""For work that needs no consent where it is called from."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
