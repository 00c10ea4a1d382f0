"""The result of a repair: its plan in a preview, or else what it did."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.consent import Proposal
from guzzle_magic.runtime.results import RunResult


@dataclass(frozen=True, repr=False)
class RepairResult(RunResult):
    plan: Proposal | None = None
    """None if there was nothing to do."""

    @property
    def proposal(self) -> Proposal | None:
        return self.plan if self.is_preview else None

    def to_json(self) -> dict[str, Any]:
        grids = (block for block in self.artifacts if isinstance(block, Grid))
        results = {g.caption or "tables": [dict(zip(g.columns, row, strict=True)) for row in g.rows] for g in grids}
        notes = [block.text for block in self.artifacts if isinstance(block, Paragraph)]
        planned = {"status": "PLANNED", "job_instance_id": None} if self.is_preview else {}
        planned |= {"fingerprint": self.proposal.fingerprint} if self.proposal else {}
        return super().to_json() | planned | {"results": results, "notes": notes}

    def blocks(self) -> Iterable[Block]:
        run = self.run
        if self.is_preview:
            yield Heading(run.name, "PLAN", "nothing was changed")
        else:
            yield Heading(run.name, run.status, f"{run.engine}, run {run.job_instance_id}")
        if run.message:
            yield Paragraph(run.message)
        yield from self.artifacts
